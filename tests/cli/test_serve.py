import asyncio
import json
import socket

import pytest
from aiohttp import ClientSession

from loopwarden.demo.agent import client_for, work
from loopwarden.demo.model import scripted_model
from loopwarden.demo.scripts import SCRIPTS
from tests.cli.commands import PATIENCE_S, run, serving
from tests.support.scripts import LADDER

pytestmark = pytest.mark.commands


@pytest.fixture
async def upstream():
    async with scripted_model() as url:
        yield url


async def stuck_agent(server):
    async with client_for(server.base_url, "sk-planted") as client:
        return await work(client, SCRIPTS[-1].task, lambda *step: asyncio.sleep(0))


async def until_metrics_show(server, line):
    async with ClientSession() as session, asyncio.timeout(PATIENCE_S):
        while f"\n{line}" not in await (await session.get(f"{server.admin_url}/metrics")).text():
            await asyncio.sleep(0.05)


async def test_the_printed_url_supervises_and_sigterm_ends_cleanly(tmp_path, upstream):
    with serving(home=tmp_path, upstream=upstream, LOOPWARDEN_LOG_FORMAT="json") as server:
        assert (await stuck_agent(server)).startswith("[loopwarden]")
    assert server.process.returncode == 0
    assert f"ANTHROPIC_BASE_URL={server.base_url.removesuffix('/v1')}\n" in server.banner
    log = (tmp_path / "log").read_text()
    actions = [json.loads(line).get("action") for line in log.splitlines()]
    assert list(filter(None, actions)) == LADDER
    (ledger,) = tmp_path.rglob("ledger.db")
    assert ledger.stat().st_mode & 0o777 == 0o600
    assert b"sk-planted" not in ledger.read_bytes() + log.encode()


async def test_shadow_lets_a_stuck_agent_carry_on(tmp_path, upstream):
    with serving("--shadow", home=tmp_path, upstream=upstream) as server:
        assert "shadow mode" in server.banner
        assert (await stuck_agent(server)).startswith("The agent gave up")


async def test_a_good_edit_applies_and_a_bad_one_keeps_the_old_settings(tmp_path, upstream):
    config = tmp_path / "c.yaml"
    config.touch()
    with serving("--config", config, home=tmp_path, upstream=upstream) as server:
        config.write_text("policies: {default: {watchers: {budget: {rounds: 2}}}}")
        await until_metrics_show(server, 'loopwarden_config_reloads_total{result="ok"} 1')
        config.write_text("polices: {}")
        await until_metrics_show(server, "loopwarden_config_ok 0")
        assert "budget of 2 rounds" in await stuck_agent(server)
    assert "c.yaml:1: polices" in (tmp_path / "log").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--port {taken}", "Address already in use"),
        ("--config none.yaml", "none.yaml: cannot be read"),
        ("--upstream 127.0.0.1", "--upstream must be a URL"),
    ],
)
def test_what_stops_the_start_is_told_in_one_line(tmp_path, options, cause):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        taken = listener.getsockname()[1]
        line = f"serve --upstream http://127.0.0.1:{taken} --port 0 --admin-port 0 {options}"
        done = run(*line.format(taken=taken).split(), home=tmp_path)
    assert done.returncode == 1
    (message,) = done.stderr.splitlines()
    assert cause in message


def test_a_second_server_refuses_the_ledger_until_the_first_has_crashed(tmp_path):
    upstream, ledger, alias = "http://127.0.0.1:1/v1", tmp_path / "a.db", tmp_path / "alias.db"
    alias.symlink_to(ledger)
    with serving("--store", ledger, home=tmp_path, upstream=upstream) as first:
        options = ("--upstream", upstream, "--port", 0, "--admin-port", 0, "--store", alias)
        second = run("serve", *options, home=tmp_path)
        assert second.returncode == 1
        assert f"Another Loopwarden is serving from {alias}" in second.stderr
        assert "Traceback" not in second.stderr
        first.process.kill()
    with serving("--store", ledger, home=tmp_path, upstream=upstream) as third:
        assert "is watching" in third.banner
