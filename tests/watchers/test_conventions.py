"""What a run shows of its own conventions: a stall for each question, and its healthy twin."""

import random

import pytest

from tests.support.chat import user
from tests.support.transcripts import (
    TREES,
    actions,
    assert_caught,
    assert_left_alone,
    batch,
    chapter,
    did,
    said,
    transcript,
)

each = pytest.mark.parametrize
LOOKS = [
    ("survey", {"plot": "north"}, "Twelve oaks and a pond"),
    ("weather", {"day": "monday"}, "Drizzle, clearing later"),
    ("survey", {"plot": "south"}, "Bracken up to the wall"),
]
MUSINGS = [f"Perhaps the {one} matters more than the {two}." for one in TREES for two in TREES]


def opening(framed=lambda text, n: text, **extra):
    return [
        did(tool, framed(text, n), **arguments, **{name: v[n] for name, v in extra.items()})
        for n, (tool, arguments, text) in enumerate(LOOKS)
    ]


def picture(name):
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{name}"}}


def screen(name, tool="mouse", **arguments):
    reply, result = did(tool, "", **arguments)
    return [reply, {**result, "content": [picture(name)]}]


def halted(steps, **settings):
    return "halt" in actions(transcript(*steps), **settings).values()


# What is frame, and what is content?

FRAMES = [
    lambda text, n: f"{text}\nSpent so far: ${n * 0.37:.2f}",
    lambda text, n: f"Out[{n}]:\n{text}",
    lambda text, n: f"{text} [quota {900 - 7 * n}]",
    lambda text, n: f"ref k{n * 7919:x}z\n{text}\n-- {n} of 500 --",
    lambda text, n: {"text": text, "credits": 900 - n},
]


@each("framed", FRAMES)
@each("result", ["The gate is shut", "Error: the gate is jammed"])
def test_a_line_that_the_client_adds_to_every_result_hides_no_loop(framed, result):
    steps = opening(framed) + [did("gate", framed(result, n)) for n in range(3, 15)]
    assert_caught(steps, 7, "`gate`")
    assert halted(steps)


@each("framed", FRAMES)
def test_a_number_that_moves_inside_that_frame_is_still_news(framed):
    steps = [did("gate", framed(f"Open by {n} degrees", n)) for n in range(3, 20)]
    assert_left_alone(opening(framed) + steps)


def test_a_line_that_only_one_kind_of_result_has_is_content():
    jobs = [did("job", f"Sorting the {tree} logs\nleft: 90", name=tree) for tree in TREES]
    polls = [did("job", f"Sorting the oak logs\nleft: {80 - n}", name="oak") for n in range(20)]
    assert_left_alone(jobs + polls)


@each("note", ["\n\n<budget>{} left</budget>", "\n[call {}]"])
def test_a_note_below_an_error_hides_no_loop_even_from_the_first_step(note):
    assert_caught([did("gate", "Error: jammed" + note.format(n)) for n in range(5)], 3, "jammed")


def test_starting_a_job_again_and_again_is_caught_and_following_one_is_not():
    def started(n):
        return f"Started in the background as job kiln-{n}. It is running."

    assert_caught([did("fire", started(n), batch="a") for n in range(8)], 4, "`fire`")
    assert_left_alone([did("latest_firing", started(7))] * 12)


@each(
    "report",
    [
        lambda n: f"Firing k7 is running: task {n} of 40",
        lambda n: f"kiln: started job {n}",
        lambda n: {"job_id": "k7", "status": "running", "last_id": 500 * n + 17},
    ],
)
def test_a_count_in_a_report_on_running_work_is_no_new_launch(report):
    assert_left_alone(did("firing", report(n), name="k7") for n in range(1, 20))


def test_a_policy_can_name_its_own_noise():
    run = transcript(*(did("gate", f"shut, says the {tree} sensor") for tree in TREES))
    assert actions(run) == {}
    assert min(actions(run, noise=[r"says the \w+ sensor"])) == 4


# Who is speaking?


@each("note", ["Here is what that did.", "It is now 10:{n:02}.", "Relayed by dispatch: {tree}"])
def test_a_message_that_follows_every_result_starts_no_turn(note):
    fail = did("moor", "Error: the line has parted")
    steps = [[*fail, user(note.format(n=n, tree=tree))] for n, tree in enumerate(TREES)]
    assert_caught(steps, 4, "`moor`")
    assert halted(steps)


