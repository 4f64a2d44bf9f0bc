"""The proxies that are compared, each in a process of its own."""

import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from tests.cli.commands import serving


@dataclass(frozen=True)
class Target:
    name: str
    pid: int
    base_url: str
    metrics_url: str | None = None

    def cpu_s(self):
        """User and system time of all the process's threads."""
        if sys.platform == "linux":
            # The id that clock_getcpuclockid(3) gives. /proc counts in ticks of 10 ms.
            return time.clock_gettime(~self.pid << 3 | 2)
        times = psutil.Process(self.pid).cpu_times()
        return times.user + times.system


@contextmanager
def passthrough(upstream):
    command = [sys.executable, "-W", "ignore", Path(__file__).with_name("passthrough.py"), upstream]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env={}) as process:
        try:
            port = int(process.stdout.readline())
            yield Target("pass-through", process.pid, f"http://127.0.0.1:{port}/v1")
        finally:
            process.terminate()


@contextmanager
def loopwarden(upstream):
    with (
        TemporaryDirectory() as home,
        serving("--store", f"{home}/ledger.db", home=Path(home), upstream=upstream) as server,
    ):
        yield Target(
            "loopwarden", server.process.pid, server.base_url, f"{server.admin_url}/metrics"
        )


TARGETS = (passthrough, loopwarden)
"""The first is the yardstick."""
