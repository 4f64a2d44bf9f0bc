"""A token that is limited to some keys gets nothing of another key's, from any route."""

import json
import re
from dataclasses import dataclass

import pytest
from aiohttp import web

from loopwarden.config.keys import digest
from loopwarden.config.loading import validate
from loopwarden.config.problems import ConfigError
from loopwarden.console import app
from tests.support import chat, scripts
from tests.support.proxy import ADMIN_TOKEN

LIMITED = "dummy-token-of-our-team"
KEYS = {"ours": "dummy-key-one", "theirs": "dummy-key-two"}

# Every route of the operators' port is in one of these tables. A new one has to be added.

ABOUT_ONE = {
    "GET /api/runs/{id}": None,
    "GET /api/runs/{id}/tree": None,
    "GET /api/runs/{id}/timeline/{at}": None,
    "POST /api/runs/{id}/commands": {"command": "stop"},
    "POST /api/runs/{id}/settings": {"check_in": {"after": 9}},
    "POST /api/runs/{id}/{question}": {},
    "POST /api/runs/{id}/findings/{finding}": {"mark": "wrong"},
    "GET /api/runs/{id}/findings/{finding}/excuses": None,
    "GET /api/holds/{id}": None,
    "POST /api/holds/{id}": {"decision": "stop"},
    "POST /api/holds/{id}/result": {"text": "Edited."},
    "POST /api/holds/{id}/preview": {},
}
"""With a body to send. For another key's run, each answers as for one that does not exist."""

SEARCHES = ["?q=task", "?label=team", "?user=theirs", "?name=theirs-job"]
ABOUT_MANY = {
    "GET /api/runs": ["", "?key=theirs", "?state=running", "?limit=1", *SEARCHES],
    "GET /api/holds": [""],
    "GET /api/report": ["", "?key=theirs", "?by=label:team", "?label=team:theirs"],
    "GET /api/spend": [""],
    "GET /api/groups": [""],
    "GET /api/policies": [""],
}
"""With queries to try. Given the first, each shows the admin both keys, and the team its own."""

CLOSED = {"GET /metrics"}

ABOUT_NONE = {
    *("GET /", "GET /static", "GET /healthz", "GET /readyz", "GET /api/status"),
    *("GET /api/session", "POST /api/session", "DELETE /api/session"),
}


def configured(token_keys=("ours",), names=("ours", "theirs"), metrics="token"):
    policy = {"control_group": 1e-9, "watchers": {"check_in": {"after": 1, "action": "notify"}}}
    keys = [
        {"name": name, "sha256": digest(key), "policy": f"{team}-policy"}
        for name, (team, key) in zip(names, KEYS.items(), strict=True)
    ]
    token = {"name": "team", "sha256": digest(LIMITED), "keys": token_keys}
    policies = {f"{team}-policy": policy for team in KEYS}
    console = {"tokens": [token], "metrics": metrics}
    return json.dumps({"keys": keys, "policies": policies, "console": console})


@dataclass
class Team:
    name: str
    run: str
    hold: str
    finding: str

    def is_in(self, text):
        return any(word in text for word in (self.name, self.run, digest(KEYS[self.name])))

    def path(self, route):
        one = self.hold if "/holds/" in route else self.run
        return route.format(id=one, at=1, question="review", finding=self.finding)


async def unaware(request):
    return web.Response(text="theirs")


@pytest.fixture
def built(monkeypatch):
    """The applications that have been built for the operators' port."""
    built, build = [], app.application

    def noting(*arguments, **options):
        built.append(build(*arguments, **options))
        return built[-1]

    monkeypatch.setattr(app, "application", noting)
    return built


@pytest.fixture
async def proxy(built, idle_proxy):
    return await idle_proxy.start(configured())


@pytest.fixture
async def teams(proxy, upstream):
    """Each has a run with a card, and says its own name wherever a client can."""
    teams, upstream.script = [], scripts.stuck
    for name, key in KEYS.items():
        headers = {"x-loopwarden-run": f"{name}-job", "x-loopwarden-labels": f"team={name}"}
        for steps in range(3):
            messages = [{"role": "user", "content": f"A task of {name}."}, *chat.loop(steps)[1:]]
            reply = await proxy.send(messages, key=key, headers=headers, user=name)
        run = (await proxy.api(f"runs/{reply.run}")).body
        (card,) = run["cards"]
        teams.append(Team(name, reply.run, card["id"], run["findings"][0]["id"]))
    return teams


async def call(proxy, route, token=LIMITED, body=None):
    method, path = route.split()
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    url = f"{proxy.service.admin_url}{path}"
    async with proxy.http.request(method, url, json=body, headers=headers) as reply:
        return reply.status, await reply.text()


