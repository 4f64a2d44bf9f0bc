"""`replay --store` tries a policy on the runs that a real proxy has recorded."""

import asyncio
import sqlite3

import pytest

from loopwarden.replay import stored
from tests.support import chat
from tests.support.operator import policy
from tests.support.proxy import listed
from tests.support.redis import redis_server
from tests.support.replaying import ESCALATION, REMEDIES, actions, from_store, replay
from tests.support.scripts import Move, call, stuck


@pytest.fixture(params=["sqlite", pytest.param("redis", marks=pytest.mark.replicas)])
async def ledger(request, idle_proxy, tmp_path):
    """A proxy that has not started, and a function that returns all that its store holds."""
    if request.param == "sqlite":
        yield idle_proxy, lambda: idle_proxy.store.read_bytes()
        return
    with redis_server(tmp_path) as server:
        idle_proxy.store = server.url
        yield idle_proxy, lambda: {key: server.client.dump(key) for key in server.client.keys()}  # noqa: SIM118
        await idle_proxy.stop()


def looping(command, steps=12):
    moves = (chat.step(f"call_{n}", "shell", command=command) for n in range(steps))
    return [chat.user(f"Run {command[:20]}."), *(one for move in moves for one in move)]


def settings(folder, text):
    (folder / "new.yaml").write_text(text)
    return "--config", folder / "new.yaml"


@pytest.mark.parametrize("shadow", [False, True])
async def test_only_another_policy_changes_anything(ledger, tmp_path, shadow, monkeypatch):
    monkeypatch.setattr(stored, "_BATCH", 2)
    proxy, contents = ledger
    await proxy.start(shadow=shadow)
    for command, steps in (("kubectl get pods", 12), ("make deploy", 12), ("ls", 1)):
        await proxy.send_each(looping(command, steps))
    await proxy.stop()
    before = contents()

    same = await from_store(proxy.store, "--since", "1d")
    assert [actions(run, "recorded") for run in same] == [[], ESCALATION, ESCALATION]
    assert [run["added"] + run["removed"] for run in same] == [[]] * 3

    rule = "{tool: shell, argument: command, matches: ^kubectl}"
    options = settings(tmp_path, f"policies: {{default: {{tools: {{exempt: [{rule}]}}}}}}")
    changed = await from_store(proxy.store, *options)
    assert [actions(run, "removed") for run in changed] == [[], [], ESCALATION]
    printed = (await asyncio.to_thread(replay, "--store", proxy.store, *options)).stdout
    assert "\n- step 8    halt     repeat: " in printed
    assert "1 of 3 runs would change.\n  no longer halted: 1 run\n" in printed
    assert contents() == before


@pytest.mark.parametrize("shadow", [False, True])
async def test_remedies_are_found_again_and_missed(proxy, upstream, agent, shadow):
    await proxy.restart(policy(escalation=REMEDIES), shadow=shadow)
    upstream.script = lambda seen: stuck(seen) if seen.steps < 14 else Move("I give up.")
    await agent.run()
    await proxy.stop()
    (same,) = await from_store(proxy.store, "--config", proxy.config)
    assert {"withhold", "hand_off"} < {action for _, action in actions(same, "recorded")}
    assert same["added"] + same["removed"] == []
    (plain,) = await from_store(proxy.store)
    assert (8, "hand_off") in actions(plain, "removed")
    assert actions(plain, "added") == [(8, "halt")]


async def test_each_run_is_tried_under_its_keys_policy_while_the_proxy_serves(proxy, tmp_path):
    await proxy.restart(f"keys: [{listed()}]\ntranscripts: none")
    await proxy.send_each(looping("make", 2))
    await proxy.send_each(looping("make", 2), key="dummy-key-of-another")
    await proxy.service.ledger.flush()
    policies = "policies: {locked: {tools: {deny: [shell]}}}"
    options = settings(tmp_path, f"{policies}\nkeys: [{listed(policy='locked')}]")
    found = {run["key"]: actions(run, "added") for run in await from_store(proxy.store, *options)}
    assert found == {"ci": [(0, "veto"), (1, "veto")], "unknown": []}


async def test_what_cannot_be_tried_is_named_and_is_no_change(proxy, upstream, agent):
    budget = "{tokens: 250, action: halt}"
    config = f"policies: {{default: {{tools: {{deny: [rm]}}, watchers: {{budget: {budget}}}}}}}"
    await proxy.restart(config)
    moves = iter([call("rm"), *[call("ls")] * 5])
    upstream.script = lambda seen: next(moves)
    await agent.run()
    assert agent.actions[-1] == "halt"
    await proxy.stop()
    done = await asyncio.to_thread(replay, "--store", proxy.store, "--config", proxy.config)
    assert "0 of 1 run would change." in done.stdout
    assert "too little to try budgets of tokens" in done.stderr


async def test_a_period_with_no_runs_is_not_reported_as_unchanged(proxy):
    await proxy.send(chat.loop(0))
    await proxy.stop()
    done = await asyncio.to_thread(replay, "--store", proxy.store, "--since", "0s")
    assert (done.exit_code, done.stdout) == (1, "")
    assert "no run from that period" in done.stderr


def test_a_file_that_is_no_ledger_is_left_as_it_is(tmp_path):
    with sqlite3.connect(tmp_path / "other.db") as other:
        other.execute("CREATE TABLE notes (text)")
    other.close()
    (tmp_path / "empty.db").touch()
    (tmp_path / "text.db").write_text("Words. " * 50)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    causes = {"other": "another program", "empty": "no ledger", "text": "not a", "gone": "no such"}
    for name, cause in causes.items():
        done = replay("--store", tmp_path / f"{name}.db")
        assert (done.exit_code, cause in done.stderr) == (1, True), done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "give either"),
        (("log.jsonl", "--store", "ledger.db"), "give either"),
        (("log.jsonl", "--since", "1d"), "needs --store"),
        (("--store", "ledger.db", "--since", "lately"), "such as 12h"),
    ],
)
def test_options_that_do_not_fit_are_refused(arguments, cause):
    done = replay(*arguments)
    assert done.exit_code != 0
    assert cause in done.stderr


async def test_a_run_is_tried_under_the_policy_that_its_label_would_choose(proxy, tmp_path):
    await proxy.restart(f"keys: [{listed()}]")
    for team in "ab":
        await proxy.send_each(looping(team), headers={"x-loopwarden-labels": f"team={team}"})
    await proxy.stop()
    key = listed(policy_by_label={"team=a": "patient"})
    tried = await from_store(proxy.store, *settings(tmp_path, f"keys: [{key}]"))
    assert [bool(run["removed"]) for run in tried] == [False, True]
