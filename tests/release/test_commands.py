"""The released commands, flags and variables."""

import json
import sys
from math import inf

from tests.release.comparing import breaches, missing, shape
from tests.release.versions import TODAY
from tests.support import chat


def test_every_command_flag_and_variable_is_still_taken(release, tmp_path):
    old, new = (one.ask("describe_commands", home=tmp_path) for one in (release, TODAY))
    assert "loopwarden runs list --admin-url reads LOOPWARDEN_ADMIN_URL" in old["offers"]
    assert "loopwarden runs list --state takes held" in old["offers"]
    assert "loopwarden holds decide argument 2 takes approve" in old["offers"]
    assert breaches(old, new) == []
    for name, (low, high) in old["ranges"].items():
        lowest, highest = new["ranges"].get(name, (inf, -inf))
        assert lowest <= low and high <= highest, name


def test_replay_prints_the_same_fields(release, tmp_path):
    (tmp_path / "runs.jsonl").write_text(json.dumps({"id": "r1", "messages": chat.loop(9)}))
    old, new = (
        one.run("replay", "runs.jsonl", "--json", home=tmp_path) for one in (release, TODAY)
    )
    assert (old.returncode, new.returncode) == (0, 0), new.stderr
    old, new = (shape(json.loads(one.stdout), "run") for one in (old, new))
    assert "run.interventions[].reason" in old
    assert missing(old, new) == []


def test_a_key_that_the_release_added_is_listed_and_removed(release, tmp_path):
    config = {"home": tmp_path, "LOOPWARDEN_CONFIG": "loopwarden.yaml"}
    assert release.run("keys", "add", "nightly", "--policy", "strict", **config).returncode == 0
    assert {"nightly", "strict"} <= set(TODAY.run("keys", "list", **config).stdout.split())
    assert TODAY.run("keys", "remove", "nightly", **config).returncode == 0
    assert "nightly" not in (tmp_path / "loopwarden.yaml").read_text()


async def test_run_gives_its_command_the_same_variables_and_status(release, upstream, tmp_path):
    child = (sys.executable, "-c", "import os; print(*os.environ); exit(7)")
    arguments = ("run", "--upstream", upstream.url, "--", *child)
    old, new = (one.run(*arguments, home=tmp_path) for one in (release, TODAY))
    assert (old.returncode, new.returncode) == (7, 7)
    assert "ANTHROPIC_BASE_URL" in old.stdout
    assert missing(old.stdout.split(), new.stdout.split()) == []
