"""Scores the default policy on the recorded runs, where they are present: `make score`."""

import json
import subprocess
import sys
from pathlib import Path

from tools.corpus.floors import shortfalls

SEEDS = (1, 2, 3)

corpus, loopwarden = Path(sys.argv[1]), sys.argv[2]
if not (corpus / "score.py").exists():
    print(f"There is no corpus in {corpus}, so nothing was scored.")
    sys.exit()
sys.path.insert(0, str(corpus))
sys.dont_write_bytecode = True

import planted  # noqa: E402
import score  # noqa: E402


def recorded_runs():
    runs = score.read(sorted(corpus.glob("runs/*.gz")))
    alarms, halts = (score.figures(runs, one) for one in score.replay(loopwarden, runs))
    return {
        "successful runs disturbed": len(alarms.disturbed),
        "reach, %": 100 * alarms.reach,
        "successful runs halted": len(halts.disturbed),
        "reach of halts, %": 100 * halts.reach,
    }


def scenarios(name):
    runs = score.read([corpus / f"{name}.jsonl"])
    alarms, halts = score.replay(loopwarden, runs)
    wrong = score.misjudged(runs, alarms)
    for one in wrong:
        print(f"Misjudged: {one}")
    halted = [run for run in runs if run["expect"] == "quiet" and run["id"] in halts]
    return {f"{name} right": len(runs) - len(wrong), f"quiet {name} halted": len(halted)}


def sessions(windows):
    bodies = (
        {"input" if one["dialect"] == "responses" else "messages": one["messages"]}
        for one in windows
    )
    lines = "\n".join(map(json.dumps, bodies))
    output = subprocess.check_output([loopwarden, "replay", "--json", "-"], input=lines, text=True)
    reports = [json.loads(line) for line in output.splitlines()]
    done = [{one["action"] for one in report["interventions"]} for report in reports]
    return {
        "sessions read": len(reports),
        "sessions disturbed": sum(bool(actions & score.DISTURBING) for actions in done),
        "sessions halted": sum("halt" in actions for actions in done),
    }


def plants(windows):
    """The worst of the seeds, for each kind."""
    scores = [planted.scores(loopwarden, list(planted.planted(windows, seed))) for seed in SEEDS]
    return {
        f"planted {kind} right, %": min(100 * one[kind][0] / one[kind][1] for one in scores)
        for kind in planted.PLANTS
    }


windows = score.read(sorted(corpus.glob("sessions/*.gz")))
figures = recorded_runs() | scenarios("scenarios") | scenarios("field-scenarios")
figures |= sessions(windows) | plants(windows)
for name, figure in figures.items():
    print(f"{name:<32}{figure:>8.4g}")
sys.exit("\n".join(shortfalls(figures)) or None)
