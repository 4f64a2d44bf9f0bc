"""Keys that expire, a policy chosen by a label, and labels in metrics."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from loopwarden.config.keys import digest
from loopwarden.config.loading import load
from loopwarden.config.problems import ConfigError
from loopwarden.gateway.inbound import auth
from tests.support import chat
from tests.support.proxy import KEY

POLICIES = """
policies:
  short: {watchers: {budget: {rounds: 2}}}
  trial: {mode: shadow}
  idle: {mode: "off"}
"""
CHOICES = "policy_by_label: {team = search: short, trial: trial}"


def key_with(settings):
    return f"{POLICIES}keys: [{{name: gateway, sha256: '{digest(KEY)}', {settings}}}]\n"


def labelled(labels):
    return {"x-loopwarden-labels": labels}


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/messages", "/v1/embeddings"])
async def test_an_expired_key_reaches_no_upstream_though_unknown_keys_pass(proxy, upstream, path):
    await proxy.restart(key_with("expires: 2020-01-31"))
    reply = await proxy.send(chat.loop(0), target=path)
    assert reply.status == 401
    assert reply.body["error"]["message"].endswith("expired on 2020-01-31 00:00 UTC.")
    assert not upstream.received


async def test_a_key_expires_in_mid_run_without_a_reload_and_can_be_renewed(proxy, monkeypatch):
    ends = datetime.now(UTC) + timedelta(hours=1)
    await proxy.restart(key_with(f"expires: '{ends}'"))
    first = await proxy.send(chat.loop(0))
    monkeypatch.setattr(auth, "time", type("Later", (), {"time": ends.timestamp}))
    assert (first.status, (await proxy.send(chat.loop(1))).status) == (200, 401)
    await proxy.reconfigure(key_with("expires: 2999-01-01"))
    assert (await proxy.send(chat.loop(1))).status == 200


@pytest.mark.parametrize(
    "written",
    [
        "2030-01-31",
        "'2030-01-31'",
        "2030-01-31 00:00:00",
        "2030-01-31T02:00:00+02:00",
        "2030-01-31T00:00Z",
    ],
)
def test_each_way_to_write_an_expiry_means_the_same(tmp_path, written):
    (tmp_path / "c.yaml").write_text(key_with(f"expires: {written} "))
    assert load(tmp_path / "c.yaml").keys[0].expires == datetime(2030, 1, 31, tzinfo=UTC)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (key_with("expires: 30"), "keys.0.expires: must be a date or a time"),
        (key_with("expires: 31/01/2030"), "keys.0.expires: must be a date or a time"),
        (key_with("policy_by_label: {a=b: shrt}"), "a=b: unknown policy; did you mean `short`?"),
        ("webhooks: [{url_env: A, keys: [ci]}]", "webhooks.0.keys.0: unknown key"),
        ("webhooks: [{url_env: A, keys: []}]", "webhooks.0.keys: must name a key"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, config, cause):
    (tmp_path / "c.yaml").write_text(config)
    with pytest.raises(ConfigError, match=re.escape(cause)):
        load(tmp_path / "c.yaml")


@pytest.mark.parametrize(
    ("labels", "policy"),
    [
        ("repo=api, team=search", "short"),
        ("trial=1,team=search", "short"),
        ("trial", "trial"),
        ("team=idle,policy=idle,idle", "default"),
        ("team=other,team=search", "default"),
        ("", "default"),
    ],
)
async def test_a_label_chooses_only_among_the_policies_that_its_key_offers(proxy, labels, policy):
    await proxy.restart(key_with(CHOICES))
    replies = await proxy.send_each(chat.loop(2), headers=labelled(labels))
    assert (replies[-1].action == "halt") == (policy == "short")
    await proxy.restart()
    run = (await proxy.api(f"runs/{replies[-1].run}")).body
    assert (run["policy"], run["policy_changed"]) == (policy, False)


async def test_another_key_cannot_choose(proxy):
    await proxy.restart(key_with(CHOICES))
    reply = await proxy.send(chat.loop(0), key="dummy-other", headers=labelled("trial"))
    assert (await proxy.api(f"runs/{reply.run}")).body["policy"] == "default"


async def test_a_runs_own_settings_are_laid_over_the_policy_that_it_chose(proxy):
    await proxy.restart(key_with(CHOICES))
    reply = await proxy.send(chat.loop(0), headers=labelled("team=search"))
    changed = await proxy.api(f"runs/{reply.run}/settings", {"budget": {"tokens": 9_000}})
    budget = changed.body["settings"]["budget"]
    assert (budget["rounds"], budget["tokens"]) == (2, 9_000)


async def test_no_label_reaches_a_metric_unless_it_is_listed_with_its_value(proxy):
    await proxy.send(chat.loop(0), headers=labelled("team=search"))
    assert b"search" not in (await proxy.admin("/metrics")).raw
    await proxy.restart(
        "metrics: {labels: {team: [search, 7]}}\nfallback_price: {input: 1, output: 2}"
    )
    series = (await proxy.admin("/metrics")).raw.count(b"\nloopwarden_label_")
    looping = await proxy.send_each(chat.loop(12), headers=labelled("team=search,planted=1"))
    for labels in ("team=7", "team=planted", "team=planted2", "team", "repo=planted"):
        await proxy.send(chat.loop(0, labels), headers=labelled(labels))

    page = (await proxy.admin("/metrics")).raw
    assert (page.count(b"\nloopwarden_label_"), b"planted" in page) == (series, False)
    expected = {"search": len(looping), "7": 1, "other": 3, "": 1}
    assert {v: await proxy.metric("label_requests_total", value=v) for v in expected} == expected
    assert await proxy.metric("label_interventions_total", value="search", action="halt") == 1
    run = (await proxy.api(f"runs/{looping[-1].run}")).body
    assert await proxy.metric("label_tokens_total", value="search") == run["tokens"] > 0
    usd = await proxy.metric("label_cost_usd_total", value="search")
    assert 0 < usd == pytest.approx(run["spend"]["usd"])