def test_a_person_who_breaks_in_with_new_words_starts_a_turn_each_time():
    words = ["Use the bow line.", "No, the stern.", "Slacken it first.", "Now haul!", "Once more?"]
    fail = did("moor", "Error: the line has parted")
    assert_left_alone([*fail, *fail, user(one)] for one in words)


def test_a_picture_that_follows_a_result_is_that_result():
    def turn_page(name):
        return [*did("page_down", "ok"), user([{"type": "text", "text": "Shown:"}, picture(name)])]

    assert_left_alone(map(turn_page, TREES))
    assert_caught([turn_page("oak")] * 8, 7, "`page_down`")


@each(
    "note", [lambda n: [{"type": "text", "text": f"Shot {n}:"}, picture("oak")], "{} of 50".format]
)
def test_a_counter_in_a_caption_is_no_news(note):
    steps = opening() + [did("page_down", "ok")] * 12
    assert_caught([[*step, user(note(n))] for n, step in enumerate(steps)], 8, "`page_down`")


def test_being_told_to_go_on_is_a_machines_only_while_nothing_is_done():
    remarks = [said(one, "Continue.") for one in MUSINGS[:12]]
    assert list(actions(transcript(*opening(), *remarks)).values()) == ["nudge"]
    assert_left_alone(step for remark in remarks for step in (did("gate", "Shut"), remark))


def test_new_words_resume_a_halted_run_under_any_label():
    fail = did("moor", "Error: the line has parted")
    stuck = [[*fail, user("Relayed by dispatch: nothing")]] * 10
    halt = said("[loopwarden] This run was stopped.", "Relayed by dispatch: use the buoy")
    assert max(actions(transcript(*stuck, halt, fail, fail))) <= 10


# Which arguments matter?


def test_prose_that_every_tool_takes_hides_no_loop():
    steps = opening(aside=MUSINGS) + [did("gate", "Shut", aside=one) for one in MUSINGS[3:15]]
    assert_caught(steps, 7, "`gate` was run 4 times")


def test_prose_that_is_the_work_itself_is_no_commentary():
    assert_left_alone(opening() + [did("jot", "Noted", line=one) for one in MUSINGS[:20]])
    letters = [did("mail", "Sent", to=TREES[min(n, 3)], text=MUSINGS[n]) for n in range(20)]
    assert_left_alone(letters)


def test_clicks_around_one_dead_spot_are_caught_and_clicks_across_a_form_are_not():
    dice = random.Random(1)
    near = [screen("oak", x=400 + dice.randrange(7), y=300 + dice.randrange(7)) for _ in range(9)]
    assert_caught(near, 4, "`mouse`")
    assert_left_alone(did("click", "ok", x=400, y=300 + 24 * n) for n in range(20))
    assert_left_alone(did("place_stone", "ok", x=3, y=n) for n in range(12))


# Is it waiting?


@each(
    "lap",
    [
        [did("sh", "linking…", command="sleep 45; tail -1 make.log")],
        [did("sh", "exit code 2\nnope", command="cd /srv\n" * 80 + "sleep 5 && ./probe")],
        [did("sh", "", command="sleep 30"), did("sh", "linking…", command="tail -1 make.log")],
        [did("sh", "", command="sleep 9"), did("sh", "ls: out: No such file", command="ls out")],
        [did("sh", "linking…", command='/bin/sleep "$PAUSE"; tail make.log')],
        [did("py", "0", code="time.sleep(pause)\nprint(kiln.fired)")],
        [did("sh", "linking…", command="timeout 60 tail -f make.log")],
        [did("sh", "error: timed out", command="kilnctl wait --cool")],
        [did("sh", '"UPDATE_IN_PROGRESS"', command="stack")],
        [did("sh", "Build finished: core\nlinking…", command="sleep 45; tail -2 make.log")],
        [did("sh", "", command="sleep 30"), did("inbox", {"status": "success", "letters": []})],
        [did("awaitReply", "Error: timed out")],
        [did("sh", "exit code 8\nsmoke\tqueued\t0", command="checks")],
        [did("sh", {"output": "still baking", "exit_code": 0, "state": "done"}, command="oven")],
    ],
)
def test_a_wait_draws_no_nudge_until_it_is_ended(lap):
    assert_left_alone(lap * 60)
    found = actions(transcript(*lap * 30), watchers={"waiting": {"looks": 20}})
    assert list(found.values()) == ["halt"]
    assert 19 * len(lap) <= min(found) <= 21 * len(lap)


