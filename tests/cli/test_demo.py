import re
from pathlib import Path

import pytest

from tests.cli.commands import run

pytestmark = pytest.mark.commands


def test_the_demo_plays_four_runs_leaves_nothing_behind_and_says_what_the_readme_quotes(tmp_path):
    done = run("demo", home=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("The model is scripted.")
    assert re.findall(r"^  (Nudge|Withheld|Halt|Answer):", done.stdout, re.MULTILINE) == [
        *("Answer",),
        *("Nudge", "Answer"),
        *("Nudge", "Nudge", "Withheld", "Answer"),
        *("Nudge", "Nudge", "Withheld", "Withheld", "Halt"),
    ]
    assert "Nudges: 5. Withheld: 3. Recovered: 2. Halted: 1." in done.stdout
    assert not list(tmp_path.iterdir())

    readme = (Path(__file__).parents[2] / "README.md").read_text("utf-8")
    quotes = re.findall(r"^> \[loopwarden].*(?:\n> .*)*", readme, re.MULTILINE)
    nudge, halt = (quote[2:].replace("\n> ", " ") for quote in quotes)
    assert nudge in " ".join(done.stdout.split())
    assert halt in " ".join(done.stdout.split())
