"""Each format of log, and the traps in it."""

import json

import pytest

from tests.replay import writers
from tests.replay.writers import HEALTHY, LOOP, USD, WRITERS, codex_line, save
from tests.support import chat
from tests.support.operator import policy
from tests.support.replaying import ESCALATION, REMEDIES, actions, replay, replayed

every_format = pytest.mark.parametrize("write", WRITERS)


@pytest.fixture
def runs(tmp_path):
    return lambda records, *options: replayed(save(tmp_path / "log.jsonl", records), *options)


@every_format
def test_a_loop_is_found_with_what_it_cost(runs, write):
    (run,) = runs(write(LOOP))
    assert (run["steps"], actions(run)[:5]) == (12, ESCALATION)
    for part, requests in (("spent", 12), ("stalled", 9), ("saved", 4)):
        assert (run[part]["requests"], run[part]["tokens"]) == (requests, requests * 1_050)
        assert run[part]["usd"] == pytest.approx(requests * USD)


@every_format
def test_a_healthy_run_is_left_alone(runs, write):
    (run,) = runs(write(HEALTHY))
    assert (run["steps"], run["interventions"]) == (5, [])


@pytest.mark.parametrize("write", [one for one in WRITERS if one is not writers.litellm_spend])
def test_times_run_from_the_task_to_the_last_thing_logged(runs, write):
    is_last_result_timed = write not in (writers.atif, *WRITERS[-5:])
    assert runs(write(LOOP))[0]["spent"]["seconds"] == (115 if is_last_result_timed else 112)


@every_format
def test_a_log_may_be_an_indented_list(tmp_path, write):
    (tmp_path / "log.json").write_text(json.dumps(write(LOOP), indent=1))
    assert actions(replayed(tmp_path / "log.json")[0])[:5] == ESCALATION


@pytest.mark.parametrize("spelling", [str, float])
@pytest.mark.parametrize("write", [writers.litellm, writers.litellm_spend, writers.langfuse_rows])
def test_a_tables_export_may_respell_its_numbers(runs, write, spelling):
    (run,) = runs(json.loads(json.dumps(write(LOOP)), parse_int=spelling, parse_float=spelling))
    assert (run["spent"]["tokens"], run["spent"]["usd"]) == (12 * 1_050, pytest.approx(12 * USD))


def test_a_model_with_no_price_is_named_and_can_be_given_one(runs, tmp_path):
    lines = json.loads(json.dumps(writers.claude_code(LOOP)).replace(writers.MODEL, "home-made"))
    printed = replay(save(tmp_path / "log.jsonl", lines)).stdout
    assert "leaves out 12 requests" in printed
    assert printed.endswith("file: home-made\n")
    (tmp_path / "prices.yaml").write_text("prices: {home-made: {input: 1, output: 1}}")
    (run,) = runs(lines, "--config", tmp_path / "prices.yaml")
    assert run["spent"]["usd"] == pytest.approx(12 * 1_050 / 1e6)


def test_spans_that_python_prints_are_read(runs):
    def printed(messages, reply, at):
        said = {"input": messages, "output": [reply]}
        fields = {
            f"gen_ai.{name}.messages": json.dumps(list(map(writers.as_parts, value)))
            for name, value in said.items()
        }
        return {"context": {"trace_id": "0x1"}, "start_time": writers.iso(at), "attributes": fields}

    (run,) = runs([printed(*request) for request in writers.requests(LOOP)])
    assert actions(run)[:5] == ESCALATION


def test_budgets_are_tried_on_the_logs_usage_and_times(runs, tmp_path):
    config = tmp_path / "loopwarden.yaml"
    for limit, step in (("tokens: 3000", 3), (f"usd: {2 * USD}", 2), ("minutes: 0.5", 4)):
        budget = f"{{run: {{{limit}}}, action: halt, warn_at: 1}}"
        config.write_text(f"policies: {{default: {{watchers: {{budget: {budget}}}}}}}")
        assert actions(runs(writers.codex(HEALTHY), "--config", config)[0])[0] == (step, "halt")


