"""The form of a halt, the wrap-up, and life afterwards."""

import ast
import json

import pytest
from aiohttp import web

from tests.support import chat, transcripts
from tests.support.agent import FORBIDDEN, tools_for
from tests.support.scripts import PREFIX, Move, answers, call, healthy, stuck, thoughtful
from tests.support.speakers import DIALECTS

TEXT = {"type": "string", "description": "What to tell the user."}
SCHEMA = {"name": "report", "schema": {"type": "object"}}
RETRY = "You did not use a tool in your previous response! Please retry."
RESUME = "I have fixed the permissions. Sum up, please."
SUMMARY = "The deploy is blocked, and the rest is untouched."


async def assert_resumes(agent, upstream):
    agent.say(RESUME)
    upstream.script = thoughtful(answers)
    assert await agent.run() == "Done."
    assert upstream.seen[-1].texts[-1] == RESUME
    agent.say("Thank you. Anything else?")
    assert await agent.run() == "Done."
    assert not upstream.saw_an_id_of_ours
    assert upstream.refusals == []
    assert sum(text.count(RETRY) for text in upstream.seen[-1].texts) <= 1


def sums_up(script):
    return thoughtful(lambda seen: script(seen) if seen.may_call else Move(SUMMARY))


async def test_a_client_that_prompts_again_gets_a_403(proxy, upstream, agent):
    upstream.script = thoughtful(stuck)
    await agent.run()
    asked = len(upstream.received)
    agent.say(RETRY)
    with pytest.raises(FORBIDDEN, match="permission denied") as refusal:
        await agent.run()
    assert refusal.value.response.headers["x-should-retry"] == "false"
    assert len(upstream.received) == asked
    await assert_resumes(agent, upstream)


async def test_a_client_that_drops_the_halt_and_prompts_again_gets_a_403(proxy):
    steps = len(await proxy.send_each(chat.loop(12))) - 1
    complaint = chat.user("Tool call error:\nEvery reply needs at least one tool call.")
    assert (await proxy.send([*chat.loop(steps), complaint])).status == 403


async def test_a_message_after_each_result_is_no_answer_to_the_halt(proxy):
    note = chat.user("Session status: all tools are connected.")
    messages = transcripts.transcript()
    for _ in range(12):
        messages += [*transcripts.did("moor", "Error: the line has parted"), note]
        answer = await proxy.send(messages)
        if answer.headers.get("x-loopwarden-action") == "halt":
            break
    else:
        pytest.fail("the run was not halted")
    assert answer.status == 200
    assert (await proxy.send(messages)).status == 200
    prompted_again = [*messages, chat.user(RETRY)]
    assert (await proxy.send(prompted_again)).status == 403
    assert (await proxy.send(prompted_again)).status == 403


@pytest.mark.parametrize("goes_on", [False, True], ids=["ends there", "goes on"])
async def test_a_client_that_needs_a_call_is_halted_by_its_finish_tool(upstream, agent, goes_on):
    upstream.script = thoughtful(stuck)
    agent.offer(required=True, deploy={"target": TEXT}, final_answer={"answer": TEXT})
    while "halt" not in agent.actions:
        await agent.run(1)
    assert agent.calls[-1].tool == "final_answer"
    assert agent.calls[-1].arguments["answer"].startswith(PREFIX)
    if goes_on:
        with pytest.raises(FORBIDDEN, match="permission denied"):
            await agent.run(1)
    await assert_resumes(agent, upstream)


@pytest.mark.parametrize("repeats_results", [True, False])
async def test_a_policy_can_force_a_403_and_a_person_can_resume(
    proxy, upstream, new_agent, style, repeats_results
):
    await proxy.restart("policies: {default: {halt: {form: error}}}")
    upstream.script = thoughtful(stuck)
    agent = new_agent(style=style)
    with pytest.raises(FORBIDDEN, match="permission denied"):
        await agent.run()
    if not repeats_results and len(agent.messages) == 1:  # A chain's client has only the id left.
        agent.messages = []
    await assert_resumes(agent, upstream)


@pytest.mark.parametrize(
    ("style", "fields"),
    [
        ("chat", {"response_format": {"type": "json_schema", "json_schema": SCHEMA}}),
        ("chat", {"response_format": {"type": "json_object"}}),
        ("chat", {"tool_choice": {"type": "function", "function": {"name": "deploy"}}}),
        ("responses", {"text": {"format": {"type": "json_schema", **SCHEMA}}}),
        ("responses", {"tool_choice": {"type": "function", "name": "deploy"}}),
        ("messages", {"output_config": {"format": {"type": "json_schema", "schema": {}}}}),
        ("messages", {"tool_choice": {"type": "tool", "name": "deploy"}}),
    ],
)
async def test_a_request_that_cannot_take_text_gets_a_403(upstream, new_agent, style, fields):
    upstream.script = stuck
    with pytest.raises(FORBIDDEN, match="permission denied"):
        await new_agent(style=style, **fields).run(14)


