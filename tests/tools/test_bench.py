import json
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from statistics import mean

import pytest

from tools.benchmarks.conversations import DIALECTS, Conversation

pytestmark = pytest.mark.commands


@pytest.mark.parametrize("size", [2_000, 100_000, 1_000_000])
@pytest.mark.parametrize("name", DIALECTS)
def test_conversations_grow_a_step_at_a_time_around_their_size(name, size):
    bodies = [one.body for one in Conversation(DIALECTS[name], size, seed=1).exchanges()]
    field = "input" if name == "responses" else "messages"
    histories = [json.loads(body)[field] for body in bodies]
    assert len(histories) > 3
    assert all(later[:-2] == earlier for earlier, later in pairwise(histories))
    assert mean(map(len, bodies)) == pytest.approx(size, rel=0.2)


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ("--kb 2 --concurrency 2 --requests 10 --dialect responses --ledger redis", ["2 KB"]),
        ("--part chunks idle --chunks 2", ["Chat", "Pass-through", "Loopwarden, SQLite"]),
        ("--part memory --streams 3 --dialect messages", ["Pass-through", "Loopwarden, SQLite"]),
        ("--part agents --agents 2 4 --steps 3 --requests 4", ["2", "4"]),
        ("--part holds --holds 3 --seconds 1 --ledger redis", ["Redis"]),
    ],
)
def test_a_short_run_prints_tables_of_figures(options, labels):
    command = [sys.executable, "-m", "tools.benchmarks", "--rounds", "1", *options.split()]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    rows = re.findall(r"^\| (.+?) \| ([\d.]+) \| ([\d.]+) \|", printed, re.MULTILINE)
    assert [label for label, *_ in rows] == labels
    assert all(float(figure) > 0 for _, *figures in rows for figure in figures)
