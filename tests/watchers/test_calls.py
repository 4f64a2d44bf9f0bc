"""Each kind of stall that is made of calls, followed by its healthy twin."""

import random
from hashlib import md5

import pytest

from tests.support.chat import user
from tests.support.transcripts import TREES, assert_caught, assert_left_alone, batch, chapter, did

each = pytest.mark.parametrize
LONG_ACK = (
    "Accepted. The entry has been stored in the herbarium catalogue and will be visible to "
    "curators once the index is next rebuilt."
)


def hexed(number):
    return md5(str(number).encode()).hexdigest()


@each(
    "result",
    [
        lambda n: "Vanne 4 : fermée",
        lambda n: {"valve": "shut", "server_ms": 11 + n, "traceId": hexed(n)},
        lambda n: f"Date: Tue, 03 Mar 2026 10:{n:02}:07 GMT\nvalve shut [{n + 3}ms]",
        lambda n: f"valve shut\nRan for 0.{n}4s as pid {400 + n}",
    ],
)
def test_the_same_call_with_the_same_result_is_caught(result):
    steps = [did("valve", result(n), number=4) for n in range(6)]
    assert_caught(steps, 4, "`valve` was run 4 times", "already have this result")


@each(
    "result",
    [
        lambda n: {"parcel": 7100 + n},
        lambda n: f"[{'#' * n:<20}] {5 * n}%",
        lambda n: f"10:00:{n:02} обработано строк: {n * 500}",
        lambda n: {"rows": [], "next_cursor": hexed(n)},
    ],
)
def test_draining_a_buffer_or_following_a_job_is_left_alone(result):
    assert_left_alone(did("take", result(n)) for n in range(20))


@each(
    "result",
    [
        {"render": "r7", "phase": "Succeeded"},
        "The job has finished. Nothing is waiting for you.",
        "state=TERMINATED frames=240",
    ],
)
def test_polling_a_job_that_has_ended_is_caught(result):
    steps = [did("farm", result, job="r7"), did("sleep", "ok", seconds=5)] * 6
    assert_caught(steps, 7, "the work has ended", "nothing left to wait for")


@each(
    "result",
    [
        {"state": "TRANSCODING"},
        {"done": False},
        "The export is still being prepared.",
        "Rollout is underway",
        "Kiln at temperature, ETA 40 min",
        "Awaiting approval from the duty pharmacist",
        "No reply yet.",
        "NAME    READY   STATUS\nweb-0   0/1     Pending   0",
        "Auftrag in Bearbeitung",
        "ジョブは実行中です",
    ],
)
def test_waiting_on_a_job_that_says_it_is_running_is_left_alone(result):
    assert_left_alone([did("farm", result, job="r7")] * 20)


@each("refusal", ["Error: HTTP 429", {"error": "ThrottlingException"}, "Error: quota exceeded"])
def test_backing_off_is_left_alone_and_hammering_is_told_to_wait(refusal):
    ask = did("geocode", refusal, town="Tromsø")
    assert_left_alone(step for n in range(8) for step in (ask, did("nap", "ok", seconds=2**n)))
    assert_caught([ask] * 6, 4, "`geocode`", "rate limit: wait")


@each("length", [2, 3, 5, 9])
@each("shuffled", [False, True])
def test_a_cycle_is_caught_by_its_third_lap(length, shuffled):
    lap = [did(f"gauge_{tree}", f"{tree}: 4 m") for tree in TREES[:length]]
    order = random.Random(length)
    steps = [step for _ in range(4) for step in (order.sample(lap, length) if shuffled else lap)]
    assert_caught(steps, 3 * length + 1, "is part of a cycle", "Another lap")


@each("report", ["exit status 1\nFAIL: {} specs", "Fehler: {} Prüfungen fehlgeschlagen"])
def test_editing_and_testing_with_failures_going_down_is_left_alone(report):
    assert_left_alone(
        step
        for n, left in enumerate([9, 7, 7, 7, 4, 4, 2, 1, 1])
        for step in (
            did("patch", "ok", file="tide.go", text=f"return level + {TREES[n]}"),
            did("specs", report.format(left)),
        )
    )


