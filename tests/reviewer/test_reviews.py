"""The reviewer beside real traffic."""

import asyncio
import json
import ssl

import pytest
import trustme
from aiohttp import web

from tests.support import chat
from tests.support.judge import ASSESSMENT, GUIDANCE, Judge, verdict
from tests.support.proxy import KEY
from tests.support.scripts import PREFIX, healthy
from tests.support.upstream import serving


def reading(steps, task="Ship it."):
    pages = (chat.step(f"c{n}", "read", f"Notes on {'x' * n}.", path=f"p{n}") for n in range(steps))
    return [chat.user(task), *(message for page in pages for message in page)]


async def reviewed(proxy, judge, **options):
    """Runs to step 5, and waits for its review."""
    replies = await proxy.send_each(reading(5), **options)
    await judge.has_finished()
    return replies


async def test_a_concerns_guidance_reaches_the_model_and_stays(
    proxy, upstream, judge, new_agent, style
):
    judge.says(f"```json\n{verdict('concern')}\n```", verdict("ok"))
    await judge.appoint(action="halt")
    agent, upstream.script = new_agent(style=style), healthy(9)
    await agent.run(6)
    await judge.has_finished()
    rows = judge.transcript
    assert rows[0] == {"task": "Ship it."}
    assert [row["calls"][0]["result"] for row in rows[1:]] == [
        f"The read tool found notes on chapter-{step}." for step in range(5)
    ]
    await agent.run(1)
    await proxy.restart()
    assert await agent.run() == "Done."
    assert agent.actions == ["forward"] * 6 + ["nudge"] + ["forward"] * 3
    guided = [[GUIDANCE in text for text in seen.texts] for seen in upstream.seen]
    assert [sum(one) for one in guided] == [0] * 6 + [1] * 4
    assert len({one.index(True) for one in guided[6:]}) == 1
    assert len(judge.asked) == 1


FAULTS = {
    "babbling": ({"text": "<html>"}, "unreadable"),
    "no choices": ({"text": '{"choices": 7, "usage": []}'}, "unreadable"),
    "endless": ({"body": b" " * (2 << 20)}, "unreadable"),
    "failing": ({"status": 500, "text": KEY}, "failed"),
    "redirecting": ({"status": 307, "headers": {"Location": "/elsewhere"}}, "failed"),
    "nonsense": (None, "unreadable"),
    "dead": (None, "failed"),
    "hanging": (None, None),
}


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_broken_reviewer_changes_nothing(
    proxy, upstream, judge, new_agent, fault, unused_tcp_port, caplog
):
    response, result = FAULTS[fault]
    judge.says('{"status": "catastrophe", "guidance": "Panic."}')
    if response:
        judge.server.answer_with(**response)
    if fault == "hanging":
        judge.waits()
    dead = {"base_url": f"http://127.0.0.1:{unused_tcp_port}/v1"} if fault == "dead" else {}
    await judge.appoint(action="halt", upstream=dead)
    agent, upstream.script = new_agent(), healthy(8)
    await agent.run(6)
    await (judge.has_finished() if result else judge.is_asked())
    assert await agent.run() == "Done."
    assert [one.raw for one in upstream.received] == agent.sent
    assert agent.actions == ["forward"] * 9
    assert len(judge.asked) == (fault != "dead")
    assert await proxy.metric("reviews_total", result=result) == bool(result)
    assert await proxy.metric("failed_open_total", part="reviewer") == bool(result)
    assert KEY not in caplog.text


async def test_a_slow_reviewer_is_given_up_on(proxy, judge):
    judge.waits()
    await judge.appoint(timeout_s=0.05)
    await reviewed(proxy, judge)
    assert await proxy.metric("reviews_total", result="timeout") == 1


async def test_a_review_that_times_out_has_its_question_counted(proxy, judge):
    judge.waits()
    await judge.appoint(timeout_s=0.05, sections={"prices": {"small": {"input": 1, "output": 1}}})
    await reviewed(proxy, judge)
    assert await proxy.metric("cost_usd_total", by="reviewer") > 0


async def test_a_late_verdict_waits_for_a_new_step_and_a_resend_agrees(proxy, upstream, judge):
    judge.says(verdict("concern"))
    go = judge.waits()
    await judge.appoint()
    await proxy.send_each(reading(7))
    go.set()
    await judge.has_finished()
    assert (await proxy.send(reading(7))).action == "forward"
    assert (await proxy.send(reading(8))).action == "nudge"
    await proxy.restart()
    assert (await proxy.send(reading(8))).action == "nudge"
    assert upstream.received[-1].raw == upstream.received[-2].raw
    assert len(judge.asked) == 1


