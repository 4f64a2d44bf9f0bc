"""The comparison of the live proxy with `replay` can tell when the two are given other times."""

import pytest

from loopwarden.supervision.supervisor import Supervisor
from tests.support.clock import Clock
from tests.support.transcripts import did, transcript
from tools.corpus import live


@pytest.mark.parametrize(("clock_runs", "disagreements"), [(True, 0), (False, 2)])
async def test_other_gaps_make_a_disagreement(tmp_path, monkeypatch, clock_runs, disagreements):
    fold = Supervisor.fold

    def excuse_slow_steps(self, entry, seconds=None):
        if (seconds or 0) < 1:
            fold(self, entry, seconds)
        else:
            self.folded += 1

    monkeypatch.setattr(Supervisor, "fold", excuse_slow_steps)
    if not clock_runs:
        monkeypatch.setattr(Clock, "advance", lambda self, seconds: None)
    steps = [did("moor", "Error: the line has parted") for _ in range(12)]
    runs = [{"id": "mooring", "messages": transcript(*steps)}]
    assert await live.check({"loops": runs}, tmp_path, seed=1) == disagreements
