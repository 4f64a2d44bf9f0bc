import asyncio
import json
import socket

import openai
import pytest
import standardwebhooks

from loopwarden.config.loading import Overrides, load_to_serve
from loopwarden.config.problems import ConfigError
from loopwarden.ledger.controls import Controls
from loopwarden.supervision.records import Outcome
from loopwarden.webhooks import sender
from tests.support import scripts
from tests.support.proxy import KEY, eventually, listed

NOTIFY = (
    "policies: {default: {watchers: {check_in: {after: 1, every: 1, action: notify}}}}\nwebhooks: "
)


async def counted(proxy, count, **labels):
    async def reached():
        return await proxy.metric("webhooks_total", **labels) == count

    await eventually(reached)


@pytest.fixture
def work(upstream, new_agent):
    def work(script, **options):
        upstream.script = script
        return new_agent(**options).run()

    return work


@pytest.mark.parametrize("secret", ["whsec_ZHVtbXktc2lnbmluZy1zZWNyZXQ=", "a plain sécret"])
async def test_a_halt_is_posted_once_and_another_implementation_accepts_its_signature(
    proxy, receiver, work, monkeypatch, secret
):
    monkeypatch.setenv("HOOK", f"{receiver.url}/hook")
    monkeypatch.setenv("SECRET", secret)
    await proxy.restart(f"keys: [{listed()}]\nwebhooks: [{{url_env: HOOK, secret_env: SECRET}}]")
    await work(scripts.stuck)
    await proxy.stop()

    (post,) = receiver.posts
    data = post.body["data"]
    assert (post.body["type"], data["key"], data["hold"]) == ("halt", "ci", None)
    assert data["url"] == f"{proxy.service.admin_url}/#/runs/{data['run']}"
    assert "`deploy`" in data["reason"]
    assert KEY not in str(post)
    with openai.OpenAI(base_url=receiver.url, api_key="dummy", webhook_secret=secret) as client:
        client.webhooks.verify_signature(post.raw, post.headers)
        with pytest.raises(openai.InvalidWebhookSignatureError):
            client.webhooks.verify_signature(post.raw + b" ", post.headers)


@pytest.mark.parametrize(
    ("secret", "given"),
    [("whsec_ZHVtbXk=", "whsec_ZHVtbXk="), ("whsec_ZHVtbXk", "whsec_ZHVtbXk"), ("plain", b"plain")],
)
async def test_standardwebhooks_verifies_a_secret_given_as_the_docs_say(
    proxy, receiver, work, monkeypatch, secret, given
):
    monkeypatch.setenv("SECRET", secret)
    await proxy.restart(f"{NOTIFY}[{{url: '{receiver.url}', secret_env: SECRET}}]")
    await work(scripts.healthy(1))
    await proxy.stop()
    (post,) = receiver.posts
    assert standardwebhooks.Webhook(given).verify(post.raw, dict(post.headers)) == post.body


async def test_a_hold_links_to_a_card_that_can_be_decided(proxy, receiver, work):
    await proxy.restart(f"""
        console: {{url: "{receiver.url}/warden/"}}
        policies: {{default: {{watchers: {{check_in: {{after: 2}}}}}}}}
        webhooks: [{{url: "{receiver.url}/holds", events: [hold]}},
                   {{url: "{receiver.url}/rest", events: [halt, notify]}}]
    """)
    working = asyncio.create_task(work(scripts.healthy(3)))
    (post,) = await receiver.has(1)
    hold = post.body["data"]["hold"]
    assert post.body["data"]["url"] == f"{receiver.url}/warden/#/holds/{hold}"
    await Controls(proxy.service.ledger).decide(hold, Outcome.CONTINUE, "owner")
    assert await working == "Done."
    await proxy.stop()
    assert [(one.path, one.body["type"]) for one in receiver.posts] == [("/holds", "hold")]


async def test_shadow_mode_tells_nobody(proxy, receiver, work):
    await proxy.restart(f"{NOTIFY}[{{url: '{receiver.url}'}}]", shadow=True)
    await work(scripts.healthy(2))
    assert await proxy.metric("interventions_total", mode="shadow") == 2
    await proxy.stop()
    assert not receiver.posts


async def test_slack_gets_a_tools_words_as_plain_text(proxy, receiver, work):
    await proxy.restart(f"webhooks: [{{url: '{receiver.url}', format: slack}}]")
    await work(scripts.stuck, tools=lambda call: "Error: <!channel> *see* <a|b> & more")
    (post,) = await receiver.has(1)
    headline, reason, _ = post.body["blocks"]
    assert reason["text"]["type"] == "plain_text"
    assert "&lt;!channel&gt; *see* &lt;a|b&gt; &amp; more" in reason["text"]["text"]
    assert "channel" not in post.body["text"] + json.dumps(headline)
    assert f"<{proxy.service.admin_url}/#/runs/" in post.body["text"]