def test_an_endless_wait_is_halted_after_200_looks_and_says_what_for():
    look = did("sh", "linking…", command="sleep 45; tail make.log")
    assert_caught([look] * 210, 200, 'nothing changed (waiting on: "sleep 45; tail make.log")')
    assert actions(transcript(*[look] * 210)) == {200: "halt"}


@each(
    "look",
    [
        did("open", "let state = {\n  phase: loading,\n};\nif (busy) {\n  wait();\n}", name="a.js"),
        did("sh", "a.js:3: await kiln", command="grep -rn await src"),
        did("jobs", "kiln-1  Completed\nkiln-2  Running", name="kiln-1"),
        did(
            "sh", "Error: it stays broken", command="cat > t.py <<E\ntime.sleep(1)\nE\npython t.py"
        ),
    ],
)
def test_what_only_speaks_of_waiting_is_no_wait(look):
    assert halted([look] * 12)


def test_a_doubtful_stall_gets_one_nudge_and_no_halt():
    lap = [did("sh", "", command="sleep 3"), did("probe", "Error: the reading is off")]
    assert list(actions(transcript(*lap * 30)).values()) == ["nudge"]


@each("setting", ["polling", "exempt"])
def test_a_policy_can_excuse_one_command_of_a_shell(setting):
    rule = {"tool": "sh", "argument": "command", "matches": "^kubectl get"}
    for command, is_halted in [("kubectl get pods", False), ("kubectl logs web", True)]:
        steps = [did("sh", "web 0/1", command=command)] * 250
        assert halted(steps, tools={setting: [rule]}) is is_halted


# Did it change the world?

CHECKS = [did("sh", f"{name} is fine", command=name) for name in ("lint", "build", "compare")]


def test_the_same_checks_after_a_new_write_are_a_new_experiment():
    def lap(tree):
        return [did("sh", "", command=f"echo {tree} > input.txt"), *CHECKS]

    assert_left_alone(step for tree in TREES for step in lap(tree))
    assert_caught(lap("oak") * 5, 12, "rounds")


def test_a_receipt_that_quotes_what_was_read_is_progress():
    rows = [
        f"{tree}: planted beside the old wall, and thinned in each of the last three winters"
        for tree in TREES
    ]
    receipts = [did("fell", row, name=tree) for tree, row in zip(TREES, rows, strict=True)]
    assert_left_alone([did("stand", "\n".join(rows)), *receipts])


def test_an_error_that_outlasts_every_edit_is_named():
    fail = did("specs", "exit status 1\nFAIL: ebb is too high")
    laps = [(did("patch", "ok", text=f"return level + {tree}"), fail) for tree in TREES]
    assert_caught([step for lap in laps for step in lap], 10, "ebb is too high")


# Did it learn anything?

ECHOED = "`sh` was run 4 times and only echoed its input"


def test_a_command_that_only_prints_its_own_words_tells_nothing():
    assert_caught([did("sh", tree, command=f'echo "{tree}"') for tree in TREES], 4, ECHOED)
    assert_left_alone(did("sh", tree, command=f"mkdir {tree} && echo {tree}") for tree in TREES)


def test_nor_does_it_inside_a_shells_report():
    steps = [did("sh", f"Output: {t}\nExit code: 0", command=f"echo {t}") for t in TREES]
    assert_caught(steps, 4, ECHOED)


def test_one_page_for_many_addresses_tells_nothing():
    wall = "Checking your browser before you reach {}. Scripts must be on for that."
    site = "https://forest.example"
    urls = [f"{site}/{tree}" for tree in TREES]
    assert_caught([did("fetch", wall.format(url), url=url) for url in urls], 7, "one page")
    assert_left_alone(did("fetch", chapter(tree), url=f"{site}/{tree}") for tree in TREES)


def test_reworded_replies_to_a_machine_tell_nothing_and_answers_to_a_person_do():
    def talk(label):
        return [said(MUSINGS[n], f"{label}{MUSINGS[-n]}") for n in range(14)]

    assert_caught(opening() + talk("Goal checker says: "), 12, "took no action")
    assert_left_alone(opening() + talk(""))
    assert_left_alone(opening() + talk("From the desk: "), task="From the desk: hello")


