"""The released routes with their fields, reply headers, and metrics with their labels."""

import json
import re
from copy import deepcopy

import pytest
import pytest_asyncio

from tests.release.comparing import missing
from tests.release.tour import CONFIG, Tour
from tests.release.versions import TODAY
from tests.support.proxy import ADMIN_TOKEN
from tests.support.upstream import serving


def without_remedies(config):
    """The release's ladder, so that the same step is compared with the same action."""
    config = deepcopy(config)
    for policy in config["policies"].values():
        policy.setdefault("escalation", {})["remedies"] = []
    return config


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def tours(release, tmp_path_factory):
    """The release's, and today's."""
    tours = []
    for version, config in ((release, CONFIG), (TODAY, without_remedies(CONFIG))):
        home = tmp_path_factory.mktemp("tour")
        (home / "loopwarden.yaml").write_text(json.dumps(config))
        where = {"home": home, "LOOPWARDEN_CONFIG": "loopwarden.yaml"}
        async with serving() as upstream, version.serving(upstream=upstream.url, **where) as proxy:
            tours.append(await Tour(proxy, upstream).take())
    return tours


def test_the_tour_takes_every_route_in_the_releases_manual(release, tours):
    manual = "".join(page.read_text("utf-8") for page in release.root.glob("docs/*.md"))
    routes = re.findall(r"`((?:GET|POST|DELETE) /api/[^`]+)`", manual)
    assert len(set(routes)) > 15
    assert missing(routes, tours[0].routes) == []


@pytest.mark.parametrize(
    ("part", "sample"),
    [
        ("routes", "GET /api/runs/{id} 200 .repairs[].kind is a str"),
        ("headers", "trial, 7 messages: x-loopwarden-shadow nudge"),
        ("metrics", "loopwarden_interventions_total action=halt"),
    ],
    ids=["routes", "headers", "metrics"],
)
def test_nothing_that_was_served_is_gone(tours, part, sample):
    old, new = (getattr(tour, part) for tour in tours)
    assert sample in old
    assert missing(old, new) == []


def labels(version):
    """From the manual's generated table, since a scrape shows no labels for an unused metric."""
    page = (version.root / "docs/metrics.md").read_text("utf-8")
    rows = re.findall(r"^\| `(loopwarden_\w+)` \| \w+ \|(.*?)\|", page, re.MULTILINE)
    return {(name, label) for name, cell in rows for label in re.findall(r"\w+", cell)}


def test_every_metric_keeps_its_labels(release):
    assert ("loopwarden_webhooks_total", "event") in labels(release)
    assert missing(labels(release), labels(TODAY)) == []


async def test_either_terminal_reaches_todays_proxy_by_the_released_variables(
    release, upstream, tmp_path
):
    async with TODAY.serving(home=tmp_path, upstream=upstream.url) as proxy:
        variables = {"LOOPWARDEN_ADMIN_URL": proxy.admin_url, "LOOPWARDEN_ADMIN_TOKEN": ADMIN_TOKEN}
        for version in (release, TODAY):
            done = version.run("runs", "list", "--json", home=tmp_path, **variables)
            assert json.loads(done.stdout)["runs"] == [], done.stderr
