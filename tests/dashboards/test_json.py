import itertools
import json
import re

import pytest
from ruamel.yaml import YAML

from grafana.generate import FOLDER, files
from tests.dashboards.reading import DASHBOARDS, DEPLOYED, PANELS, ROOT, VARIABLE, metrics_in

each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)
load = YAML(typ="safe").load
ALERTS = [one for group in load(DEPLOYED / "alert-rules.yml")["groups"] for one in group["rules"]]


def test_the_committed_json_is_current():
    committed = {path: path.read_text() for path in FOLDER.iterdir()}
    assert committed == files(), "run `make dashboards`"


@each_dashboard
def test_panels_fill_the_grid_and_none_overlaps(dashboard):
    cells = [
        cell
        for at in (panel["gridPos"] for panel in dashboard["panels"])
        for cell in itertools.product(
            range(at["y"], at["y"] + at["h"]), range(at["x"], at["x"] + at["w"])
        )
    ]
    assert sorted(cells) == list(itertools.product(range(max(cells)[0] + 1), range(24)))


@each_dashboard
def test_the_variables_used_are_the_variables_defined(dashboard):
    used = set(VARIABLE.findall(json.dumps(dashboard)))
    built_in = {"__all", "__field", "__range", "__rate_interval"}
    assert used - built_in == {one["name"] for one in dashboard["templating"]["list"]}


async def test_every_metric_that_is_asked_for_is_served_before_any_traffic(proxy):
    await proxy.restart(
        "policies: {default: {control_group: 0.5, repairs: {missing_results: true}}}"
    )
    page = (await proxy.admin("/metrics")).raw.decode()
    served = set(re.findall(r"^\w+", page, re.MULTILINE))
    asked = metrics_in(json.dumps([DASHBOARDS, ALERTS]))
    assert asked - served == set()


def test_every_alert_says_what_to_do_and_is_in_the_manual():
    manual = (ROOT / "docs" / "dashboards.md").read_text()
    titles = {panel["title"] for panel in PANELS.values()}
    assert set(re.findall(r"`(Loopwarden\w+)`", manual)) == {one["alert"] for one in ALERTS}
    for alert in ALERTS:
        assert set(re.findall(r'"(.+?)"', alert["annotations"]["action"])) <= titles


def test_every_alert_is_tested_both_firing_and_quiet():
    cases = load(DEPLOYED / "alert-tests.yml")["tests"]
    checks = [check for case in cases for check in case["alert_rule_test"]]
    tested = {(check["alertname"], bool(check["exp_alerts"])) for check in checks}
    assert tested == {(alert["alert"], fires) for alert in ALERTS for fires in (True, False)}


def test_grafana_is_told_the_real_scrape_interval():
    (source,) = load(ROOT / "grafana/provisioning/datasources/prometheus.yml")["datasources"]
    scraped = load(DEPLOYED / "prometheus.yml")["global"]["scrape_interval"]
    assert source["jsonData"]["timeInterval"] == scraped
