"""`replay` and the live proxy give the same verdicts, whatever the proxy has in its caches."""

import asyncio
import json
import random

import pytest

from tests.support.operator import policy
from tests.support.scripts import Call, Move
from tests.support.transcripts import batch, did, said, transcript, verdicts

NATIVE = [
    lambda n: did("moor", "Error: the line has parted"),
    lambda n: did("moor", "Error: token expired", berth=n),
    lambda n: did("gauge", f"2.4 m at 10:00:{n:02}"),
    lambda n: did("farm", "status: running"),
    lambda n: did("log", f"Entry {n} is stored.", entry=f"a thorough note on sounding {n}"),
    lambda n: did("take", "(9 lines omitted)"),
    lambda n: batch(*[("weigh", {}, "4 kg")] * 3),
]
WRITTEN = [
    lambda n: said("```sh\nlpq\n```", "Observation: idle"),
    lambda n: said("```sh\nlpr a\n```", "Error: no paper"),
    lambda n: said("```sh\nlpstat\n```", "three printers"),
    lambda n: said(f"```sh\ncat page{n}\n```", f"Observation: page {n}"),
]
PROMPTED = [
    lambda n: said("", "Keep going."),
    lambda n: said("I am blocked.", "[auto] Continue."),
    lambda n: said("Noted.", "Conversation summary: little has happened."),
    lambda n: said("Is that all?", f"No, see to item {n}."),
]


def random_run(seed):
    dice = random.Random(seed)
    moves = (WRITTEN if seed % 3 == 0 else NATIVE) + PROMPTED
    stretches = [dice.sample(moves, dice.randint(1, 2)) * dice.randint(1, 4) for _ in range(5)]
    chosen = [move for stretch in stretches for move in stretch] + [moves[0]] * 10
    return transcript(*(move(n) for n, move in enumerate(chosen)), task=f"Task {seed}.")


@pytest.mark.parametrize("restarts", [0, 0.25], ids=["warm", "cold"])
@pytest.mark.parametrize("seed", range(12))
async def test_replay_and_the_proxy_agree(proxy, seed, restarts):
    messages, dice = random_run(seed), random.Random(seed)
    replayed = {one.step: one.finding.action.value for one in verdicts(messages)}
    halt = min(step for step, action in replayed.items() if action == "halt")
    ends = [at for at, one in enumerate(messages) if one["role"] == "assistant"] + [len(messages)]
    live = []
    for end in ends[: halt + 1]:
        if dice.random() < restarts:
            await proxy.restart()
        live.append((await proxy.send(messages[:end])).action or "forward")
    assert live == [replayed.get(step, "forward") for step in range(halt + 1)]


@pytest.mark.parametrize("seed", range(12))
async def test_a_proxy_that_first_sees_a_run_at_its_halt_agrees(proxy, seed):
    messages = random_run(seed)
    halt = next(one.step for one in verdicts(messages) if one.finding.action == "halt")
    ends = [at for at, one in enumerate(messages) if one["role"] == "assistant"] + [len(messages)]
    assert (await proxy.send(messages[: ends[halt]])).action == "halt"


def random_policy(seed):
    dice = random.Random(seed)
    tools = ["moor", "gauge", "farm", "log", "take", "weigh"]
    check_in = {"after": dice.randint(2, 6), "every": dice.randint(2, 5)}
    budget = {"rounds": dice.randint(3, 12), "run": {"tool_calls": dice.randint(8, 40)}}
    choices = {
        "tools": {"deny": dice.sample(tools, dice.randint(0, 1)), "ask": dice.sample(tools, 2)},
        "breakpoints": {"after": dice.sample(tools, 1), "on_error": dice.random() < 0.2},
        "escalation": {"last_resort": dice.choice(["halt", "ask", "notify"])},
    }
    watchers = {
        "check_in": {**check_in, "action": dice.choice(["ask", "nudge", "notify"])},
        "budget": {**budget, "action": dice.choice(["ask", "nudge", "halt"])},
    }
    settings = {name: value for name, value in choices.items() if dice.random() < 0.7}
    return settings | {"watchers": {n: one for n, one in watchers.items() if dice.random() < 0.7}}


def as_move(message):
    functions = [one["function"] for one in message.get("tool_calls") or ()]
    calls = tuple(Call(one["name"], json.loads(one["arguments"])) for one in functions)
    return Move(message["content"] or "", calls)


@pytest.mark.parametrize("seed", range(16))
async def test_they_agree_under_generated_policies(proxy, upstream, operator, seed):
    messages, settings = random_run(3 * seed + 1), random_policy(seed)
    replayed = {
        one.step: (one.finding.action.value, one.finding.watcher)
        for one in verdicts(messages, **settings)
    }
    await proxy.restart(policy(**settings))
    await proxy.send([{"role": "user", "content": "So that the key has been accepted."}])

    async def approve_everything():
        while True:
            for hold in (await proxy.api("holds")).body["holds"]:
                await operator.decide(hold, "continue")
            await asyncio.sleep(0.02)

    operator.spawn(approve_everything())
    ends = [at for at, one in enumerate(messages) if one["role"] == "assistant"][:16]
    for step, end in enumerate(ends):
        moves = iter([as_move(messages[end])])  # After a veto, the model gives way.
        upstream.script = lambda seen, moves=moves: next(moves, Move("As you wish."))
        reply = await proxy.send(messages[:end])
        live = (reply.action, reply.headers.get("x-loopwarden-watcher"))
        expected = replayed.get(step, ("forward", None))
        # The header names the last thing done, and a withheld call is refused after any hold.
        assert live == expected or (expected[0], live[0]) == ("ask", "withhold"), f"at step {step}"
        if reply.action == "halt":
            break
