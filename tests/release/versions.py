"""The released commit and today's code, each as a program that is driven from the outside."""

import json
import subprocess
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.cli import commands
from tests.support.proxy import ADMIN_TOKEN, Reply, eventually, http_session

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).with_name("programs")
RELEASE = "19aba34"

# Today's package is installed too, so each process first proves which one it has imported.
_PROOF = """
import os, loopwarden
assert loopwarden.__path__ == [os.environ["PACKAGE"]], f"{loopwarden.__path__} was imported"
"""
_COMMAND = "import runpy; runpy.run_module('loopwarden', run_name='__main__')"


@dataclass(frozen=True)
class Version:
    root: Path

    def run(self, *arguments, home, **variables):
        """Runs `loopwarden`."""
        program, variables = self._program(_COMMAND), self._variables(**variables)
        return commands.run(*arguments, home=home, program=program, **variables)

    def ask(self, name, *arguments, home):
        """The JSON that one of `programs/` prints when it imports this version."""
        program, variables = self._program(f"import {name}"), self._variables(PYTHONPATH=PROGRAMS)
        done = commands.run(*arguments, home=home, program=program, **variables)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    @asynccontextmanager
    async def serving(self, *arguments, home, upstream, **variables):
        home.mkdir(exist_ok=True)
        variables = self._variables(LOOPWARDEN_ADMIN_TOKEN=ADMIN_TOKEN, **variables)
        where = {"home": home, "upstream": upstream, "program": self._program(_COMMAND)}
        with commands.serving(*arguments, **where, **variables) as server:
            async with http_session() as http:
                yield Served(server, http)

    def _program(self, source):
        return sys.executable, "-c", _PROOF + source

    def _variables(self, PYTHONPATH=None, **variables):
        source = self.root / "proxy"
        path = f"{source}:{PYTHONPATH}" if PYTHONPATH else str(source)
        return {"PYTHONPATH": path, "PACKAGE": str(source / "loopwarden"), **variables}


TODAY = Version(ROOT)


def extract_release(folder):
    """Needs the repository's history: a shallow clone will not do."""
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return Version(folder)


class Served:
    """A `serve` process, as agents and operators reach it."""

    def __init__(self, server, http):
        self.url = server.base_url.removesuffix("/v1")
        self.admin_url = server.admin_url
        self.http = http

    async def admin(self, method, path, body=None):
        url, headers = self.admin_url + path, {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        async with self.http.request(method, url, json=body, headers=headers) as got:
            return Reply(got.status, got.headers, await got.read())

    async def api(self, path, body=None):
        """The answer of `/api/<path>`: to a POST if there is a body, and otherwise to a GET."""
        reply = await self.admin("GET" if body is None else "POST", f"/api/{path}", body)
        assert reply.status == 200, reply.raw
        return reply.body

    async def hold_of(self, key):
        """Waits until a request under the key of this name is held."""

        async def holds():
            return [hold for hold in (await self.api("holds"))["holds"] if hold["key"] == key]

        await eventually(holds)
        (hold,) = await holds()
        return hold
