"""The agents that are at work when the proxy is upgraded, and the model that they talk to."""

import asyncio
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import sha256

from tests.support.agent import Agent
from tests.support.proxy import PATIENCE_S
from tests.support.scripts import (
    ERROR,
    PREFIX,
    Move,
    call,
    healthy,
    heeds_a_nudge,
    run_tool,
    stuck,
    thoughtful,
)

POLICIES = {
    "plain": {},
    "guarded": {"tools": {"deny": ["delete_*"]}},
    "checked": {"watchers": {"check_in": {"after": 3, "every": 50, "action": "ask"}}},
    "approved": {"tools": {"ask": ["publish"]}},
    "capped": {"watchers": {"budget": {"run": {"tokens": 500}, "action": "halt", "warn_at": 1}}},
    "daily": {"watchers": {"budget": {"day": {"usd": 0.5}, "action": "halt", "warn_at": 1}}},
}
"""Each has a key of its name. A reply of the scripted model takes 107 tokens, and $0.107."""


def key_of(name):
    return f"dummy-key-{name}"


CONFIG = {
    "policies": POLICIES,
    "keys": [
        {"name": name, "policy": name, "sha256": sha256(key_of(name).encode()).hexdigest()}
        for name in POLICIES
    ],
    "prices": {"scripted": {"input": 1000, "cached_input": 1000, "output": 1000}},
}


def writes_its_action(seen):
    return Move("I will deploy it.\n\n```bash\n./deploy production\n```")


def rereads(seen):
    return call("read", path="chapter-1")


def tries_to_delete(seen):
    return call("delete_branch", name="main") if seen.steps == 2 else healthy(7)(seen)


def publishes(seen):
    return call("publish", version="1.0") if seen.steps == 2 else healthy(4)(seen)


def with_noise(asked, step):
    return f"2026-03-01T10:0{step % 10}:07Z starting\n{ERROR}\nfinished in {step}.25s"


def with_a_counter(asked, step):
    return f"{ERROR}\n\n<usage>{190_000 - 1_371 * step} tokens left</usage>"


def observe(agent):
    agent.say(f"Observation: {ERROR}")


def remind(agent):
    agent.say("Choose the next action, and keep the task in mind.")


def trim(agent):
    """Keeps the task and the last three steps."""
    agent.messages = agent.messages[:1] + agent.messages[1:][-6:]


@dataclass(frozen=True)
class Plan:
    requests: int
    """How many the release answers. Request n holds n steps, counting from 0."""
    script: Callable = stuck
    style: str = "chat"
    stream: bool = False
    key: str = "plain"
    result: Callable = lambda asked, step: run_tool(asked)
    after_step: Callable = lambda agent: None
    fields: dict = field(default_factory=dict)
    held: bool = False
    """Its next request to the release is held, and it hangs up."""


SIGNED = thoughtful(stuck)
"""The upstream refuses its reasoning if any text before that has changed."""

LOOPS = {
    "chat": Plan(4, SIGNED),
    "responses": Plan(5, SIGNED, "responses", stream=True),
    "messages": Plan(6, SIGNED, "messages", stream=True),
    "unlisted key": Plan(4, key="unlisted"),
    "not yet nudged": Plan(3),
    "only begun": Plan(1),
    "about to be halted": Plan(8),
    "noisy": Plan(4, result=with_noise),
    "text": Plan(4, writes_its_action, after_step=observe),
    "named": Plan(4, fields={"extra_headers": {"x-loopwarden-run": "nightly-7"}}),
    "trimmed": Plan(6, after_step=trim),
    "trimmed messages": Plan(6, style="messages", after_step=trim),
    "trimmed and noisy": Plan(6, result=with_noise, after_step=trim),
    "chain": Plan(4, SIGNED, "chained"),
    "noisy chain": Plan(6, SIGNED, "chained", stream=True, result=with_noise),
    "conversation": Plan(4, SIGNED, "conversation"),
    "thread": Plan(4, SIGNED, "thread"),
}
"""One call fails again and again."""