async def test_a_verdict_gives_way_to_a_person_who_has_spoken_since(proxy, judge):
    judge.says(verdict("problem"))
    await judge.appoint(action="halt")
    await reviewed(proxy, judge)
    said = [{"role": "assistant", "content": "Read on?"}, chat.user("Yes, all of the chapters.")]
    assert (await proxy.send([*reading(5), *said])).action == "forward"
    assert (
        await proxy.send([*reading(5), *said, *chat.step("z", "read", "Z")])
    ).action == "forward"


async def test_a_problems_halt_sticks_until_a_person_speaks(proxy, upstream, judge):
    judge.says(verdict("problem"), verdict("ok"))
    placement = {"nudge_placement": "developer"}
    await judge.appoint(action="halt", default=placement, policy={"halt": {"form": "wrap_up"}})
    await reviewed(proxy, judge)
    halt = (await proxy.send(reading(6))).body["choices"][0]["message"]
    assert halt["content"].startswith(PREFIX) and ASSESSMENT in halt["content"]
    assert upstream.last.messages[-1]["role"] == "developer"
    assert ASSESSMENT.encode() not in upstream.last.raw
    await proxy.restart()
    assert (await proxy.send(reading(6))).body["choices"][0]["message"] == halt
    assert (await proxy.send(reading(7))).action == "halt"
    resumed = await proxy.send([*reading(7), halt, chat.user("Read the last chapter too.")])
    assert resumed.action == "forward"


async def test_a_halted_run_can_be_resumed_by_command(proxy, judge):
    judge.says(verdict("problem"), verdict("ok"))
    await judge.appoint(action="halt")
    await reviewed(proxy, judge)
    halt = await proxy.send(reading(6))
    await proxy.api(f"runs/{halt.run}/commands", {"command": "resume"})
    actions = [(await proxy.send(reading(steps))).action for steps in (6, 7)]
    assert [halt.action, *actions] == ["halt", "forward", "forward"]


@pytest.mark.parametrize("action", ["nudge", "ask"])
async def test_guidance_never_goes_in_a_developer_message(proxy, upstream, judge, action):
    judge.says(verdict("problem"))
    await judge.appoint(action=action, default={"nudge_placement": "developer"})
    await reviewed(proxy, judge)
    request = asyncio.create_task(proxy.send(reading(6)))
    if action == "ask":
        hold = await proxy.next_hold()
        assert ASSESSMENT in hold["reason"]
        await proxy.api(f"holds/{hold['id']}", {"decision": "nudge"})
    assert (await request).action == action
    assert (await proxy.send(reading(7))).action == "forward"
    assert [one["role"] for one in upstream.last.messages if GUIDANCE in str(one)] == ["user"]


@pytest.mark.parametrize("policy", [{"mode": "shadow"}, {"control_group": 1}])
async def test_in_shadow_a_problem_is_only_recorded(proxy, upstream, judge, policy):
    judge.says(verdict("problem"))
    await judge.appoint(action="halt", policy=policy)
    await reviewed(proxy, judge)
    assert [(await proxy.send(reading(steps))).action for steps in (6, 7)] == ["forward"] * 2
    assert await proxy.metric("interventions_total", watcher="reviewer", mode="shadow") == 1


async def test_reviews_are_limited_in_number_and_concurrency(proxy, judge):
    go = judge.waits()
    await judge.appoint(every=1, max_concurrent=2, max_reviews=3)
    for task in ("One.", "Two.", "Three."):
        await proxy.send_each(reading(1, task))
    await judge.is_asked(2)
    go.set()
    await judge.has_finished()
    assert await proxy.metric("reviews_total", result="busy") == 1
    for steps in range(2, 7):
        await proxy.send(reading(steps, "One."))
        await judge.has_finished()
    assert len(judge.asked) == 2 + 2


async def test_a_key_that_no_upstream_has_accepted_gets_no_review(proxy, upstream, judge):
    upstream.answer_with(status=401)
    await judge.appoint()
    await reviewed(proxy, judge)
    assert not judge.asked


async def test_its_cost_is_counted_apart(proxy, judge):
    await judge.appoint(sections={"prices": {"small": {"input": 10, "output": 100}}})
    await reviewed(proxy, judge)
    assert await proxy.metric("cost_usd_total", by="reviewer") == pytest.approx(0.001 + 0.0007)
    assert await proxy.metric("tokens_total", kind="input") == 6 * 100


@pytest.mark.parametrize(
    ("settings", "usd"), [({}, 0.25), ({"priced_as": "local"}, 0), ({"trust_cost": True}, 0.3)]
)
async def test_its_cost_is_that_at_its_own_upstream(proxy, judge, settings, usd):
    reply = json.dumps({"usage": {"prompt_tokens": 100_000}}).encode()
    judge.server.answer_with(body=reply, headers={"x-litellm-response-cost": "0.3"})
    await judge.appoint(model="gpt-4o", upstream=settings)
    await reviewed(proxy, judge)
    assert await proxy.metric("cost_usd_total", by="reviewer") == pytest.approx(usd)


