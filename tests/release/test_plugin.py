"""`loopwarden.plugin`, and plug-ins that were written against the release."""

import json
import shutil
import tomllib

import pytest

from tests.release.comparing import breaches
from tests.release.versions import PROGRAMS, TODAY
from tests.support.agent import Agent
from tests.support.scripts import Move, call

POLICY = {
    "watchers": {"overuse": {"tool": "deploy", "calls": 2}, "steps": True},
    "hooks": {"row_limit": {"rows": 10}, "calls": True},
}
WITNESS = {
    "loopwarden.watchers": {"steps": "witness:Steps"},
    "loopwarden.hooks": {"calls": "witness:Calls"},
}
MOVES = [call("query", limit=500), call("query"), call("deploy"), call("deploy"), Move("Done.")]


def install(site, module, entry_points):
    shutil.copy(module, site)
    (about := site / f"{module.stem}-1.dist-info").mkdir()
    (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module.stem}\nVersion: 1\n")
    with (about / "entry_points.txt").open("w") as file:
        for group, entries in entry_points.items():
            print(f"[{group}]", *map(" = ".join, entries.items()), sep="\n", file=file)


@pytest.fixture
def site(release, tmp_path):
    """The release's example, and a witness."""
    (site := tmp_path / "site").mkdir()
    example = release.root / "examples/plugin"
    project = tomllib.loads((example / "pyproject.toml").read_text())["project"]
    install(site, example / "house_rules.py", project["entry-points"])
    install(site, PROGRAMS / "witness.py", WITNESS)
    return site


def test_every_name_and_signature_is_still_there(release, tmp_path):
    old, new = (one.ask("describe_plugin", home=tmp_path) for one in (release, TODAY))
    assert "Watcher.see() takes step at 1" in old["offers"]
    assert breaches(old, new) == []


async def test_released_plugins_work_and_see_what_they_saw(release, site, upstream, tmp_path):
    config = tmp_path / "loopwarden.yaml"
    config.write_text(json.dumps({"policies": {"default": POLICY}}))
    upstream.script = lambda seen: MOVES[seen.steps]
    witnessed = []
    for version, home in ((release, tmp_path / "old"), (TODAY, tmp_path / "new")):
        where = {"home": home, "upstream": upstream.url, "PYTHONPATH": site}
        async with version.serving("--config", config, **where) as proxy:
            agent = Agent(proxy.url)
            async with agent.client:
                assert await agent.run() == "Done."
        assert [one.arguments for one in agent.calls] == [{"limit": 10}, {}, {}]
        told = "".join(upstream.seen[-1].texts)
        assert "Give a `limit` of at least 1." in told
        assert "`deploy` has been called 2 times" in told
        lines = (home / "witnessed.jsonl").read_text().splitlines()
        witnessed.append(set(lines))
    old, new = witnessed
    assert len(old) == 6, "three steps, and three different calls"
    assert new == old