@pytest.mark.parametrize(
    ("statuses", "tries", "result"),
    [
        ([503, 429], 3, "delivered"),
        ([500] * 9, 4, "failed"),
        ([404], 1, "failed"),
        ([307], 1, "failed"),
    ],
)
async def test_only_passing_faults_are_retried_and_no_redirect_is_followed(
    proxy, receiver, work, caplog, statuses, tries, result
):
    receiver.statuses = list(statuses)
    await proxy.restart(f"{NOTIFY}[{{url: '{receiver.url}/planted'}}]")
    await work(scripts.healthy(1))
    await counted(proxy, 1, event="notify", result=result)
    assert [post.path for post in receiver.posts] == ["/planted"] * tries
    assert len({(post.headers["webhook-id"], post.raw) for post in receiver.posts}) == 1
    assert ("webhooks.0 did not take" in caplog.text) == (result == "failed")


async def test_the_url_of_a_receiver_that_is_down_stays_out_of_the_log(
    proxy, receiver, work, caplog
):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        await proxy.restart(f"{NOTIFY}[{{url: 'http://{address}/planted'}}]")
        await work(scripts.healthy(1))
        await counted(proxy, 1, result="failed")
    assert "ClientConnectorError" in caplog.text
    assert address not in caplog.text
    assert "planted" not in caplog.text


async def test_a_silent_receiver_delays_no_request_and_no_other_webhook(
    proxy, receiver, upstream, new_agent, monkeypatch
):
    monkeypatch.setattr(sender, "MOST_WAITING", 5)
    await proxy.restart(f"{NOTIFY}[{{url: '{receiver.url}/slow'}}, {{url: '{receiver.url}/ok'}}]")
    upstream.script, agent = scripts.healthy(7), new_agent()
    for step in range(8):  # One at a time, so that the other webhook cannot fall behind too.
        answer = await agent.run(1)
        await counted(proxy, step, result="delivered")
    assert answer == "Done."
    await counted(proxy, 2, result="dropped")
    receiver.wake.set()
    await counted(proxy, 12, result="delivered")


async def test_a_reload_moves_the_webhook(proxy, receiver, work):
    await proxy.restart(f"{NOTIFY}[{{url: '{receiver.url}/old'}}]")
    await proxy.reconfigure(f"{NOTIFY}[{{url: '{receiver.url}/new'}}]")
    await work(scripts.healthy(1))
    await proxy.stop()
    assert [post.path for post in receiver.posts] == ["/new"]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("{}", "webhooks.0: needs either `url` or `url_env`"),
        ("{url: 'http://127.0.0.1:planted'}", "webhooks.0.url: must be a URL"),
        ("{url_env: ABSENT}", "url_env: names a variable that is not set"),
        ("{url_env: ODD}", "url_env: names a variable that must be a URL"),
        ("{url: 'http://127.0.0.1', secret_env: ODD}", "must hold base64 after `whsec_`"),
        ("{url: 'http://127.0.0.1', event: [halt]}", "did you mean `events`?"),
    ],
)
def test_a_bad_entry_is_named_and_not_quoted(tmp_path, monkeypatch, entry, cause):
    monkeypatch.setenv("ODD", "whsec_planted!")
    (tmp_path / "c.yaml").write_text(f"webhooks: [{entry}]")
    with pytest.raises(ConfigError) as raised:
        load_to_serve(tmp_path / "c.yaml", Overrides())
    assert cause in str(raised.value)
    assert "planted" not in str(raised.value)


@pytest.mark.parametrize("limit", ["run: {rounds: 2}", "day: {rounds: 2}"])
async def test_a_budget_that_needs_a_grant_says_so_and_is_posted_once(
    proxy, upstream, receiver, new_agent, limit
):
    policies = f"policies: {{default: {{watchers: {{budget: {{{limit}}}}}}}}}"
    await proxy.restart(f"{policies}\nwebhooks: [{{url: '{receiver.url}', events: [halt]}}]")
    upstream.script, agent = scripts.healthy(20), new_agent()
    for instruction in ("Go on with the index.", "Then try the preface.", "Read the appendix."):
        halt = await agent.run()
        assert "An operator must grant more" in halt and "new instruction" not in halt
        agent.say(instruction)
    await proxy.api(f"runs/{agent.runs[0]}/commands", {"command": "resume"})
    assert "is spent" in await agent.run()
    await proxy.stop()
    assert len(agent.calls) == 4
    assert len(receiver.posts) == 2