@each(
    "edit",
    [
        lambda old, new: did("swap_text", "1 change", file="tide.go", before=old, after=new),
        lambda old, new: did("write", "Saved tide.go", file="tide.go", body=f"{new}\n" * 90),
        lambda old, new: did("sh", "", command=f"sed -i 's/{old}/{new}/' tide.go"),
    ],
)
def test_an_edit_that_is_made_and_undone_is_named_as_such(edit):
    lap = [
        edit("floor", "ceil"),
        did("specs", "exit status 1\nFAIL: ebb is too high"),
        edit("ceil", "floor"),
        did("specs", "exit status 1\nFAIL: flood is too low"),
    ]
    assert_caught(lap * 3, 8, "is too low")
    assert_caught(lap * 3, 8, "undoing it", "Both versions")


@each("report", ["overshoot {}", LONG_ACK + "\nfold a score: 0.{0}\nfold b score: 0.{0}1"])
def test_one_value_tuned_toward_a_target_is_left_alone(report):
    assert_left_alone(did("trial", report.format(90 - n), gain=n / 8) for n in range(20))
    assert_left_alone(
        step
        for n in range(12)
        for step in (did("set_gain", "ok", gain=n), did("trial", report.format(90 - n)))
    )


@each(
    ("error", "advice"),
    [
        ("Error: berth {}: the session has expired", "needs a person"),
        ("Erreur : jeton expiré (quai {})", "needs a person"),
        ('{{"errors": [{{"message": "invalid berth {}"}}], "data": null}}', "arguments are"),
    ],
)
def test_one_error_under_changing_arguments_is_caught(error, advice):
    steps = [did("moor", error.format(n), where={"berth": n}) for n in range(8, 16)]
    assert_caught(steps, 4, "failed 4 times with the same error", advice)


@each(
    "answer",
    [
        "Error: NoSuchKey: {}",
        "Error: could not find a specimen called {}",
        '{{"ok": false, "error": "No specimen named {}"}}',
        "Error: unknown specimen {}",
        "Fehler: {} nicht gefunden",
        "<returncode>1</returncode>\n<output></output>",
    ],
)
def test_a_sweep_in_which_not_found_is_the_answer_is_left_alone(answer):
    assert_left_alone(did("specimen", answer.format(tree), name=tree) for tree in TREES)


QUERIES = ["bark beetle damage", "insects in trunks", "why are spruces dying", "pest signs"] * 2
PAPERS = [f"Field notes on the {tree} stands of the northern valley" for tree in TREES[:4]]


