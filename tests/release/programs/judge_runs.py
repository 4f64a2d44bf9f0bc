"""Judges a file of runs through the classes of `loopwarden.replay`, and prints what they say."""

import json
import sys
from pathlib import Path

from loopwarden.replay.files import BadLine, read_runs
from loopwarden.replay.judging import Replayer, Summary
from loopwarden.supervision.policy import Policy

replayer, summary, found = Replayer(Policy(), print), Summary(), []
with Path(sys.argv[1]).open("rb") as file:
    for run in read_runs(file):
        if isinstance(run, BadLine):
            found.append(run.line)
            continue
        report = replayer.judge(run.body)
        summary.add(report)
        verdicts = [(one.step, one.finding.action, one.again) for one in report.verdicts]
        found.append([run.line, report.steps, report.saved, verdicts])
counts = {
    name: getattr(summary, name) for name in ("runs", "requests", "touched", "halted", "saved")
}
print(json.dumps({"found": found, "watchers": summary.watchers, **counts}))
