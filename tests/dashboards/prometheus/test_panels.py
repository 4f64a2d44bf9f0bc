import math

import pytest

from tests.dashboards.prometheus.fleet import SCRAPES, recorded
from tests.dashboards.prometheus.prometheus import SCRAPE_S
from tests.dashboards.reading import PANELS

EXTRAPOLATION = 1.5 / SCRAPES


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    with recorded(tmp_path_factory.mktemp("fleet")) as record:
        yield record


def shown(record, name, period=None, **variables):
    """An instant panel's figures, by their labels' values in the order of the labels' names."""
    (target,) = PANELS[name]["targets"]
    series = record.prometheus.draw(target, period or record.busy, **variables)
    return {
        " ".join(labels[one] for one in sorted(labels)): value for labels, [(_, value)] in series
    }


@pytest.mark.parametrize("name", PANELS)
def test_every_query_gives_numbers_and_the_labels_that_its_legend_names(record, name):
    for target in PANELS[name]["targets"]:
        series = record.prometheus.draw(target, record.busy)
        assert series, target["expr"]
        for labels, points in series:
            assert all(math.isfinite(value) for _, value in points)
            assert target["legendFormat"].count("{{") == len(labels)
            assert all(f"{{{{{label}}}}}" in target["legendFormat"] for label in labels)


@pytest.mark.parametrize(
    ("name", "key", "expected"),
    [
        ("agents/Stuck now", ".*", 3),  # Two of the demo's were halted, and one roams.
        ("agents/Stuck now", "roaming", 1),
        ("agents/Waiting for a person", ".*", 2),
        ("agents/Waiting for a person", "support", 1),
        ("agents/Halts", ".*", 2),
        ("agents/Halts", "trial", 0),
        ("agents/Nudges that worked", ".*", 4 / 12),
        ("agents/Nudges that worked", "coding", 1),
        ("agents/Nudges that worked", "release", 0),
        ("proxy/Replicas up", ".*", 2),
        ("proxy/Failed open", ".*", 1),
        ("proxy/Replicas without the store", ".*", 0),
    ],
)
def test_a_headline_is_the_count_that_the_traffic_caused(record, name, key, expected):
    assert shown(record, name, key=key) == {"": expected}


def test_spend_and_tokens_agree_with_the_ledger_and_requests_with_the_replicas(record):
    expected = {
        "agents/Spend": sum(run["spend"]["usd"] for run in record.runs),
        "agents/Tokens": sum(run["tokens"] for run in record.runs),
        "proxy/Requests": record.requests,
    }
    assert {name: shown(record, name)[""] for name in expected} == pytest.approx(
        expected, rel=EXTRAPOLATION
    )


def test_the_loss_of_a_replica_and_the_store_shows_and_takes_no_halt_away(record):
    assert shown(record, "proxy/Replicas up", record.broken) == {"": 1}
    assert shown(record, "proxy/Replicas without the store", record.broken) == {"": 1}
    assert shown(record, "agents/Halts", record.broken) == {"": 2}


def test_no_series_is_born_after_the_start_where_its_first_increase_would_be_lost(record):
    def series(at):
        found = record.prometheus.get("query", query='{__name__=~"loopwarden_.+"}', time=at)
        return {tuple(sorted(one["metric"].items())) for one in found["result"]}

    assert series(record.busy.end) == series(record.busy.start + SCRAPE_S)
