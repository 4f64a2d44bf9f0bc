import pytest

from tools.corpus.floors import LEAST, MOST, shortfalls

AT_THE_LIMIT = LEAST | MOST


def named(figures):
    return [one.split(":")[0] for one in shortfalls(figures)]


@pytest.mark.parametrize("name", AT_THE_LIMIT)
def test_each_figure_that_falls_back_or_is_missing_is_named(name):
    worse = AT_THE_LIMIT[name] + (0.01 if name in MOST else -0.01)
    assert named(AT_THE_LIMIT | {name: worse}) == [name]
    assert named({other: v for other, v in AT_THE_LIMIT.items() if other != name}) == [name]