def test_remedies_are_shown_like_nudges(tmp_path):
    (tmp_path / "loopwarden.yaml").write_text(policy(escalation=REMEDIES))
    log = save(tmp_path / "log.jsonl", writers.claude_code(LOOP))
    printed = replay(log, "--config", tmp_path / "loopwarden.yaml").stdout
    assert [line.partition(":")[0] for line in printed.splitlines() if "  step " in line] == [
        "  step 3    nudge    repeat",
        "  step 5    nudge    repeat",
        "  step 6    withhold repeat",
        "  step 7    withhold repeat",
        "  step 8    hand_off repeat",
        "  step 9    hand_off repeat",
        "  step 10   hand_off repeat",
        "  step 11   halt     repeat",
    ]
    assert "step 6    withhold repeat: `shell` was run 6 times" in printed
    assert "Stalled for 9 requests" in printed


def test_a_halt_saves_nothing_once_a_person_has_spoken(tmp_path):
    later = [one for n, (c, r) in enumerate(HEALTHY) for one in chat.step(f"c{n}", "sh", r, c=c)]
    body = {"messages": [*chat.loop(10), chat.user("Leave it, and read the notes."), *later]}
    done = replay(save(tmp_path / "log.jsonl", [body]))
    assert "Halts would have saved 2 of 15 requests." in done.stdout


def test_claude_code_results_may_come_before_their_calls(runs):
    lines = writers.claude_code(LOOP)
    for call in range(3, len(lines) - 3, 3):
        lines[call], lines[call + 1] = lines[call + 1], lines[call]
    assert actions(runs(lines)[0])[:5] == ESCALATION


def test_claude_code_leaves_out_a_rewound_branch(runs):
    _, _, *again = writers.claude_code(HEALTHY, prefix="b")
    again[0]["parentUuid"] = "r3"
    (run,) = runs([*writers.claude_code(LOOP), *again])
    assert (run["steps"], run["interventions"]) == (6, [])


def test_claude_code_bridges_a_line_that_is_lost(runs):
    lines = writers.claude_code(LOOP)
    del lines[20]
    assert runs(lines)[0]["steps"] == 12


def test_claude_code_has_a_run_for_each_context_and_sub_agent(runs):
    side = [one | {"isSidechain": True} for one in writers.claude_code(LOOP[:4], prefix="s")]
    progress = [
        {"type": "progress", "data": {"type": "agent_progress", "agentId": "x", "message": inner}}
        for one in writers.claude_code(LOOP[:3], prefix="p")[1:]
        if (inner := {name: one[name] for name in ("type", "uuid", "message")})
    ]
    boundary = {"type": "system", "subtype": "compact_boundary", "uuid": "c", "parentUuid": None}
    _, *compacted = writers.claude_code(HEALTHY[:2], prefix="c")
    compacted[0]["parentUuid"] = "c"
    found = runs([*writers.claude_code(HEALTHY), *side, *progress, boundary, *compacted])
    assert sorted(run["steps"] for run in found) == [2, 3, 4, 5]
    assert len({run["id"] for run in found}) == 4


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_history_that_a_resumed_session_has_copied_counts_once(tmp_path, names):
    save(tmp_path / f"{names[0]}.jsonl", writers.claude_code(LOOP[:4]))
    save(tmp_path / f"{names[1]}.jsonl", writers.claude_code(LOOP))
    found = replayed(tmp_path)
    assert sum(run["spent"]["requests"] for run in found) == 12
    assert [one for run in found for one in actions(run)][:5] == ESCALATION


def test_codex_forks_do_not_answer_for_their_parents_history(runs):
    copied = [one | {"timestamp": writers.iso(-9)} for one in writers.codex(LOOP)]
    fork = codex_line("session_meta", -9, id="f", forked_from_id="s")
    (run,) = runs([fork, *copied, *writers.codex(HEALTHY)[1:]])
    assert (run["steps"], run["spent"]["requests"], run["interventions"]) == (17, 5, [])


def test_codex_starts_a_run_at_a_compaction_and_undoes_a_rollback(runs):
    kept = [{"role": "user", "content": "Go."}, {"role": "assistant", "content": "Done."}]
    compacted = codex_line("compacted", 200, message="", replacement_history=kept)
    undone = codex_line("event_msg", 300, type="thread_rolled_back", num_turns=1)
    lines = [*writers.codex(HEALTHY), compacted, *writers.codex(LOOP)[1:], undone]
    found = runs([*lines, *writers.codex(HEALTHY[:2])[1:]])
    assert [(run["steps"], run["spent"]["requests"]) for run in found] == [(5, 5), (3, 2)]