async def test_every_route_is_known_here(proxy, built):
    routes = {f"{one.method} {one.resource.canonical}" for one in built[0].router.routes()}
    known = {*ABOUT_ONE, *ABOUT_MANY, *CLOSED, *ABOUT_NONE}
    assert {route.replace("HEAD ", "GET ") for route in routes} == known


async def test_another_keys_run_seems_not_to_exist_and_is_left_alone(proxy, teams):
    ours, theirs = teams
    nobody = Team("nobody", "0" * 16, theirs.hold.replace(theirs.run, "0" * 16), theirs.finding)
    before = (await proxy.api(f"runs/{theirs.run}")).body
    for route, body in ABOUT_ONE.items():
        answer = await call(proxy, theirs.path(route), body=body)
        assert answer[0] == 404, route
        assert answer == await call(proxy, nobody.path(route), body=body), route
        status, text = await call(proxy, ours.path(route), body=body)
        assert status in (200, 409), (route, text)
        assert not theirs.is_in(text), route
    assert (await proxy.api(f"runs/{theirs.run}")).body == before


async def test_a_name_is_looked_up_among_the_tokens_own_runs(proxy, teams):
    missing = await call(proxy, "GET /api/runs/nobodys-job")
    assert await call(proxy, "GET /api/runs/theirs-job") == missing
    await proxy.send(chat.loop(0), key=KEYS["theirs"], headers={"x-loopwarden-run": "ours-job"})
    assert json.loads((await call(proxy, "GET /api/runs/ours-job"))[1])["id"] == teams[0].run


async def test_lists_and_sums_leave_the_other_key_out(proxy, teams):
    ours, theirs = teams
    for route, queries in ABOUT_MANY.items():
        assert theirs.is_in((await call(proxy, route + queries[0], ADMIN_TOKEN))[1]), route
        assert ours.is_in((await call(proxy, route + queries[0]))[1]), route
        for query in queries:
            status, text = await call(proxy, route + query)
            assert (status, theirs.is_in(text)) == (200, False), route + query


async def test_a_report_sums_only_the_tokens_own_runs(proxy, teams):
    await proxy.send_each(chat.loop(8, task="A stall of theirs."), key=KEYS["theirs"])
    everything = (await proxy.api("report")).body
    assert (everything["total"]["runs"], len(everything["costliest"])) == (3, 1)
    limited = (await proxy.api("report", token=LIMITED)).body
    ours = (await proxy.api("report?key=ours")).body
    assert (limited["total"]["runs"], limited["costliest"]) == (1, [])
    for part in ("total", "bars", "groups", "more_groups", "estimated_saving"):
        assert limited[part] == ours[part]


async def test_the_other_routes_say_nothing_of_any_key(proxy, teams):
    proxy.service.config_error = "keys.1: the key `theirs` has no such policy"
    for route in ABOUT_NONE:
        assert not teams[1].is_in((await call(proxy, route))[1]), route
    for route in CLOSED:
        statuses = [(await call(proxy, route, token))[0] for token in (None, LIMITED, ADMIN_TOKEN)]
        assert statuses == [401, 403, 200], route


@pytest.mark.parametrize("path", ["/api/export", "/events"])
async def test_a_route_that_knows_nothing_of_scopes_is_closed(idle_proxy, monkeypatch, path):
    build = app.application

    def with_one_more(*arguments, **options):
        application = build(*arguments, **options)
        application.router.add_get(path, unaware)
        return application

    monkeypatch.setattr(app, "application", with_one_more)
    proxy = await idle_proxy.start(configured())
    tokens = (None, LIMITED, ADMIN_TOKEN)
    assert [(await call(proxy, f"GET {path}", one))[0] for one in tokens] == [401, 403, 200]


async def test_a_session_has_its_tokens_limits_and_a_renamed_key_takes_its_runs(proxy, teams):
    signed_in = await proxy.api("session", {}, token=LIMITED)
    assert signed_in.body["keys"] == ["ours"]
    cookie = {"Cookie": signed_in.headers["Set-Cookie"].partition(";")[0]}

    async def seen():
        return [
            one["id"] for one in (await proxy.api("runs", token=None, headers=cookie)).body["runs"]
        ]

    assert await seen() == [teams[0].run]
    await proxy.restart(configured(names=("theirs", "ours")))
    assert await seen() == [teams[1].run]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"token_keys": []}, "must name a key"),
        ({"token_keys": None}, "must name a key"),
        ({"metrics": None}, "`/metrics` shows every key"),
    ],
)
def test_a_limit_that_would_not_hold_is_refused(changes, cause):
    with pytest.raises(ConfigError, match=re.escape(cause)):
        validate(json.loads(configured(**changes)), None)
