"""A run goes on across compaction, so a loop that spans it is caught."""

import json
from contextlib import suppress

import pytest
from aiohttp import web

from tests.support import compacting
from tests.support.agent import FORBIDDEN
from tests.support.chat import user
from tests.support.compacting import ASK, SUMMARY, TASK, Model, go_round, start_over, summarise
from tests.support.rules import named_event, new_id
from tests.support.scripts import PREFIX, stuck
from tests.support.speakers import DIALECTS
from tests.support.transcripts import did, said, transcript
from tests.support.upstream import begin_stream, every

pytestmark = pytest.mark.identity

LAPS = 8


@pytest.fixture
def model(upstream):
    upstream.script = Model()
    return upstream.script


def assert_caught_as_one_run(agent, ending):
    assert ending.startswith(PREFIX)
    assert agent.actions[-1] == "halt"
    assert "nudge" in agent.actions
    assert set(agent.actions[: 2 * len(compacting.FILES)]) == {"forward"}
    assert len(set(agent.runs) - {None}) == 1


async def test_a_loop_across_compaction_is_nudged_and_halted(new_agent, model, style, stream):
    agent = new_agent(task=TASK, style=style, stream=stream)
    assert_caught_as_one_run(agent, await go_round(agent, model, LAPS))


@pytest.mark.parametrize("style", DIALECTS)
async def test_laps_that_make_progress_are_left_alone(proxy, upstream, new_agent, style):
    model = upstream.script = Model(progress=True)
    agent = new_agent(task=TASK, style=style)
    assert await go_round(agent, model, LAPS) is None
    assert set(agent.actions) == {"forward"}
    assert [run["steps"] for run in (await proxy.api("runs")).body["runs"]] == [LAPS * model.lap]


@pytest.mark.parametrize("headers", [{}, {"x-loopwarden-run": "ferry"}], ids=["unnamed", "named"])
async def test_laps_are_joined_after_a_restart(proxy, upstream, new_agent, model, headers):
    upstream.split = every(7)
    agent = new_agent(task=TASK, stream=True, extra_headers=headers)

    async def compact(agent):
        await compacting.compact(agent)
        await proxy.restart()

    assert_caught_as_one_run(agent, await go_round(agent, model, LAPS, compact))


async def with_own_system_prompt(agent):
    agent.messages.insert(0, {"role": "system", "content": "You write summaries."})
    await compacting.compact(agent)


async def keeping_steps(agent):
    steps = agent.messages[-4:]
    start_over(agent, await summarise(agent))
    agent.messages += steps


async def leaving_out_the_last_step(agent):
    step = agent.messages[-2:]
    del agent.messages[-2:]
    start_over(agent, await summarise(agent))
    agent.messages += step


async def with_own_system_prompt_and_no_new_step(agent):
    agent.messages.insert(0, {"role": "system", "content": "You write summaries."})
    await leaving_out_the_last_step(agent)


async def with_the_task_last(agent):
    start_over(agent, await summarise(agent), TASK)


async def cut_short(agent):
    start_over(agent, (await summarise(agent)).partition("Next")[0])


async def as_instructions(agent):
    summary = await summarise(agent)
    agent.messages = [{"role": "system", "content": summary}, user(TASK)]


@pytest.mark.parametrize(
    "compact",
    [
        with_own_system_prompt,
        keeping_steps,
        leaving_out_the_last_step,
        with_own_system_prompt_and_no_new_step,
        with_the_task_last,
        cut_short,
        as_instructions,
    ],
)
async def test_each_way_to_compact_is_followed(proxy, new_agent, model, compact):
    agent = new_agent(task=TASK)
    assert_caught_as_one_run(agent, await go_round(agent, model, LAPS, compact))
    assert [run["steps"] for run in (await proxy.api("runs")).body["runs"]] == [len(agent.calls)]


@pytest.mark.parametrize(
    ("style", "path", "fields"),
    [
        ("responses", "/v1/responses/compact", {}),
        ("messages", "/v1/messages", {"compaction": {"type": "summarize"}}),
        ("messages", "/v1/messages", {"compaction": {"type": "summarize"}, "stream": True}),
    ],
)
async def test_a_providers_compaction_is_followed(
    proxy, upstream, new_agent, model, style, path, fields
):
    async def compact(agent):
        field = "content" if style == "messages" else "encrypted_content"
        part = {"type": "compaction", field: new_id("opaque")}

        async def answer(request):
            if not fields.get("stream"):
                return web.json_response({"output" if style == "responses" else "content": [part]})
            response = await begin_stream(request)
            empty, delta = part | {field: None}, part | {"type": "compaction_delta"}
            await response.write(named_event("content_block_start", index=0, content_block=empty))
            await response.write(named_event("content_block_delta", index=0, delta=delta))
            await response.write(named_event("message_stop"))
            return response

        upstream.handler = answer
        body = {"input" if style == "responses" else "messages": agent.messages, **fields}
        assert part[field].encode() in (await proxy.request("POST", path, json=body)).raw
        upstream.handler = None
        await proxy.restart()
        agent.messages = [user(TASK), part] if style == "responses" else [user([part]), user(TASK)]

    agent = new_agent(task=TASK, style=style)
    assert_caught_as_one_run(agent, await go_round(agent, model, LAPS, compact))
    assert [run["steps"] for run in (await proxy.api("runs")).body["runs"]] == [len(agent.calls)]