def test_codex_files_with_bare_items_are_read(runs):
    items = [one["payload"] for one in writers.codex(LOOP) if one["type"] == "response_item"]
    assert actions(runs([{"id": "s"}, {"record_type": "state"}, *items])[0])[:5] == ESCALATION


def test_gemini_cli_rewinds(runs):
    assert runs([*writers.gemini_cli_lines(LOOP), {"$rewindTo": "call_a2"}])[0]["steps"] == 2


def test_pi_keeps_steps_across_a_compaction_and_counts_them_once(runs):
    lines = writers.pi(HEALTHY)
    compaction = {"type": "compaction", "id": "c", "summary": "Trees.", "firstKeptEntryId": "r4"}
    lines.insert(11, compaction | {"parentId": "r9"})
    lines[12]["parentId"] = "c"
    assert [(run["steps"], run["spent"]["requests"]) for run in runs(lines)] == [(3, 3), (4, 2)]


def test_opencode_starts_a_run_at_a_summary(runs):
    (export,) = writers.opencode(HEALTHY)
    summary = {"info": {"role": "assistant", "summary": True}, "parts": []}
    export["messages"].insert(3, summary)
    assert [run["steps"] for run in runs([export])] == [2, 3]


def test_atif_sub_agents_are_runs(runs):
    (main,) = writers.atif(HEALTHY)
    found = runs([main | {"subagent_trajectories": writers.atif(LOOP)}])
    assert [bool(run["interventions"]) for run in found] == [False, True]


def test_spans_of_older_libraries_are_read(runs):
    def numbered(prefix, messages):
        for at, message in enumerate(messages):
            yield from ((f"{prefix}.{at}.{k}", v) for k, v in message.items() if isinstance(v, str))
            for call in writers.calls(message):
                fields = {"id": call["id"], **call["function"]}
                yield from numbered(f"{prefix}.{at}.tool_calls", [fields])

    spans = [
        writers.span(at, dict([*numbered("prompt", messages), *numbered("completion", [reply])]))
        for messages, reply, at in writers.requests(LOOP)
    ]
    assert [actions(run)[:5] for run in runs(spans)] == [ESCALATION]


ERROR, GO = "Error: permission denied", {"command": "go"}
SHAPES = {
    "opentelemetry": lambda n: map(writers.as_parts, chat.step(n)),
    "agent-framework": lambda n: map(
        writers.as_parts,
        chat.step(n, "sh", json.dumps({"type": "function_result", "call_id": n, "result": ERROR})),
    ),
    "langchain": lambda n: [
        {"type": "ai", "content": "", "tool_calls": [{"id": n, "name": "sh", "args": GO}]},
        {"type": "tool", "tool_call_id": n, "content": ERROR},
    ],
    "ai-sdk": lambda n: [
        {"role": "assistant", "content": [{"type": "tool-call", "toolName": "sh", "input": GO}]},
        {"role": "tool", "content": [{"type": "tool-result", "output": ERROR}]},
    ],
    "gemini": lambda n: [
        {"role": "model", "parts": [{"functionCall": {"name": "sh", "args": GO}}]},
        {"role": "user", "parts": [{"functionResponse": {"response": {"error": ERROR}}}]},
    ],
    "bedrock": lambda n: [
        {
            "role": "assistant",
            "content": [{"toolUse": {"toolUseId": n, "name": "sh", "input": GO}}],
        },
        {"role": "user", "content": [{"toolResult": {"toolUseId": n, "content": ERROR}}]},
    ],
}


@pytest.mark.parametrize("step", SHAPES.values(), ids=SHAPES)
def test_a_frameworks_own_messages_are_read(runs, step):
    messages = [
        chat.user("Ship it."),
        *(one for n in range(9) for one in step("c" + "abcdefghi"[n])),
    ]
    row = {"type": "GENERATION", "input": json.dumps(json.dumps({"messages": messages}))}
    for record in ({"messages": messages}, row):
        assert actions(runs([record])[0])[:5] == ESCALATION
