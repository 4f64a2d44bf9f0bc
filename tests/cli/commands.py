"""Runs the `loopwarden` command as a user does, in a process of its own."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

LOOPWARDEN = (sys.executable, "-m", "loopwarden")
PATIENCE_S = 60


def environment(home, **variables):
    return {"PATH": os.defpath, "HOME": str(home), "COLUMNS": "400", **variables}


def run(*arguments, home, program=LOOPWARDEN, **variables):
    return subprocess.run(
        [*program, *map(str, arguments)],
        cwd=home,
        env=environment(home, **variables),
        input="",
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE_S,
    )


@dataclass
class Server:
    process: subprocess.Popen
    banner: str
    base_url: str
    admin_url: str


@contextmanager
def serving(*arguments, home, upstream, program=LOOPWARDEN, **variables):
    """Serves on free ports, with its ledger under `home` and its log in `home`/log."""
    variables |= {"LOOPWARDEN_PORT": "0", "LOOPWARDEN_ADMIN_PORT": "0"}
    with (
        (home / "log").open("w") as log,
        subprocess.Popen(
            [*program, "serve", "--upstream", upstream, *map(str, arguments)],
            cwd=home,
            env=environment(home, **variables),
            stdout=subprocess.PIPE,
            stderr=log,
            encoding="utf-8",
        ) as process,
    ):
        try:
            banner = ""
            while not (admin := re.search(r"(http\S+)/metrics", banner)):
                line = process.stdout.readline()
                assert line, f"serve has ended: {(home / 'log').read_text()}"
                banner += line
            yield Server(process, banner, re.search(r"OPENAI_BASE_URL=(\S+)", banner)[1], admin[1])
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE_S)
            finally:
                process.kill()
