"""With `halt.message`, a client's user is shown those words and nothing else of a halt."""

import json

import pytest
from aiohttp import web

from tests.support import chat
from tests.support.agent import FORBIDDEN
from tests.support.proxy import listed
from tests.support.scripts import ERROR, PREFIX, Move, answers, stuck, thoughtful
from tests.support.speakers import DIALECTS

SORRY = "Désolé, I cannot finish that {here}.\nPlease call <our desk>."
NEXT = "Then tell me your opening hours."
RETRY = "You did not use a tool in your previous response! Please retry."

HALTS = {
    "stall": {},
    "watcher": {"watchers": {"repeat": {"action": "halt"}}},
    "turn budget": {"watchers": {"budget": {"rounds": 2}}},
    "run budget": {"watchers": {"budget": {"run": {"rounds": 2}}}},
    "day budget": {"watchers": {"budget": {"day": {"rounds": 2}}}},
    "no price": {"watchers": {"budget": {"usd": 1, "unpriced": "halt"}}},
    "check-in": {"watchers": {"check_in": {"after": 2, "action": "halt"}}},
    "vetoes": {"tools": {"deny": ["deploy"]}},
    "unanswered hold": {"breakpoints": {"on_error": True}, "holds": {"timeout_s": 0.01}},
    "unanswered approval": {"tools": {"ask": ["deploy"]}, "holds": {"timeout_s": 0.01}},
}


def worded(form="auto", **settings):
    default = {"halt": {"form": form, "message": f"{SORRY}\n"}, **settings}
    return json.dumps({"policies": {"default": default}, "keys": [json.loads(listed())]})


def quotes_the_error(seen):
    """A wrap-up would show the customer this."""
    return stuck(seen) if seen.may_call else Move(ERROR)


def message_of(refusal):
    body = refusal.value.body
    return body.get("error", body)["message"]


@pytest.mark.profiles
@pytest.mark.parametrize("cause", HALTS)
async def test_every_kind_of_halt_says_only_the_message(proxy, upstream, agent, operator, cause):
    await proxy.restart(worded("text", **HALTS[cause]))
    upstream.script = thoughtful(quotes_the_error)
    assert await agent.run() == SORRY
    assert await operator.state(agent.runs[-1]) == "halted"
    for words in (RETRY, NEXT):
        agent.say(words)
        assert await agent.run() == SORRY
    assert len(set(agent.runs)) == 1
    assert upstream.refusals == []


@pytest.mark.parametrize("style", DIALECTS)
async def test_there_is_no_wrap_up_and_operators_see_the_reason(proxy, upstream, agent):
    await proxy.restart(worded("wrap_up"))
    upstream.script = thoughtful(quotes_the_error)
    agent.offer(deploy={}, read={})
    assert await agent.run() == SORRY
    run = (await proxy.api(f"runs/{agent.runs[-1]}")).body
    assert ERROR in run["findings"][-1]["reason"]


@pytest.mark.profiles
async def test_it_sticks_across_a_restart_until_a_person_speaks(proxy, upstream, agent):
    await proxy.restart(worded())
    upstream.script = thoughtful(stuck)
    assert await agent.run() == SORRY
    await proxy.restart()
    agent.say(RETRY)
    with pytest.raises(FORBIDDEN) as refusal:
        await agent.run()
    assert message_of(refusal) == SORRY
    upstream.script = thoughtful(answers)
    agent.say(NEXT)
    assert await agent.run() == "Done."
    assert len(set(agent.runs)) == 1
    assert not upstream.saw_an_id_of_ours
    assert upstream.refusals == []


@pytest.mark.profiles
async def test_an_operators_words_and_the_ceiling_stay_private(proxy, upstream, agent, operator):
    await proxy.restart(worded("text"))
    upstream.script = stuck
    await agent.run(2)
    await operator.command(agent.runs[-1], "stop", "This one looks like fraud.")
    assert await agent.run() == SORRY
    await proxy.restart(max_usd=1)
    agent.say(NEXT)
    assert await agent.run() == SORRY


@pytest.mark.profiles
async def test_a_finish_tool_is_given_the_message(proxy, upstream, agent):
    await proxy.restart(worded())
    upstream.script = stuck
    agent.offer(required=True, deploy={}, final_answer={"answer": {"type": "string"}})
    while "halt" not in agent.actions:
        await agent.run(1)
    assert agent.calls[-1].arguments == {"answer": SORRY}


@pytest.mark.profiles
@pytest.mark.parametrize("style", DIALECTS)
async def test_it_is_left_out_for_an_upstream_that_refuses_it(proxy, upstream, agent):
    async def refuse_halts(request):
        if "our desk" in await request.text():
            return web.json_response({"error": {"message": "Unsigned reply."}}, status=400)
        return await upstream.play(request)

    await proxy.restart(worded())
    upstream.script, upstream.handler = stuck, refuse_halts
    assert await agent.run() == SORRY
    upstream.script = answers
    agent.say(NEXT)
    assert await agent.run() == "Done."


@pytest.mark.parametrize("stop", [[], ["</code>"]], ids=["text", "code"])
async def test_it_is_known_as_ours_when_it_comes_back(proxy, stop):
    await proxy.restart(worded())
    reply = await proxy.send(chat.loop(12), stop=stop)
    halt = reply.body["choices"][0]["message"]
    assert PREFIX not in halt["content"]
    await proxy.send([*chat.loop(12), halt, chat.user(NEXT)], stop=stop)
    timeline = (await proxy.api(f"runs/{reply.run}")).body["timeline"]
    assert [row["ours"] for row in timeline[-2:]] == [True, False]
