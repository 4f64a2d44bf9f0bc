"""The product works with the lowest versions that it declares. `make test-lowest` installs them."""

import json
import tomllib
from importlib.metadata import distributions
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from packaging.version import Version
from yarl import URL

from tests.cli.commands import run, serving
from tests.support import chat
from tests.support.agent import Agent
from tests.support.collector import collecting
from tests.support.proxy import ADMIN_TOKEN, Proxy, eventually, http_session, listed
from tests.support.redis import redis_server
from tests.support.scripts import PREFIX, stuck
from tests.support.speakers import DIALECTS
from tests.support.upstream import serving as serving_model

ROOT = Path(__file__).parents[2]
LOWEST = ROOT / "build" / "lowest"
PROGRAM = [LOWEST / "bin" / "loopwarden"]

CONFIG = """
upstreams:
  judge: {base_url: "$JUDGE"}
policies:
  default:
    tools:
      deny: [{tool: "*", argument: command, matches: '\\bsudo\\b'}]
    watchers:
      budget: {day: {usd: 5}}
      reviewer: {upstream: judge, model: small, every: 2}
keys:
  - $KEY
""".replace("$KEY", listed())


def test_each_dependency_is_at_its_floor():
    """A floor that has to be exceeded, to suit another dependency, is false."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    declared = [*project["dependencies"], *extras["redis"], *extras["otel"]]
    path = [str(folder) for folder in LOWEST.glob("lib/*/site-packages")]
    for one in map(Requirement, declared):
        if one.marker is None or one.marker.evaluate():
            (floor,), (installed,) = one.specifier, distributions(name=one.name, path=path)
            assert Version(installed.version) == Version(floor.version), one.name


def test_the_commands_work(tmp_path):
    (tmp_path / "c.yaml").write_text(CONFIG.replace("$JUDGE", "http://127.0.0.1:1/v1"))
    (tmp_path / "run.json").write_text(json.dumps({"messages": chat.loop(9)}))
    for command, expected in {
        "--help": "serve",
        "serve --help": "--upstream",
        "keys add desk --config c.yaml": "desk",
        "check --config c.yaml": "valid",
        "replay run.json --json": "nudge",
        "demo": "Recovered: 2. Halted: 1.",
    }.items():
        done = run(*command.split(), home=tmp_path, program=PROGRAM)
        assert done.returncode == 0, done.stderr
        assert expected in done.stdout + done.stderr


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    if request.param == "sqlite":
        yield tmp_path / "ledger.db"
    else:
        with redis_server(tmp_path) as server:
            yield server.url


async def test_serve_halts_loops_and_reports_them(tmp_path, upstream, store):
    upstream.script = stuck
    where = {"home": tmp_path, "program": PROGRAM, "LOOPWARDEN_ADMIN_TOKEN": ADMIN_TOKEN}
    async with serving_model() as judge, collecting() as collector, http_session() as http:
        where |= {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "10"}
        (tmp_path / "c.yaml").write_text(CONFIG.replace("$JUDGE", judge.url))
        with serving("--config", "c.yaml", "--store", store, upstream=upstream.url, **where) as up:
            proxy = Proxy(tmp_path, upstream.url, http)
            proxy.service = SimpleNamespace(admin_url=URL(up.admin_url))
            for style in DIALECTS:
                for stream in (False, True):
                    options = {"style": style, "stream": stream, "task": f"Ship {style} {stream}."}
                    agent = Agent(up.base_url.removesuffix("/v1"), model="gpt-4o", **options)
                    async with agent.client:
                        assert PREFIX in await agent.run()
                    shown = (await proxy.api(f"runs/{agent.runs[0]}")).body
                    assert (shown["state"], shown["spend"]["usd"] > 0) == ("halted", True)
            await eventually(lambda: proxy.metric("unpriced_requests_total"))  # The reviewer's.
            assert await proxy.metric("requests_total", action="halt") == 6
            assert await proxy.metric("failed_open_total", part="store") == 0
            assert await proxy.metric("failed_open_total", part="internal") == 0
            assert (await proxy.admin("/")).status == 200
            await collector.spans(await proxy.metric("requests_total"))
    assert "Traceback" not in (tmp_path / "log").read_text()