REPEATS = {
    "rereading": Plan(6, rereads),
    "rereading, trimmed": Plan(6, rereads, after_step=trim),
    "rereading, chain": Plan(6, thoughtful(rereads), "chained"),
}
"""One call gets the same answer. With no error to go by, only the result's hash tells."""

FRAMED = {
    "counter": Plan(4, SIGNED, "messages", result=with_a_counter),
    "counter, trimmed": Plan(6, result=with_a_counter, after_step=trim),
    "counter, chain": Plan(4, SIGNED, "chained", result=with_a_counter),
    "reminder": Plan(4, SIGNED, after_step=remind),
    "reminder, messages": Plan(4, SIGNED, "messages", after_step=remind),
    "reminder, chain": Plan(4, SIGNED, "chained", after_step=remind),
}
"""Loops inside a client's own words. A person nudges each, since the release may not."""

VETOED = {
    f"veto, {style}": Plan(3, thoughtful(tries_to_delete), style, stream=True, key="guarded")
    for style in ("chat", "responses", "messages", "chained")
}

HALTED = {"halted": Plan(9, SIGNED), "halted chain": Plan(9, SIGNED, "chained")}

PLANS = {
    **LOOPS,
    **REPEATS,
    **FRAMED,
    **VETOED,
    **HALTED,
    "resent": Plan(4),
    "heeded": Plan(4, heeds_a_nudge()),
    "check-in": Plan(3, healthy(6), key="checked", held=True),
    "approval": Plan(2, publishes, key="approved", held=True),
    "capped": Plan(3, healthy(20), key="capped"),
    "daily": Plan(3, healthy(20), key="daily"),
    "commanded": Plan(2, healthy(5)),
    "stopped": Plan(2, healthy(5)),
    "adjusted": Plan(2, healthy(20)),
}


def model(seen):
    """Plays the script of the plan that the task names."""
    return PLANS[re.search(r"Ship it \((.*?)\)", seen.texts[0])[1]].script(seen)


class Worker:
    """An agent that follows a plan. `forwarded` is what the upstream got on its behalf."""

    def __init__(self, name, url, upstream):
        self.plan = plan = PLANS[name]
        self.forwarded = []
        self._upstream, self._url = upstream, url
        self.agent = Agent(
            url,
            task=f"Ship it ({name}).",
            style=plan.style,
            stream=plan.stream,
            key=key_of(plan.key),
            tools=lambda asked: plan.result(asked, len(self.agent.heard)),
            **plan.fields,
        )

    @property
    def run(self):
        return self.agent.runs[0]

    def move_to(self, url):
        client = self.agent.client
        client.base_url, self._url = str(client.base_url).replace(self._url, url), url

    async def work(self, requests=20):
        """The halt or the final answer, or None if it is still going after this many requests."""
        for _ in range(requests):
            before = len(self._upstream.received)
            try:
                text = await asyncio.wait_for(self.agent.run(1), PATIENCE_S)
            finally:
                self.forwarded += self._upstream.received[before:]
            if text and (text.startswith(PREFIX) or self.plan.script is not writes_its_action):
                return text
            self.plan.after_step(self.agent)
        return None

    async def leave_held(self, proxy):
        working = asyncio.create_task(self.work(1))
        await proxy.hold_of(self.plan.key)
        working.cancel()
        await asyncio.wait([working])


def history(received):
    """The items of a request's history, each exactly as it was spelt."""
    text, decoder = received.raw.decode(), json.JSONDecoder()
    at, items = re.search(r'"(messages|input)":\s*\[', text).end(), []
    while text[at] != "]":
        start = at + re.match(r"[\s,]*", text[at:]).end()
        _, at = decoder.raw_decode(text, start)
        items.append(text[start:at])
    return items