async def test_a_compaction_that_comes_with_a_call_is_followed(proxy, upstream):
    block = {"type": "compaction", "content": SUMMARY}
    call = {"type": "tool_use", "id": "toolu_1", "name": "read", "input": {}}
    reply = {"role": "assistant", "content": [block, call]}
    upstream.answer_with(text=json.dumps(reply), content_type="application/json")
    options = {"target": "/v1/messages", "context_management": {"edits": [{"type": "compact_1"}]}}
    earlier = {"role": "assistant", "content": [call | {"id": "toolu_0"}]}
    history = [user(TASK), earlier, user([{"type": "tool_result", "tool_use_id": "toolu_0"}])]
    first = await proxy.send(history, **options)
    result = user([{"type": "tool_result", "tool_use_id": "toolu_1", "content": "Low water."}])
    assert (await proxy.send([reply, result], **options)).run == first.run


async def test_replies_that_are_checked_are_followed_too(proxy, new_agent, model, stream):
    await proxy.restart("policies: {default: {tools: {deny: [delete]}}}")
    agent = new_agent(task=TASK, stream=stream)
    assert_caught_as_one_run(agent, await go_round(agent, model, LAPS))


async def test_asking_for_a_summary_resets_no_budget(proxy, upstream, new_agent):
    await proxy.restart("policies: {default: {watchers: {budget: {rounds: 10}}}}")
    model = upstream.script = Model(progress=True)
    agent = new_agent(task=TASK)
    assert (await go_round(agent, model, LAPS)).startswith(PREFIX)
    assert len(agent.calls) == 10


async def test_a_compaction_that_is_not_used_dodges_no_budget(proxy, model, new_agent):
    await proxy.restart("policies: {default: {watchers: {budget: {run: {tokens: 200}}}}}")
    agent = new_agent(task=TASK, style="responses")
    for _ in range(2):  # The compactions are counted too.
        await proxy.request("POST", "/v1/responses/compact", json={"input": agent.messages})
        await agent.run(1)
    assert agent.actions[-1] == "halt"


@pytest.mark.parametrize(
    ("words", "action"), [([], "halt"), (["Leave that, and see to the fares."], "forward")]
)
async def test_a_halt_outlasts_compaction_until_a_person_speaks(upstream, new_agent, words, action):
    upstream.script = stuck
    agent = new_agent(task=TASK)
    await agent.run()
    upstream.script = Model()
    start_over(agent, TASK, await summarise(agent), *words)
    with suppress(*FORBIDDEN):  # A client that goes on after a halt is refused.
        await agent.run(1)
    assert agent.actions[-1] == action
    assert len(set(agent.runs)) == 1


async def summarised(proxy, *steps, **options):
    """The id of a new run that has just been given the model's summary."""
    history = transcript(did("read", "Low water at six.", path="tides"), *steps, task=TASK)
    return (await proxy.send([*history, user(ASK)], **options)).run


async def test_only_a_request_that_quotes_the_summary_joins(proxy, model):
    run = await summarised(proxy)
    rerun = await proxy.send([user(f"{TASK} It is Monday.")])
    look_alike = await proxy.send([user(SUMMARY.replace("morning", "evening"))])
    stranger = await proxy.send([user(SUMMARY)], key="another-dummy-key")
    assert run not in (rerun.run, look_alike.run, stranger.run)
    assert (await proxy.send([user(SUMMARY)])).run == run
    assert (await proxy.send([user(SUMMARY)])).run == run
    assert (await proxy.send([user(TASK)])).run != run


async def test_a_reply_that_only_repeats_the_task_draws_in_no_rerun(proxy, model):
    model.summary = TASK
    run = await summarised(proxy)
    assert (await proxy.send([user(f"{TASK} It is Monday.")])).run != run


@pytest.mark.parametrize("restarts", [False, True], ids=["warm", "cold"])
async def test_a_summary_that_two_runs_were_given_joins_neither(proxy, model, restarts):
    runs = {await summarised(proxy), await summarised(proxy)}
    if restarts:
        await proxy.restart()
    runs.add((await proxy.send([user(SUMMARY)])).run)
    assert len(runs) == 3


async def test_a_conversation_goes_on_after_a_long_answer(proxy, model):
    history = [*transcript(did("read", "Low water at six."), task=TASK), user(ASK)]
    run = (await proxy.send(history)).run
    await proxy.restart()
    assert (await proxy.send(history + said(SUMMARY, "Thanks. Now the fares."))).run == run


@pytest.mark.parametrize("keep", ["excerpts", "none"])
async def test_a_summary_is_stored_as_text_only_with_the_transcript(proxy, model, keep):
    await proxy.restart(f"transcripts: {keep}")
    await summarised(proxy)
    await proxy.stop()
    stored = b"".join(path.read_bytes() for path in proxy.store.parent.iterdir())
    assert (b"morning crossing" in stored) is (keep != "none")
