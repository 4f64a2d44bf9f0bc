"""`make screenshots`: pictures of every page, and how long the largest pages take to appear."""

import asyncio
import os
import time
from pathlib import Path

from playwright.async_api import expect

from tests.console.crowd import crowd
from tests.support import chat, week
from tests.support.operator import policy
from tests.support.proxy import listed
from tests.support.scripts import Call, Move, call

FOLDER = Path(os.environ.get("SCREENSHOTS", "build/screenshots"))
SIZES = {"wide": {"width": 1280, "height": 800}, "narrow": {"width": 390, "height": 800}}
KEYS = {name: f"dummy-key-of-{name}" for name in ("nightly", "desk", "trial", "debug")}
CONFIG = f"""
policies:
  nightly: {{escalation: {{last_resort: ask}}}}
  desk:
    watchers: {{check_in: {{after: 6, action: ask}}}}
    tools: {{ask: ["delete_*"]}}
  trial: {{mode: shadow}}
  debug: {{breakpoints: {{on_error: true}}}}
keys: [{", ".join(listed(name, key, policy=name) for name, key in KEYS.items())}]
"""
RESULTS = {
    "deploy": "Error: 401 the access token for staging has expired",
    "run_tests": "FAILED tests/test_invoice.py::test_rounding - assert 10.01 == 10.0",
    "edit_file": "Edited billing/invoice.py",
    "git_log": "4f2a91c Round invoice totals once, at the end",
    "build": "Built billing:2.4.1 in 38 s",
}
RELEASE = [
    call("git_log", branch="main"),
    call("read_file", path="deploy/staging.yaml"),
    call("build", image="billing", tag="2.4.1"),
    *[call("deploy", service="billing", target="staging")] * 20,
]
CYCLE = [call("edit_file", path="billing/invoice.py"), call("run_tests", path="tests")] * 4
SURVEY = [call("read_file", path=f"docs/{name}.md") for name in "abcdefgh"]
RUNS = {
    "Summarise what changed in the API docs.": ("nightly", SURVEY[:3]),
    "Fix the rounding of invoice totals.": ("trial", CYCLE),
    "Release billing 2.4.1 to staging, and check that it is healthy.": ("nightly", RELEASE),
    "Find every page that mentions the old rate limits.": ("desk", SURVEY),
    "Remove last year's preview buckets.": ("desk", [call("delete_bucket", name="preview-eu")]),
    "Find out why the invoice test fails.": ("debug", [SURVEY[0], CYCLE[1], CYCLE[0]]),
}


def script(seen):
    moves = RUNS[seen.texts[0]][1]
    return moves[seen.steps] if seen.steps < len(moves) else Move("Done.")


def tools(asked):
    return RESULTS.get(asked.tool) or f"Read the contents of {asked.arguments['path']}"


async def photograph(page, name, address, shows, full_page=True):
    await page.goto(address)
    await expect(page.get_by_text(shows).first).to_be_visible()
    for size, viewport in SIZES.items():
        await page.set_viewport_size(viewport)
        await page.wait_for_timeout(100)  # A card that has just moved dims its buttons for a while.
        await expect(page.locator('button[aria-disabled="true"]')).to_have_count(0)
        for scheme in ("light", "dark"):
            await page.emulate_media(color_scheme=scheme)
            await page.screenshot(path=FOLDER / f"{name}-{size}-{scheme}.png", full_page=full_page)
        assert await page.evaluate("document.documentElement.scrollWidth") == viewport["width"]


async def test_every_page_fits_its_width(proxy, stranger, upstream, new_agent):
    await proxy.restart(CONFIG)
    await photograph(stranger, "sign-in", "/", "Token")
    await photograph(stranger, "empty", proxy.service.sign_in_url, "No runs yet")
    upstream.script = script
    agents = [new_agent(task=task, key=KEYS[key], tools=tools) for task, (key, _) in RUNS.items()]
    working = [asyncio.create_task(agent.run()) for agent in agents]
    await expect(stranger.get_by_role("article")).to_have_count(4)
    holds = {hold["kind"]: hold["id"] for hold in (await proxy.api("holds")).body["holds"]}
    await proxy.api(f"holds/{holds['breakpoint']}/preview", {})
    await photograph(stranger, "home", "/#/", "next action")
    await photograph(stranger, "runs", "/#/runs", "Watcher")
    await photograph(stranger, "stall", f"/#/holds/{holds['stall']}", "Timeline")
    await photograph(stranger, "shadow", f"/#/runs/{agents[1].runs[0]}", "Would nudge")
    await photograph(stranger, "policies", "/#/policies", "Every setting")
    for task in working:
        task.cancel()


