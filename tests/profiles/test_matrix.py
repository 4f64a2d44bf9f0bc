"""Every kind of edit against every profile of its dialect. One proxy serves all the cases."""

import json
from collections import Counter
from contextlib import asynccontextmanager

import pytest
import pytest_asyncio

from tests.support.agent import Agent
from tests.support.operator import Operator
from tests.support.profiles.table import PROFILES
from tests.support.proxy import Proxy, http_session, listed
from tests.support.scripts import PREFIX, Call, Move
from tests.support.upstream import serving

pytestmark = pytest.mark.asyncio(loop_scope="module")

WORDS = "Try the staging server."
SUMMARY = "The chapters are half read."
SORRY = "Sorry, I could not finish that."
REFUSAL = "That path is closed."
DENY = {"deny": [{"matches": "secrets", "message": REFUSAL}]}
NEED_THE_NET = {("qwen", "responses"), ("mistral", "responses"), ("mistral", "messages")}
"""A request does not show that its model refuses the dialect's usual place for a nudge."""


def reading(*paths):
    return Move("I will look. ", tuple(Call("read", {"path": path}) for path in paths))


def reads(seen):
    if not seen.may_call:
        return Move(SUMMARY)
    return reading(f"chapter-{seen.steps}")


class Case:
    def __init__(self, upstream, operator, agent):
        self.upstream, self.operator, self.agent = upstream, operator, agent
        self.rescues = 0
        """How many of the agent's requests the upstream refused at first."""

    async def step(self, count=1):
        for _ in range(count):
            before = len(self.upstream.refusals)
            answer = await self.agent.run(1)
            self.rescues += len(self.upstream.refusals) > before
        return answer

    def times_seen(self, words):
        return sum(text.count(words) for text in self.upstream.seen[-1].texts)

    async def goes_on(self, words, times=1):
        """Three more steps, in each of which the model still sees the edit."""
        for _ in range(3):
            assert await self.step() is None
            assert self.times_seen(words) == times


async def nudge(case):
    for _ in range(2):
        await case.step(2)
        await case.operator.command(case.agent.runs[-1], "nudge", WORDS)
    await case.step()
    await case.goes_on(WORDS, times=2)


async def veto(case):
    """At the opening, and then twice in a row."""
    case.upstream.script = lambda s: reading("secrets") if s.steps in (0, 3, 4) else reads(s)
    await case.step(3)
    await case.goes_on(REFUSAL, times=3)
    assert "secrets" not in json.dumps(case.agent.messages)


async def edited_result(case):
    await case.step(2)
    await case.operator.command(case.agent.runs[-1], "pause")
    stepping = case.operator.spawn(case.step())
    hold = await case.operator.hold()
    assert (await case.operator.edit(hold, 0, WORDS)).status == 200
    await case.operator.decide(hold, "continue")
    await stepping
    await case.goes_on(WORDS)


async def mend(case):
    """The client loses one of two results, and sends the other twice."""
    case.upstream.script = lambda seen: reading("a", "b") if seen.steps == 1 else reads(seen)
    await case.step(2)
    messages = case.agent.messages
    results = messages[-1]["content"] if case.agent.dialect == "messages" else messages
    results[-1] = results[-2]
    await case.step()
    await case.goes_on("may or may not have run")


async def wrap_up(case):
    case.agent.offer(read={})
    halt = await case.step(6)
    assert halt.startswith(PREFIX) and SUMMARY in halt
    case.agent.say(WORDS)
    await case.goes_on(WORDS)


async def resuming(case):
    await case.step(2)
    await case.operator.command(case.agent.runs[-1], "stop")
    assert (await case.step()).startswith(PREFIX)
    case.agent.say(WORDS)
    await case.goes_on(WORDS)


async def resuming_after_vetoes(case):
    """In a stream, this halt follows what the client was shown of the vetoed replies."""
    await case.step()
    case.upstream.script = lambda seen: reading(f"secrets-{seen.steps}")
    assert PREFIX in await case.step()
    case.upstream.script = reads
    case.agent.say(WORDS)
    await case.goes_on(WORDS)


async def resuming_after_a_worded_halt(case):
    """It has no prefix to be known by, and in a stream it follows the vetoed replies' text."""
    await case.step()
    case.upstream.script = lambda seen: reading(f"secrets-{seen.steps}")
    assert (await case.step()).endswith(SORRY)
    case.upstream.script = reads
    case.agent.say(WORDS)
    await case.step(2)
    await case.operator.command(case.agent.runs[-1], "stop")
    assert await case.step() == SORRY
    case.agent.say(SUMMARY)
    await case.goes_on(WORDS)


POLICIES = {
    nudge: {},
    veto: {"tools": DENY},
    edited_result: {},
    mend: {"repairs": {"missing_results": True, "orphan_results": True}},
    wrap_up: {"watchers": {"budget": {"rounds": 5}}},
    resuming: {},
    resuming_after_vetoes: {"tools": DENY},
    resuming_after_a_worded_halt: {"tools": DENY, "halt": {"message": SORRY}},
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared(tmp_path_factory):
    """Gives each case its own agent, and checks how often the net was needed."""
    policies = {edit.__name__: policy for edit, policy in POLICIES.items()}
    keys = [json.loads(listed(name, f"dummy-{name}", policy=name)) for name in policies]
    rescues = Counter()

    @asynccontextmanager
    async def case_of(edit, model, dialect, stream):
        upstream.script, upstream.refusals = reads, []
        style, key = PROFILES[model].speaker(dialect), f"dummy-{edit.__name__}"
        task = f"Read on, as {model} in {dialect}, with stream={stream}."
        agent = Agent(proxy.url, task=task, style=style, stream=stream, key=key, model=model)
        case = Case(upstream, Operator(proxy), agent)
        try:
            yield case
        finally:
            await case.operator.close()
            await agent.client.close()
        rescues[model] += case.rescues
        assert (model, dialect) in NEED_THE_NET or upstream.refusals == []
        assert not case.rescues or rescues[model] == 1, upstream.refusals

    async with serving() as upstream, http_session() as http:
        upstream.profiles = PROFILES
        proxy = Proxy(tmp_path_factory.mktemp("matrix"), upstream.url, http)
        await proxy.start(json.dumps({"policies": policies, "keys": keys}))
        yield case_of
        await proxy.stop()


@pytest.mark.parametrize(
    ("model", "dialect"),
    [(model, dialect) for model, profile in PROFILES.items() for dialect in profile.dialects],
)
@pytest.mark.parametrize("edit", POLICIES)
async def test_a_run_goes_on_after_an_edit(shared, edit, model, dialect, stream):
    async with shared(edit, model, dialect, stream) as case:
        await edit(case)
