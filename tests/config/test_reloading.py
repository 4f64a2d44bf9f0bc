"""A reload survives any error, and takes only a whole file."""

import asyncio

import pytest

from loopwarden.config import reloading
from loopwarden.config.loading import Overrides
from tests.support import chat
from tests.support.proxy import listed

CLOSED = "unknown_keys: reject"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# Being rewritten\n",
        "%YAML 1.3\n---\n{}",
        "policies: {default: {noise: ['a{99999999999}']}}",
        "upstreams: {a: {base_url: '$UPSTREAM', ca_bundle: '~certs/ca.pem'}}",
    ],
)
async def test_a_bad_or_empty_file_changes_nothing_and_the_next_one_loads(idle_proxy, text):
    proxy = await idle_proxy.start(CLOSED)
    await proxy.reconfigure(text)
    assert (await proxy.metric("config_ok"), (await proxy.send(chat.loop(0))).status) == (0, 401)
    await proxy.reconfigure("{}")
    assert (await proxy.metric("config_ok"), (await proxy.send(chat.loop(0))).status) == (1, 200)


async def test_a_revoked_key_is_refused_although_unknown_keys_pass(idle_proxy, upstream):
    proxy = await idle_proxy.start(f"keys: [{listed()}]")
    await proxy.reconfigure(f"keys: [{listed(revoked=True)}]")
    reply = await proxy.send(chat.loop(0))
    assert (reply.status, b"revoked" in reply.raw, upstream.received) == (401, True, [])
    assert (await proxy.send(chat.loop(0), key="another-dummy-key")).status == 200


async def follow(path, monkeypatch, edits, on_change):
    """Follows `path` for two seconds of a made-up clock. `edits` are by tenths of a second."""
    now, errors = 0.0, []

    async def sleep(seconds):
        nonlocal now
        now += seconds
        if now > 2:
            raise asyncio.CancelledError
        if text := edits.get(round(now * 10)):
            path.write_text(text)

    with monkeypatch.context() as patch, pytest.raises(asyncio.CancelledError):
        patch.setattr(asyncio, "sleep", sleep)
        await reloading.follow(path, Overrides(), lambda new: on_change(new, now), errors.append)
    return errors


async def test_a_file_is_taken_once_it_has_been_unchanged_for_half_a_second(written, monkeypatch):
    taken, edits = [], {1: "keys: []", 5: f"keys: []\n{CLOSED}"}
    await follow(
        written(CLOSED), monkeypatch, edits, lambda new, at: taken.append((new.unknown_keys, at))
    )
    assert taken == [("reject", pytest.approx(1.0))]


async def test_an_error_of_any_kind_is_reported_without_its_words(written, monkeypatch):
    def fail(settings, now):
        raise KeyError("sk-planted")

    path = written(CLOSED)
    errors = await follow(path, monkeypatch, {1: "keys: []", 10: "{}"}, fail)
    assert list(map(str, errors)) == [f"{path}: cannot be used: KeyError"] * 2
