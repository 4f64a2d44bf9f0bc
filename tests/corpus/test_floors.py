import pytest

from tests.corpus.floors import shortfalls

REPORT = """\
alarms: 12 of 1235 successful runs (0.97%), reach 6.60%
halts:  2 of 1235 successful runs (0.16%), reach 3.50%
scenarios: 30 of 32 right
"""


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("12 of", "13 of", "successful runs disturbed"),
        ("6.60", "6.59", "reach"),
        (" 2 of", " 3 of", "successful runs halted"),
        ("3.50", "3.49", "reach of halts"),
        ("30 of", "29 of", "scenarios right"),
        ("scenarios:", "", "scenarios right"),
    ],
)
def test_each_figure_that_falls_back_is_named(old, new, name):
    assert [one.split(":")[0] for one in shortfalls(REPORT.replace(old, new))] == [name]
