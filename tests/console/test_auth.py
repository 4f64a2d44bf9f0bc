import json
import re

import pytest

from loopwarden.config.access import ConsoleSettings
from loopwarden.config.keys import digest
from loopwarden.config.loading import validate
from loopwarden.config.problems import ConfigError
from loopwarden.console.app import STATIC
from loopwarden.console.tokens import Keyring
from tests.support import chat

TOKENS = [
    {"name": "on-call", "sha256": digest("acting")},
    {"name": "wall", "sha256": digest("looking"), "read_only": True},
]
CONSOLE = {"tokens": TOKENS, "hosts": ["*.ops.test"], "url": "https://warden.test/"}
FROM_CONSOLE = {"X-Loopwarden-Console": "1"}
PAUSE = {"command": "pause"}


@pytest.fixture
async def proxy(idle_proxy):
    return await idle_proxy.start(json.dumps({"console": CONSOLE}))


async def sign_in(proxy, token):
    reply = await proxy.api("session", {}, token=token)
    return {"Cookie": reply.headers["Set-Cookie"].partition(";")[0]}


async def test_a_token_acts_under_its_name_unless_it_is_read_only(proxy):
    path = f"runs/{(await proxy.send(chat.loop(0))).run}"
    tokens = (None, "wrong", digest("acting"), "looking", "acting")
    posted = [(await proxy.api(f"{path}/commands", PAUSE, token=one)).status for one in tokens]
    assert posted == [401, 401, 401, 403, 200]
    assert [(await proxy.api(path, token=one)).status for one in tokens] == [401] * 3 + [200] * 2
    assert [one["by"] for one in (await proxy.api(path)).body["commands"]] == ["on-call"]


async def test_a_cookie_counts_only_in_the_consoles_own_requests(proxy):
    path = f"runs/{(await proxy.send(chat.loop(0))).run}/commands"
    cookie = await sign_in(proxy, "acting")
    others = ({}, FROM_CONSOLE | {"Sec-Fetch-Site": "same-site"}, FROM_CONSOLE)
    replies = [await proxy.api(path, PAUSE, token=None, headers=cookie | one) for one in others]
    assert [reply.status for reply in replies] == [403, 403, 200]
    assert (await proxy.api("session", {}, token=None, headers=cookie | FROM_CONSOLE)).status == 401


async def test_a_session_outlasts_its_process_but_not_its_token(proxy):
    cookie = await sign_in(proxy, "looking")
    await proxy.restart()
    who = await proxy.api("session", token=None, headers=cookie)
    assert who.body == {"name": "wall", "read_only": True, "keys": []}
    await proxy.reconfigure(json.dumps({"console": {"tokens": TOKENS[:1]}}))
    assert (await proxy.api("session", token=None, headers=cookie)).status == 401


def test_a_session_ends_and_cannot_be_prolonged_or_made_from_the_file_alone():
    settings, keyring = ConsoleSettings(tokens=TOKENS), Keyring("admin-token")
    token = settings.tokens[0]
    session = keyring.session(token, 100)
    assert keyring.by_session(session, settings, now=99) == token
    assert keyring.by_session(session, settings, now=100) is None
    for bad in (f"9{session}", Keyring("other").session(token, 100), "", "²00.é", "9" * 5000):
        assert keyring.by_session(bad, settings, now=99) is None


async def test_the_cookie_is_closed_to_scripts_and_secure_behind_tls(proxy):
    for host, secure in (("localhost", set()), ("warden.test", {"Secure"})):
        cookie = (await proxy.api("session", {}, headers={"Host": host})).headers["Set-Cookie"]
        flags = {"HttpOnly", "SameSite=Strict", "Max-Age=43200", "Path=/", *secure}
        assert set(cookie.split("; ")[1:]) == flags


async def test_only_known_hosts_are_served_but_probes_answer_any(proxy):
    known = ("localhost:1", "[::1]:4101", "Warden.test", "a.ops.test:8443")
    for host in (*known, "other.test", "localhost.other.test", "localhost:x"):
        reply = await proxy.api("runs", headers={"Host": host})
        assert reply.status == (200 if host in known else 403), host
    for path, status in (("healthz", 200), ("readyz", 200), ("metrics", 200), ("", 403)):
        url = proxy.service.admin_url / path
        async with proxy.http.get(url, headers={"Host": "other.test"}) as response:
            assert response.status == status


async def test_the_page_runs_only_its_own_scripts_and_none_writes_markup(proxy):
    policy = (await proxy.admin("/")).headers["Content-Security-Policy"].split("; ")
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy)
    own = [path for path in STATIC.rglob("*.js") if path.parent.name != "vendor"]
    scripts = "".join(path.read_text("utf-8") for path in own)
    assert "html`" in scripts
    assert "require-trusted-types-for 'script'" in policy
    assert not re.search(r"(?i)(inner|outer|adjacent)HTML|document\.write", scripts)


@pytest.mark.parametrize(
    ("console", "cause"),
    [
        ({"tokens": [TOKENS[0], TOKENS[0]]}, "the same `name`"),
        ({"tokens": [TOKENS[0] | {"name": "admin"}]}, "LOOPWARDEN_ADMIN_TOKEN"),
        ({"tokens": [TOKENS[0] | {"sha256": "acting"}]}, "64 hex digits"),
        ({"hosts": ["warden.test:4101"]}, "no port"),
        ({"url": "warden.test"}, "begins with http"),
    ],
)
def test_a_bad_console_section_is_refused(console, cause):
    with pytest.raises(ConfigError, match=cause):
        validate({"console": console}, None)