def test_labelled_records_that_get_one_answer_are_work():
    assert_left_alone(said("healthy", f"Next sample: a leaf of {tree}") for tree in TREES)


def test_a_silent_exit_1_is_an_answer():
    stop = did("sh", "Exit code 1", command="pkill kiln")
    assert_left_alone([stop, stop, stop, did("sh", "ok", command="kiln &")])


def test_calls_that_arrive_empty_are_told_to_send_less():
    steps = [batch(("save", "{}", "Error: the required parameter `body` is missing"))] * 4
    assert_caught(steps, 3, "`body` is missing", "send less at once")


# What did the person allow?


@each("task", ["Run the tide specs until they fail.", "Run the tide specs 20 times."])
def test_a_request_excuses_the_repeats_that_it_names_and_no_others(task):
    specs, other = did("sh", "all passed", command="specs"), did("sh", "root", command="whoami")
    assert_left_alone([specs] * 20, task=task)
    assert "halt" in actions(transcript(specs, specs, *[other] * 12, task=task)).values()


@each(
    ("task", "step"),
    [
        ("Anneal it for 300 iterations.", did("sh", "a b", command="ls")),
        ("Anneal it for 300 iterations.", did("anneal", "Error: no lattice", rounds=300)),
        ("Keep fixing it until the specs pass.", did("specs", "Error: ebb is too high")),
    ],
)
def test_a_number_or_a_goal_in_the_task_is_no_licence(task, step):
    assert "halt" in actions(transcript(*[step] * 12, task=task)).values()


# Is it the same lap?


def test_laps_of_reading_between_summaries_are_caught_unless_they_get_somewhere():
    reads = [did("open", chapter(tree), name=tree) for tree in TREES[:3]]
    summary = [user("To free space, your work was condensed. Here is a summary: three surveys.")]
    assert_caught([*reads, summary] * 5, 10, "`open`")
    notes = [did("jot", "ok", line=f"the {tree} canopy is in good health") for tree in TREES]
    assert_left_alone(step for note in notes for step in (*reads, note, summary))


# The clock


@each(
    ("seconds", "result", "is_halted"),
    [(30, "no change", False), (0.2, "no change", True), (30, "Error: it does not build", True)],
)
def test_a_slow_look_is_a_wait_and_a_slow_failure_is_not(seconds, result, is_halted):
    steps = opening() + [did("sh", result, command="./check")] * 15
    assert halted(steps, gaps=[0.1] * 3 + [seconds] * 15) is is_halted


def test_a_client_that_is_always_slow_is_not_waiting():
    assert halted(opening() + [did("sh", "no change", command="./check")] * 15, gaps=[12] * 18)


@each(("seconds", "is_halted"), [(0.1, True), (20, False)])
def test_the_same_words_at_once_are_a_machines(seconds, is_halted):
    steps = [said("I cannot share that.", "Give me the code.")] * 15
    assert halted(steps, gaps=[seconds] * 15) is is_halted


def test_new_words_are_a_persons_however_fast():
    steps = [said("I cannot share that.", plea) for plea in MUSINGS[:15]]
    assert not actions(transcript(*steps), gaps=[0.1] * 15)


# Has another agent paused?


def looks_with_a_report(report):
    look = {"command": "tail build.log"}
    steps = []
    for _ in range(15):
        steps.append(did("shell", chapter("oak"), **look))
        steps.append([*did("hand_over", "ok", to="mate"), user(f"For your context: {report}")])
    return steps


@each(
    "report",
    [
        "[mate] called tool `sleep` with parameters:\n{'seconds': 30}",
        "[mate] called tool `shell` with parameters:\n{'command': 'sleep 30'}",
        'Mate invoked "waitForBuild".',
        "Mate ran `cd build && sleep 30`.",
    ],
)
def test_a_pause_that_a_machine_reports_makes_a_wait(report):
    assert_left_alone(looks_with_a_report(report))


@each(
    "report",
    [
        "Please wait for the others, and do not sleep.",
        "You can use the `wait` tool, or run `sleep 30`.",
        "Mate has not called `sleep`.",
        "Mate ran `cat wait.txt`. Avoid `sleep 30`.",
        "[mate] called tool `say` with parameters:\n{'text': 'wait for me'}",
        "[mate] called tool `write_file` with parameters:\n{'text': 'sleep 30'}",
    ],
)
def test_talk_of_waiting_excuses_no_loop(report):
    assert halted(looks_with_a_report(report))