@pytest.mark.parametrize("own_key", [None, "dummy-key-of-the-judge"])
async def test_it_gets_its_own_key_or_none(proxy, upstream, judge, monkeypatch, own_key):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: ambient\nAuthorization: ambient")
    for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, upstream.url)
    monkeypatch.setenv("NO_PROXY", "")
    monkeypatch.setenv("JUDGE_KEY", own_key or "")
    await judge.appoint(upstream={"api_key_env": own_key and "JUDGE_KEY"}, every=1)
    leak = f"KEY={KEY} JUDGE_KEY={own_key} OTHER=sk-{'a' * 30}"
    await proxy.send_each([chat.user(leak), *chat.step("c", "env", leak, of=leak)])
    await judge.has_finished()
    (asked,) = judge.asked
    assert asked.headers.get("Authorization") == (own_key and f"Bearer {own_key}")
    assert "ambient" not in str(asked.headers)
    assert asked.raw.count(b"[redacted]") == (9 if own_key else 6)


async def test_it_goes_through_its_upstreams_outbound_proxy(proxy, upstream, judge):
    outbound = judge.server.url.removesuffix("/v1")
    await judge.appoint(upstream={"base_url": f"{upstream.url}?v=1", "proxy": outbound})
    await reviewed(proxy, judge)
    assert judge.server.last.target == f"{upstream.url}/chat/completions?v=1"


async def test_it_is_shown_findings_guidance_and_sub_agents(proxy, judge):
    await judge.appoint(instructions="Deploys need a ticket.")
    parent = await proxy.send(chat.loop(0))
    await proxy.send(reading(0, "Find the logs."), headers={"x-loopwarden-parent": parent.run})
    for steps in range(1, 6):
        await proxy.send(chat.loop(steps))
    await judge.has_finished()
    shown = json.dumps(judge.transcript)
    assert "repeat, nudge" in shown and '"earlier_guidance"' in shown and "Find the logs." in shown
    system = judge.server.last.messages[0]["content"]
    assert "Deploys need a ticket." in system and "Ship it." not in system


async def test_it_is_shown_steps_that_the_client_has_trimmed(proxy, judge):
    await judge.appoint()
    await proxy.send_each(reading(4))
    await proxy.send([chat.user("Ship it."), *reading(5)[5:]])
    await judge.has_finished()
    task, *steps = judge.transcript
    assert task == {"task": "Ship it."}
    assert [one["calls"][0]["result"] for one in steps] == [
        f"Notes on {'x' * n}." for n in range(5)
    ]


async def test_with_no_transcripts_its_assessment_is_not_stored(proxy, judge):
    judge.says(verdict("concern"))
    await judge.appoint(sections={"transcripts": "none"})
    await reviewed(proxy, judge)
    assert (await proxy.send(reading(6))).action == "nudge"
    await proxy.stop()
    stored = b"".join(file.read_bytes() for file in proxy.store.parent.iterdir())
    assert GUIDANCE.encode() in stored and ASSESSMENT.encode() not in stored


@pytest.mark.parametrize(("is_trusted", "result"), [(True, "ok"), (False, "failed")])
async def test_its_certificate_is_checked_against_the_ca_bundle(
    proxy, tmp_path, is_trusted, result
):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with serving(context) as server:
        judge, url = Judge(server, proxy), server.url.replace("http:", "https:")
        await judge.appoint(
            upstream={"base_url": url, "ca_bundle": "ca.pem" if is_trusted else None}
        )
        await reviewed(proxy, judge)
    assert await proxy.metric("reviews_total", result=result) == 1


async def test_a_reviewer_that_refuses_the_newer_limit_is_given_the_older(proxy, judge):
    async def like_mistral(request):
        if "max_completion_tokens" in judge.server.last.body:
            detail = [{"type": "extra_forbidden", "loc": ["body", "max_completion_tokens"]}]
            return web.json_response({"message": {"detail": detail}}, status=422)
        return await judge.server.play(request)

    judge.server.handler = like_mistral
    await judge.appoint()
    for task in ("Ship it.", "Ship the next."):
        await proxy.send_each(reading(5, task))
        await judge.has_finished()
    assert ["max_tokens" in one.body for one in judge.asked] == [False, True, True]
    assert await proxy.metric("reviews_total", result="ok") == 2


async def test_background_reviews_of_streamed_requests_have_their_transcript(proxy, judge):
    await judge.appoint(every=1)
    for steps in range(11):
        await proxy.send(reading(steps), stream=True)
        await judge.has_finished()
    assert await proxy.metric("reviews_total", result="ok") == 10
    assert judge.transcript[-1]["calls"][0]["result"] == f"Notes on {'x' * 9}."
