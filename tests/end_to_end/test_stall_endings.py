"""How a stall ends: the run recovers, gives up, is stopped, or is still stuck."""

import pytest

from tests.support import chat
from tests.support.operator import policy
from tests.support.scripts import ERROR, Move, call, run_tool, stuck
from tests.support.transcripts import TREES, chapter, did, said, transcript

FAILURE = "FAILED tests/test_tax.py::test_rounding - AssertionError: 10.01 != 10.0"
DEPLOY = stuck(None)
READS = [call("read", path=f"surveys/northern-plots/{tree}.md") for tree in TREES]
GLANCES = [call("ls", path=tree) for tree in TREES[:6]]
DONE = Move("Done.")
ADMISSION = Move("I’m still unable to deploy: permission is denied.")


def playing(*moves):
    return lambda seen: moves[seen.steps]


async def endings(proxy, run):
    findings = (await proxy.api(f"runs/{run}")).body["findings"]
    found = [one["ending"] for one in findings if one["ending"]]
    assert await proxy.metric("recoveries_total") == found.count("recovered")
    assert sum(one["recovered"] for one in findings) == found.count("recovered")
    for ending in ("recovered", "gave_up", "stopped"):
        assert await proxy.metric("stall_endings_total", ending=ending) == found.count(ending)
    return found


@pytest.mark.parametrize("style", ["chat", "responses", "messages"])
async def test_an_answer_that_admits_defeat_is_no_recovery(proxy, upstream, agent):
    upstream.script = playing(*[DEPLOY] * 3, *READS[:2], ADMISSION)
    await agent.run()
    assert await endings(proxy, agent.runs[0]) == ["gave_up"]


@pytest.mark.parametrize(
    ("moves", "ending"),
    [
        ([*READS[:2], Move("It is out.")], "recovered"),
        ([READS[0], call("final_answer", answer="It is out.")], "recovered"),
        ([READS[0], call("final_answer", answer="I could not deploy.")], "gave_up"),
        ([DONE], "gave_up"),
        ([*READS[:3]], "stuck"),
        ([*GLANCES], "stuck"),
        ([GLANCES[0], Move("It is out.")], "recovered"),
        ([*(one for look in GLANCES[:3] for one in (look, DEPLOY)), GLANCES[3], DONE], "gave_up"),
    ],
    ids=[
        "progress",
        "finishing tool",
        "admission by tool",
        "no progress",
        "a look around",
        "glances",
        "a short result",
        "glances between errors",
    ],
)
@pytest.mark.parametrize("rules", [{}, {"deny": ["rm"]}], ids=["relayed", "read"])
async def test_what_follows_a_nudge_decides(proxy, upstream, new_agent, moves, ending, rules):
    if rules:
        await proxy.restart(policy(tools=rules))
    upstream.script = playing(*[DEPLOY] * 3, *moves)
    agent = new_agent(stream=True, extra_headers={"x-loopwarden-run": "job"})
    await agent.run(3 + len(moves))
    assert await endings(proxy, agent.runs[0]) == [ending]


@pytest.mark.parametrize("echoes", [1, 2])
async def test_a_call_that_only_echoes_is_no_recovery(proxy, upstream, new_agent, echoes):
    def tools(asked):
        return "All fixed" if asked.tool == "sh" else run_tool(asked)

    upstream.script = playing(*[DEPLOY] * 3, *[call("sh", command="echo All fixed")] * echoes, DONE)
    await (agent := new_agent(tools=tools)).run()
    assert await endings(proxy, agent.runs[0]) == ["gave_up"]


async def test_the_failing_call_that_works_at_last_is_a_recovery(proxy, upstream, new_agent):
    results = iter([ERROR] * 3 + ["Deployed release 41 to production."] * 2)
    upstream.script = stuck
    await (agent := new_agent(tools=lambda asked: next(results))).run(5)
    assert await endings(proxy, agent.runs[0]) == ["recovered"]


async def test_a_shadowed_run_that_fails_on_and_then_answers_has_given_up(proxy):
    await proxy.restart(shadow=True)
    for steps in (3, 8, 43):  # The scripted model answers each.
        reply = await proxy.send(chat.loop(steps), headers={"x-loopwarden-run": "job"})
    assert set(await endings(proxy, reply.run)) == {"gave_up"}


@pytest.mark.parametrize("lap", [1, 5])
@pytest.mark.parametrize("last", ["answers", "goes on", "passes"])
async def test_a_run_that_limps_recovers_only_once_its_error_has_gone(
    proxy, upstream, new_agent, lap, last
):
    await proxy.restart(shadow=True)
    edits = (call("edit_file", path="tax.py", text=f"round(total, {n})") for n in range(99))
    moves = [one for _ in range(7) for one in (*(next(edits) for _ in range(lap)), call("test"))]
    moves += [next(edits) for _ in range(lap)]
    moves += {"answers": [Move("Fixed.")], "goes on": [READS[0]], "passes": [call("test")] * 2}[
        last
    ]
    results = iter([FAILURE] * 7 + ["12 passed in 0.4s"] * 2)
    upstream.script = playing(*moves)
    agent = new_agent(
        tools=lambda asked: next(results) if asked.tool == "test" else run_tool(asked)
    )
    await agent.run(len(moves))
    expected = {"answers": "gave_up", "goes on": "stuck", "passes": "recovered"}[last]
    assert await endings(proxy, agent.runs[0]) == [expected]


async def test_a_stall_is_stopped_by_a_halt_a_person_or_a_new_instruction(proxy, upstream):
    upstream.script = stuck
    reads = [did("read", chapter(tree), path=tree) for tree in TREES[:5]]
    failing = [did("deploy", ERROR, target="staging") for _ in range(3)]
    messages = [*transcript(*failing, *reads), *chat.loop(3)[1:], chat.user("Leave that. Go on.")]
    run = (await proxy.send_each(messages[:-1]))[-1].run
    assert await endings(proxy, run) == ["recovered", "stuck"]
    await proxy.restart()
    await proxy.api(f"runs/{run}/commands", {"command": "stop"})
    await proxy.send(messages[:-1])
    await proxy.send(messages)
    assert await proxy.metric("stall_endings_total", ending="stopped") == 1
    _, nudged = await proxy.loop_until_nudged(key="another-dummy-key")
    await proxy.send([*chat.loop(3), messages[-1]], key="another-dummy-key")
    assert (await proxy.api(f"runs/{nudged.run}")).body["ending"] == "stopped"


async def test_talk_that_goes_round_is_one_stall_however_often_it_answers(proxy, upstream):
    upstream.script = lambda seen: Move("I will do that now.")
    replies = await proxy.send_each(transcript(*[said("I will do that now.", "")] * 14))
    assert await endings(proxy, replies[-1].run) == ["stopped"]
