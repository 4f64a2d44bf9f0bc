"""`replay` says what the release said, and reads the release's ledger as it is."""

import json

from tests.release.versions import TODAY
from tests.support import chat
from tests.support.agent import Agent
from tests.support.operator import policy
from tests.support.replaying import ESCALATION, actions, from_store
from tests.support.scripts import stuck


def write_runs(folder):
    lines = [json.dumps({"messages": chat.loop(steps)}) for steps in (12, 1, 4)]
    (folder / "runs.jsonl").write_text("\n".join([*lines, "{"]))
    return str(folder / "runs.jsonl")


def test_a_program_gets_the_same_reports(release, tmp_path):
    path = write_runs(tmp_path)
    old, new = (one.ask("judge_runs", path, home=tmp_path) for one in (release, TODAY))
    assert (old["runs"], old["saved"]) == (3, 4)
    assert new["found"][0][3].pop(2) == [6, "withhold", False]
    assert new["found"][0][3].pop(2) == [7, "withhold", False]
    assert new == old


def test_the_command_prints_the_same_lines(release, tmp_path):
    path = write_runs(tmp_path)
    (tmp_path / "today.yaml").write_text(policy(escalation={"remedies": []}))
    old = release.run("replay", path, home=tmp_path)
    new = TODAY.run("replay", path, "--config", "today.yaml", home=tmp_path)
    assert "2 of 3 runs touched" in old.stdout
    assert (new.returncode, new.stdout, new.stderr) == (old.returncode, old.stdout, old.stderr)


async def test_the_releases_ledger_is_replayed_and_left_as_it_is(release, upstream, tmp_path):
    store, upstream.script = tmp_path / "ledger.db", stuck
    async with release.serving("--store", store, home=tmp_path, upstream=upstream.url) as old:
        agent = Agent(old.url)
        async with agent.client:
            await agent.run()
    written = store.read_bytes()
    (run,) = await from_store(store)
    assert actions(run, "added") == [(6, "withhold"), (7, "withhold")]
    assert sorted(actions(run, "recorded") + actions(run, "added")) == ESCALATION
    assert run["removed"] == []
    assert store.read_bytes() == written