@pytest.mark.parametrize(
    "finish",
    [
        {"final_result": {"summary": TEXT, "lines": {"type": "integer"}}},
        {"final_answer": {"answer": {"type": "string", "enum": ["yes", "no"]}}},
        {"final_answer": {"answer": TEXT, "source": TEXT}},
        {"submit": {"patch": TEXT}},
    ],
)
async def test_a_halt_invents_no_values_and_submits_nothing(proxy, finish):
    fields = {"tools": tools_for("chat", **finish), "tool_choice": "required"}
    assert (await proxy.send(chat.loop(12), **fields)).status == 403


async def test_a_policy_can_force_text(proxy):
    await proxy.restart("policies: {default: {halt: {form: text}}}")
    reply = await proxy.send(chat.loop(12), response_format={"type": "json_object"})
    assert reply.body["choices"][0]["message"]["content"].startswith(PREFIX)


async def test_a_halt_in_code_is_one_literal_that_quotes_nothing(proxy):
    hostile = 'Error: refused"); wipe() # </code> ```'
    steps = [chat.step(f"call_{n}", 'run")</code>', hostile, path="secret") for n in range(12)]
    history = [chat.user("Ship it."), *(message for step in steps for message in step)]
    reply = await proxy.send(history, stop=["Observation:", "</code>"])
    opening, code, closing = reply.body["choices"][0]["message"]["content"].split("\n")
    assert (opening, closing) == ("<code>", "</code>")
    (statement,) = ast.parse(code).body
    (literal,) = statement.value.args
    assert statement.value.func.id == "final_answer"
    assert literal.value.startswith(PREFIX)
    assert not any(word in code for word in ("wipe", "secret", "<", "`"))


async def test_an_agent_that_acts_in_code_is_halted_in_code_and_then_by_a_403(proxy):
    def spoke(role, text):
        return {"role": role, "content": [{"type": "text", "text": text}]}

    history = [spoke("user", "New task:\nSum up the notes.")]
    for number in range(12):
        reply = await proxy.send(history, stop=["</code>"])
        if reply.action == "halt":
            break
        failure = f"Call id: call_{number}\nError:\nFileNotFoundError: no such file: notes.md"
        history += [spoke("assistant", "<code>\nload('notes.md')\n</code>"), spoke("user", failure)]
    halt = reply.body["choices"][0]["message"]["content"]
    assert halt.startswith(f'<code>\nfinal_answer("{PREFIX}')
    history += [spoke("assistant", halt), spoke("user", "Error:\nThe answer failed its check.")]
    assert (await proxy.send(history, stop=["</code>"])).status == 403


async def test_a_spent_budget_wraps_up(proxy, upstream, agent):
    await proxy.restart("policies: {default: {watchers: {budget: {rounds: 3}}}}")
    upstream.script = sums_up(healthy(50))
    agent.offer(read={"path": TEXT})
    answer = await agent.run()
    assert answer.startswith(PREFIX) and "budget of 3" in answer and answer.endswith(SUMMARY)
    assert [seen.may_call for seen in upstream.seen] == [True, True, True, False]
    assert agent.heard[-1].output_tokens == 7
    await assert_resumes(agent, upstream)


async def test_a_wrap_up_carries_no_call_even_if_the_model_makes_one(proxy, upstream, agent):
    await proxy.restart("policies: {default: {halt: {form: wrap_up}}}")
    upstream.script = thoughtful(stuck, "Once more.")
    answer = await agent.run(14)
    assert answer.startswith(PREFIX) and answer.endswith("Once more.")
    await assert_resumes(agent, upstream)


@pytest.mark.parametrize("style", [*DIALECTS, "conversation"])
@pytest.mark.parametrize("failure", ["status", "garbage", "empty", "hang-up"])
async def test_a_wrap_up_that_fails_is_a_plain_halt(proxy, upstream, agent, failure):
    async def fail(request):
        if failure == "hang-up":
            request.transport.close()
        body = "<html>" if failure == "garbage" else "{}"
        return web.json_response(text=body, status=500 if failure == "status" else 200)

    await proxy.restart("policies: {default: {watchers: {budget: {rounds: 2}}}}")
    upstream.script = healthy(50)
    await agent.run(2)
    upstream.handler = fail
    answer = await agent.run()
    assert answer.startswith(PREFIX) and answer.endswith("to resume.")
    upstream.handler = None
    await assert_resumes(agent, upstream)


async def test_a_resent_request_is_wrapped_up_once(proxy, upstream):
    await proxy.restart("policies: {default: {halt: {form: wrap_up}}}")
    upstream.script = lambda seen: Move(SUMMARY)
    steps = len(await proxy.send_each(chat.loop(12))) - 1
    upstream.script = lambda seen: call("deploy")
    assert SUMMARY in json.dumps((await proxy.send(chat.loop(steps))).body)
    assert len(upstream.received) == steps + 1