async def test_the_state_of_things_fits_its_width(proxy, page, upstream, new_agent, operator):
    budget = {"run": {"rounds": 3, "tokens": 20_000}}
    await proxy.restart(policy(tools={"ask": ["refund"]}, watchers={"budget": budget}))
    letter = "Dear Zoë,\n\n" + "We are sorry that your order came late. " * 30
    refund = Call("refund", {"letter": letter, "amount": 9000, "order": {"id": "A-1042"}})
    moves = {
        "Refund the postage.": call("refund", amount=5, currency="EUR"),
        "Refund Zoë's order.": Move(calls=(refund, Call("close_ticket", {"ticket": 311}))),
    }
    upstream.script = lambda seen: moves.get(seen.texts[0]) or Move("Refunded.")
    working = []
    for task in moves:
        working.append(operator.start(new_agent(task=task)))
        await expect(page.get_by_role("article")).to_have_count(len(working))
    working[1].cancel()
    moves.clear()
    await operator.decide(await operator.hold(), "refuse", "It was not ours.")
    await photograph(page, "approvals", "/#/", "Ended")

    summary = Move("I read three of the eight pages. None mentions the old limits.")
    upstream.script = lambda seen: SURVEY[seen.steps] if seen.may_call else summary
    halted, failed = new_agent(task="Read the docs.", tools=tools), new_agent(tools=tools)
    halted.offer(read_file={"path": {"type": "string"}})
    await halted.run()
    await operator.adjust(halted.runs[0], budget={"run": {"rounds": 10}}, check_in={"after": 8})
    await photograph(page, "wrap-up", f"/#/runs/{halted.runs[0]}", "Settings changed")
    await failed.run(requests=1)
    upstream.answer_with(status=500, text='{"error": {"message": "The server had an error."}}')
    await asyncio.gather(failed.run(), return_exceptions=True)
    upstream.handler, upstream.script = None, lambda seen: Move("Shipped 2.4.1.\nAll checks pass.")
    await failed.run()
    await proxy.reconfigure(policy(wachers={}))
    await photograph(page, "answer", f"/#/runs/{failed.runs[0]}", "was refused")
    await page.evaluate("document.documentElement.style.fontSize = '200%'")
    await page.screenshot(path=FOLDER / "large-text.png")


async def test_owners_fit_their_width(proxy, page, upstream):
    await proxy.restart(policy(tools={"ask": ["delete_*"]}))
    upstream.script, sending = script, []
    for number, task in enumerate(list(RUNS)[:5]):
        headers = {
            "x-loopwarden-run": f"nightly-{2031 + number}",
            "x-loopwarden-labels": "team=billing,repo=api,branch=main,job=77,region=eu,urgent",
            "traceparent": f"00-{'4bf92f35' * 4}-{'1' * 16}-01",
        }
        claims = {"headers": headers, "user": "u-1042", "metadata": {"ticket": "A-7"}}
        sending.append(proxy.send([chat.user(task)], **(claims if number % 2 == 0 else {})))
    working = asyncio.gather(*sending)
    await photograph(page, "owners-home", "/#/", "Needs approval")
    await photograph(page, "owners-runs", "/#/runs", "Watcher")
    await photograph(page, "owners-search", "/#/runs?q=docs&label=repo:api&user=u-1042", "×")
    await photograph(page, "owners-run", "/#/runs/nightly-2031", "Timeline")
    await proxy.api(f"holds/{(await proxy.next_hold())['id']}", {"decision": "approve"})
    await working


async def test_a_week_in_shadow_fits_its_width(proxy, page, upstream, monkeypatch):
    await proxy.restart(week.CONFIG)
    runs = await week.live_through([proxy], upstream, monkeypatch)
    await photograph(page, "report", "/#/report", "The costliest stalls")
    await photograph(page, "would-halt", "/#/runs?would=halt", "gave up")
    recovered = next(run for job, run in runs.items() if job.course is week.RECOVERS)
    await photograph(page, "marked-wrong", f"/#/runs/{recovered}", "narrowest")


async def test_the_largest_pages_appear(proxy, page):
    messages = [chat.user("Read everything.")]
    for n in range(1000):
        messages += chat.step(f"call_{n}", "read", f"Part {n}: {'text ' * 80}", path=f"part-{n}")
    await crowd(proxy, 10_000)
    run = (await proxy.send(messages)).run
    pages = {
        "/#/": "tbody tr",
        "/#/runs": "tbody tr",
        "/#/runs?state=held": ".calm",
        f"/#/runs/{run}": ".entry",
    }
    for address, shown in pages.items():
        await page.goto("about:blank")
        started = time.perf_counter()
        await page.goto(address)
        await page.wait_for_selector(shown)
        print(f"{address}: {time.perf_counter() - started:.2f} s")
    await photograph(page, "long", f"/#/runs/{run}", "Show earlier", full_page=False)
