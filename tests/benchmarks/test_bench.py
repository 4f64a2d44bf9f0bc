import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from statistics import mean

import pytest

from tests.benchmarks.conversations import Chat, Conversation


@pytest.mark.parametrize("size", [2_000, 100_000, 1_000_000])
def test_conversations_grow_a_step_at_a_time_around_their_size(size):
    bodies = list(Conversation(Chat(), size, seed=1).bodies())
    histories = [json.loads(body)["messages"] for body in bodies]
    assert len(histories) > 3
    assert all(later[:-2] == earlier for earlier, later in pairwise(histories))
    assert mean(map(len, bodies)) == pytest.approx(size, rel=0.2)


def test_a_short_run_reports_both_proxies():
    options = ["--kb", "2", "--concurrency", "2", "--rounds", "1", "--requests", "10"]
    command = [sys.executable, "-m", "tests.benchmarks", *options]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    heading, row = (line.split() for line in printed.splitlines()[-2:])
    assert heading[-3:] == ["pass-through", "loopwarden", "ratio"]
    assert min(map(float, row[2:4])) > 0
