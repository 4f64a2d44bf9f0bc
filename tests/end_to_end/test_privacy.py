"""How much text the store keeps."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.scripts import PREFIX, Move, call

TASK, ARGUMENT, RESULT, TAIL = "planted-task", "planted-argument", "planted-result", "planted-tail"


def configured(transcripts, **settings):
    return json.dumps({"transcripts": transcripts, "policies": {"default": settings}})


def fails(asked):
    return f"Error: {RESULT} is broken\n{'More of the same. ' * 40}{TAIL}"


def insists(seen):
    return call("deploy", target=ARGUMENT) if seen.steps < 2 else Move(f"I was on {TASK}.")


async def stored(proxy):
    """The planted texts that are in the store's rows, or anywhere else in its files."""
    await proxy.stop()
    raw = b"".join(file.read_bytes() for file in proxy.store.parent.iterdir())
    # In the file, a long value can be split between two pages.
    with closing(sqlite3.connect(proxy.store)) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        rows = [database.execute(f"SELECT * FROM {name}").fetchall() for (name,) in tables]
    contents = raw + repr(rows).encode()
    return {text for text in (TASK, ARGUMENT, RESULT, TAIL) if text.encode() in contents}


@pytest.mark.parametrize(
    ("keep", "expected"),
    [
        ("none", set()),
        ("excerpts", {TASK, ARGUMENT, RESULT}),
        ("all", {TASK, ARGUMENT, RESULT, TAIL}),
    ],
)
async def test_the_setting_says_what_is_kept(proxy, upstream, new_agent, keep, expected):
    watchers = {"budget": {"rounds": 2}, "check_in": {"after": 1, "action": "notify"}}
    await proxy.restart(configured(keep, watchers=watchers))
    upstream.script = insists
    assert TASK in await new_agent(task=TASK, tools=fails).run()
    assert await stored(proxy) == expected


async def test_with_none_a_hold_and_a_halt_keep_no_text(proxy, upstream, operator, new_agent):
    await proxy.restart(configured("none", breakpoints={"on_error": True}))
    upstream.script = insists
    running = operator.start(new_agent(task=TASK, tools=fails))
    hold = await operator.hold()
    assert RESULT not in json.dumps(hold)
    await operator.decide(hold, "stop")
    assert (await running).startswith(PREFIX)
    assert await stored(proxy) == set()


async def test_a_run_read_back_without_its_text_gets_the_same_verdicts(proxy, upstream, new_agent):
    """A chain's earlier steps come from the store. An error with no words would count as new."""
    upstream.script = lambda seen: call("deploy", target=f"host-{seen.steps}")
    verdicts = {}
    for keep in ("all", "none"):
        agent = new_agent(style="chained", task=f"Keep {keep}.", tools=fails)
        while "halt" not in agent.actions and len(agent.actions) < 20:
            await proxy.restart(configured(keep))
            await agent.run(1)
        verdicts[keep] = agent.actions
    assert verdicts["none"] == verdicts["all"]
    assert "halt" in verdicts["none"]