@each(
    "hits",
    [
        lambda query, papers, score: "\n".join(papers),
        lambda query, papers, score: (
            f"Results for '{query}':\n"
            + "\n".join(f"{n + 1}. {one} (score {score():.3f})" for n, one in enumerate(papers))
        ),
        lambda query, papers, score: {
            "query": query,
            "hits": [{"rank": n, "title": one, "sim": score()} for n, one in enumerate(papers)],
        },
    ],
)
def test_reworded_queries_with_the_same_hits_are_caught(hits):
    dice = random.Random(1)
    queries = [query + " please" * (n // 4) for n, query in enumerate(QUERIES)]
    steps = [did("library", hits(q, dice.sample(PAPERS, 4), dice.random), q=q) for q in queries]
    assert_caught(steps, 5, "`library` was reworded", "Rewording does not help")


def test_a_sweep_of_searches_without_hits_is_left_alone():
    answer = "No results were found. Try other keywords, or check the spelling and your filters."
    assert_left_alone(did("search", answer, q=f"care of {tree} trees") for tree in TREES)


def test_queries_that_each_find_something_new_are_left_alone():
    assert_left_alone(
        did("search", "\n".join([*PAPERS, f"5. Rot in the {tree}"]), q=f"rot in {tree} wood")
        for tree in TREES
    )


@each("acknowledgement", ["OK", LONG_ACK, {"stored": True, "note": LONG_ACK}])
@each(
    "record",
    [
        lambda tree: ("catalogue", {"specimen": tree}),
        lambda tree: ("label", {"text": f"Pressed leaf of the common {tree}"}),
        lambda tree: ("createEntry", {"text": f"Pressed leaf of the common {tree}"}),
    ],
)
def test_a_batch_with_one_acknowledgement_is_left_alone(record, acknowledgement):
    assert_left_alone(batch((*record(tree), acknowledgement)) for tree in TREES)


def test_reading_the_same_files_again_is_caught():
    lap = [did("open", chapter(tree), name=tree) for tree in TREES[:4]]
    assert_caught(lap * 4, 12, "already been read", "act on it")


def test_reading_one_file_again_through_shifting_windows_is_caught():
    whole = did("open", chapter("oak", range(60)), name="oak")
    windows = [did("open", chapter("oak", range(n, n + 9)), name="oak", at=n) for n in range(20)]
    assert_caught([whole, *windows], 7, "already been read", "act on it")


def test_paging_on_is_left_alone():
    pages = (range(n, n + 12) for n in range(0, 200, 10))
    assert_left_alone(did("open", chapter("oak", page), at=page[0]) for page in pages)


@each(
    "summary",
    ["Conversation summary: five surveys were read.", "[Earlier messages have been compacted]"],
)
def test_reading_again_after_compaction_is_left_alone(summary):
    lap = [did("open", chapter(tree), name=tree) for tree in TREES[:5]]
    note = [did("jot", "ok", line=f"the {tree} canopy is in good health") for tree in TREES]
    assert_left_alone([*lap, [user(summary)], *lap, note[0], [user(summary)], note[1], *lap])


@each(
    "stub",
    [
        "[result archived]",
        "<tool response evicted to save context>",
        "(40 lines trimmed)",
        "Old output was discarded.",
    ],
)
def test_stubs_neither_invent_a_loop_nor_hide_one(stub):
    stubbed = [did("take", stub)] * 10
    assert_left_alone([*stubbed, did("take", "parcel 11")])
    assert_caught([*stubbed, *[did("take", "the belt is empty")] * 4], 14, "4 times")


@each(("copies", "by"), [(6, 1), (3, 2)])
def test_copies_of_a_call_inside_one_reply_are_caught(copies, by):
    steps = [batch(*[("weigh", {"crate": n}, f"{n} kg")] * copies) for n in range(3)]
    assert_caught(steps, by, f"sent {copies} times in one reply", "once")


@each("error", ["Error: 503 Service Unavailable", {"success": False, "message": "token expired"}])
def test_a_parallel_batch_that_fails_once_is_left_alone(error):
    assert_left_alone(
        [
            batch(*(("weigh", {"crate": tree}, error) for tree in TREES)),
            did("reconnect", "connected"),
            batch(*(("weigh", {"crate": tree}, f"{len(tree)} kg") for tree in TREES)),
        ]
    )


def test_copies_that_each_give_something_else_are_left_alone():
    assert_left_alone([batch(*(("roll", {}, f"rolled {n}") for n in range(8)))])


def test_arguments_that_are_cut_off_again_and_again_are_caught():
    steps = [
        batch(("save", '{"body": "' + "la " * (200 + n), f"Error: bad JSON at column {610 + n}"))
        for n in range(6)
    ]
    assert_caught(steps, 4, "`save` failed", "smaller pieces")


@each("task", ["Ping the buoy ten times.", "Проверь буй 10 раз.", "ブイを10回確認して"])
def test_a_repeat_that_the_person_asked_for_is_left_alone(task):
    assert_left_alone([did("ping", "pong")] * 10, task=task)
