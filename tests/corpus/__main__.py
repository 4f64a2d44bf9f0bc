"""Scores the default policy on the recorded runs, where they are present: `make score`."""

import subprocess
import sys
from pathlib import Path

from tests.corpus.floors import shortfalls

corpus, loopwarden = Path(sys.argv[1]), sys.argv[2]
if not (corpus / "score.py").exists():
    print(f"There is no corpus in {corpus}, so nothing was scored.")
    sys.exit()
files = [*sorted(corpus.glob("runs/*.gz")), corpus / "scenarios.jsonl"]
command = [sys.executable, corpus / "score.py", "--loopwarden", loopwarden, "--misses", *files]
report = subprocess.check_output(command, text=True)
print(report, end="")
sys.exit("\n".join(shortfalls(report)) or None)
