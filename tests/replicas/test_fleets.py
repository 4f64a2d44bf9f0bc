"""In a fleet of look-alikes, each agent meets just what it would have met alone."""

import asyncio
import json
import os
import random
from collections import defaultdict
from contextvars import ContextVar
from dataclasses import dataclass

import pytest

from tests.support import chat, messages, responses
from tests.support.operator import policy
from tests.support.scripts import PREFIX, Move, call

SEEDS = int(os.environ.get("FLEET_SEEDS", "2"))
AGENTS = 12
POLICY = policy(
    tools={"ask": ["refund"], "deny": ["export"]},
    watchers={"budget": {"action": "halt", "run": {"tokens": 1_100}}},
)
KINDS = ("healthy", "long", "stuck", "refund", "export", "chat")
asking = ContextVar("asking")


@dataclass(frozen=True)
class Plan:
    """What an agent and its model will do. Clones have no `topic`, and so one history."""

    kind: str
    topic: str
    stream: bool
    hangs_up: bool
    """It leaves while it waits for approval, and sends its request again."""
    asks_again_at: int
    command: tuple[int, str] | None

    def move(self, seen):
        was_told = any(PREFIX in text for text in seen.texts)
        if self.kind == "chat":
            return Move(f"Hello{self.topic}, for the time number {seen.steps}.")
        if self.kind == "stuck":
            return call("deploy", target=self.topic)
        if self.kind in ("refund", "export") and not (seen.steps or was_told):
            return call(self.kind, of=self.topic)
        if seen.steps < (20 if self.kind == "long" else 4):
            return call("read", path=f"{self.kind}{self.topic}-{seen.steps}")
        return Move("Done.")


def plans(seed):
    dice = random.Random(seed)
    for number in range(AGENTS):
        is_clone = dice.random() < 0.4
        command = (dice.randint(1, 3), dice.choice(["stop", "nudge"]))
        yield Plan(
            kind=dice.choice(KINDS[:4] if is_clone else KINDS),
            topic="" if is_clone else f" {number}",
            stream=dice.random() < 0.5,
            hangs_up=not is_clone and dice.random() < 0.5,
            asks_again_at=-1 if is_clone else dice.randint(1, 6),
            command=None if is_clone or dice.random() < 0.6 else command,
        )


class World:
    def __init__(self, fleet, through, operator, upstream, style):
        self.fleet, self.through, self.operator, self.style = fleet, through, operator, style
        self.plans, self.saw, self.approved = {}, defaultdict(list), []
        self.must_wait = set()
        upstream.script = self._move

        async def handler(request):
            asking.set([request.headers["x-test-agent"], 0])
            return await upstream.play(request)

        upstream.handler = handler

    def _move(self, seen):
        name = asking.get()[0]
        asking.get()[1] = seen.steps
        self.saw[name].append(seen.texts)
        return self.plans[name].move(seen)

    async def approve(self):
        """Approves the refunds with an odd number or none, and refuses the others."""
        while True:
            for hold in await self.operator.holds():
                topic = json.loads(hold["shown"][0]["arguments"])["of"]
                if topic not in self.must_wait:
                    await self.operator.decide(hold, "continue" if int(topic or 1) % 2 else "nudge")
            await asyncio.sleep(0.03)

    async def live(self, name, plan, key):
        """Returns all that the agent heard, and all that its model saw."""
        self.plans[name] = plan
        agent = self.fleet.agent(
            self.through,
            task="Hi",
            style=self.style,
            stream=plan.stream,
            key=key,
            extra_headers={"x-test-agent": name},
        )
        if plan.hangs_up and plan.kind == "refund":
            await self._hang_up_once(agent, plan)
        for step in range(14):
            if step == plan.asks_again_at:
                before = list(agent.messages)
                await agent.speaker.ask()
                agent.messages = before
            if plan.command and step == plan.command[0] and plan.kind != "chat":
                await self.operator.command(agent.runs[-1], plan.command[1])
            answer = await agent.run(1)
            if plan.kind == "chat" and step < 3:
                agent.say(f"And question number {step}?")
            elif answer is not None:
                break
        if plan.topic:
            assert len(set(agent.runs)) == 1, plan
        return [(one.text, list(one.calls.values())) for one in agent.heard], self.saw[name]

    async def _hang_up_once(self, agent, plan):
        self.must_wait.add(plan.topic)
        first_try = asyncio.ensure_future(agent.run(1))
        while not (holds := [one for one in await self.operator.holds() if _is_for(one, plan)]):
            await asyncio.sleep(0.03)
        first_try.cancel()
        await asyncio.wait([first_try])
        agent.speaker.fields["extra_headers"] |= {"x-stainless-retry-count": "1"}
        second_try = asyncio.ensure_future(agent.run(1))
        self.must_wait.discard(plan.topic)
        await second_try
        del agent.speaker.fields["extra_headers"]["x-stainless-retry-count"]
        assert agent.runs[-1] == holds[0]["run"]


def _is_for(hold, plan):
    return json.loads(hold["shown"][0]["arguments"])["of"] == plan.topic


@pytest.mark.parametrize("store", ["sqlite", "redis"])
@pytest.mark.parametrize("seed", range(SEEDS))
async def test_each_agent_of_a_fleet_fares_as_it_would_alone(
    fleet, upstream, monkeypatch, store, seed
):
    style = ("chat", "messages", "responses")[(seed + (store == "redis")) % 3]
    for wire in (chat, messages, responses):  # The model's ids are the same for everyone.
        monkeypatch.setattr(wire, "new_id", lambda prefix: f"{prefix}_{asking.get()[1]}")
    if store == "redis":
        replicas, through = await fleet.start(POLICY), None
    else:
        replicas = await fleet.start(POLICY)
        through = await fleet.proxy("alone", POLICY)
        replicas = [through]
    world = World(fleet, through, fleet.operator(replicas[0]), upstream, style)
    world.plans["greeter"] = Plan("chat", "", False, False, -1, None)
    fleets = list(plans(seed))
    keys = ["dummy-key-of-the-fleet", *(f"dummy-key-of-agent-{n}" for n in range(AGENTS))]
    for key in keys:
        for replica in replicas:
            await replica.send(
                [chat.user("Accept me.")], key=key, headers={"x-test-agent": "greeter"}
            )
    world.operator.spawn(world.approve())

    alone = await asyncio.gather(
        *(world.live(f"a{n}", p, keys[n + 1]) for n, p in enumerate(fleets))
    )
    together = await asyncio.gather(
        *(world.live(f"t{n}", p, keys[0]) for n, p in enumerate(fleets))
    )

    for plan, expected, got in zip(fleets, alone, together, strict=True):
        assert got == expected, plan


async def test_more_clones_than_one_look_up_returns_each_keep_a_run(fleet, upstream, monkeypatch):
    monkeypatch.setattr(chat, "new_id", lambda prefix: "call_0")
    upstream.script = lambda seen: call("read", path=f"chapter-{seen.steps}")
    replicas = await fleet.start(policy())
    history, runs = [chat.user("Solve it.")], []
    for step in range(3):
        senders = [replicas[step % 2]] * 40 + [replicas[1 - step % 2]] * 10
        replies = await asyncio.gather(*(one.send(history) for one in senders))
        runs.append({reply.run for reply in replies})
        result = {"role": "tool", "tool_call_id": "call_0", "content": f"Notes on {step}."}
        history += [replies[0].body["choices"][0]["message"], result]
    assert [len(one) for one in runs] == [50] * 3
    assert runs[0] == runs[1] == runs[2]
