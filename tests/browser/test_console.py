import asyncio
import json

from playwright.async_api import expect

from loopwarden.config.keys import digest
from tests.browser.looking import button, open_section, polls
from tests.support import chat
from tests.support.proxy import ADMIN_TOKEN
from tests.support.scripts import Move, call, healthy, stuck

CHECK_IN = "policies: {default: {watchers: {check_in: {after: 3, every: 50, action: ask}}}}"
ON_ERROR = "policies: {default: {breakpoints: {on_error: true}}}"
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


async def test_signing_in_keeps_the_address_and_hides_the_cookie(proxy, stranger):
    run = (await proxy.send(chat.loop(1))).run
    await stranger.goto(f"/#/runs/{run}")
    await stranger.get_by_label("Token").fill("wrong")
    await button(stranger, "Sign in").click()
    await expect(stranger.get_by_role("status")).to_have_text("This token is not valid.")
    await stranger.get_by_label("Token").fill(ADMIN_TOKEN)
    await stranger.keyboard.press("Enter")
    await expect(stranger.get_by_role("heading", level=1)).to_have_text("Ship it.")
    assert await stranger.evaluate("document.cookie") == ""
    await button(stranger, "Sign out").click()
    await expect(stranger.get_by_label("Token", exact=True)).to_be_visible()
    assert await stranger.context.cookies() == []


async def test_a_run_appears_and_its_loop_is_folded(page, upstream, new_agent):
    assert ADMIN_TOKEN not in page.url
    await expect(page.get_by_text("No runs yet")).to_be_visible()
    upstream.script = stuck
    await new_agent().run()
    await page.get_by_role("link", name="Ship it.").click()
    await expect(page.locator(".fold .times")).to_have_text(["×3", "×2"])
    await expect(page.locator(".event .badge")).to_have_text(
        ["Nudged", "Nudged", "Call withheld", "Call withheld", "Halted"]
    )
    await expect(page.locator(".fold .badge")).to_have_text(["evidence"] * 2)


async def test_a_card_is_decided_by_keyboard_and_polling_keeps_what_was_typed(
    proxy, page, upstream, new_agent
):
    await proxy.restart(CHECK_IN)
    upstream.script = healthy(4)
    working = asyncio.create_task(new_agent().run())
    card = page.get_by_role("article", name="Check-in")
    await expect(card).to_contain_text("3 calls")
    await card.get_by_label("Message").focus()
    await page.keyboard.type("Skip the ")
    await proxy.send(chat.loop(1, "Another task."))
    await expect(page.get_by_role("link", name="Another task.")).to_be_visible()
    await page.keyboard.type("appendix.")
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    assert await working == "Done."
    assert upstream.last.raw.count(b"Skip the appendix.") == 1
    await expect(card).to_contain_text("Nudged by admin: “Skip the appendix.”")
    await expect(page.get_by_role("heading", level=1)).to_be_focused()


async def test_a_result_is_edited_and_the_previewed_step_is_the_one_that_runs(
    proxy, page, upstream, new_agent
):
    await proxy.restart(ON_ERROR)
    upstream.script = lambda seen: Move("Shipped.") if "Live now." in seen.texts else stuck(seen)
    working = asyncio.create_task(new_agent().run())
    await page.goto(f"/#/holds/{(await proxy.next_hold())['id']}")
    await expect(page.get_by_role("heading", level=1)).to_have_text("Ship it.")
    card, preview = page.get_by_role("article"), page.get_by_role("region", name="Preview")
    await button(card, "Preview").click()
    await expect(preview).to_contain_text("deploy")
    await button(card, "Edit result").click()
    await expect(button(card, "Continue")).to_be_disabled()
    await card.get_by_label("Result").fill("Live now.")
    await polls(page, 2)
    await button(card, "Save result").click()
    await expect(preview).to_have_count(0)
    await button(card, "Preview").click()
    await expect(preview).to_contain_text("Shipped.")
    asked = len(upstream.received)
    await button(card, "Continue").click()
    assert await working == "Shipped."
    assert len(upstream.received) == asked
    await expect(card).to_contain_text("Continued by admin")


async def test_markup_shows_as_text_on_every_page(proxy, page, upstream, new_agent):
    await proxy.restart('policies: {default: {tools: {ask: ["*"]}}}')
    upstream.script = lambda seen: Move("Done.") if seen.steps else call("<i>x</i>", q=MARKUP)
    agent = new_agent(task=MARKUP, tools=lambda asked: f"{MARKUP}\u202e")
    working = asyncio.create_task(agent.run())
    card = page.get_by_role("article", name="Needs approval")
    await expect(card.get_by_role("heading")).to_have_text(MARKUP)
    await expect(card.locator(".call .tool")).to_have_text("<i>x</i>")
    await expect(card.locator(".fields dd")).to_have_text(MARKUP)
    await button(card, "Approve").click()
    await working
    await open_section(page, "Runs")
    await page.get_by_role("link", name=MARKUP).click()
    await page.locator(".entry:not(.prompt) .summary").click()
    await expect(page.locator(".inside pre").last).to_have_text(f"{MARKUP}\\u202e")
    await expect(page.locator("main :is(img, b, i)")).to_have_count(0)


async def test_a_live_run_takes_commands_and_settings_of_its_own(proxy, page, upstream, new_agent):
    upstream.script = healthy(5)
    agent = new_agent()
    await agent.run(requests=2)
    await page.goto(f"/#/runs/{agent.runs[0]}")
    commands = page.get_by_role("form", name="Commands")
    await commands.get_by_role("textbox").fill("Be brief.")
    await button(commands, "Nudge").click()
    await expect(page.locator(".event")).to_contain_text("Waits for the run's next request.")
    await page.get_by_label("Check-ins").select_option("Ask me")
    await page.get_by_label("After calls").fill("4")
    await button(page, "Save settings").click()
    await expect(page.get_by_text("Settings changed")).to_be_visible()
    working = asyncio.create_task(agent.run())
    await expect(page.get_by_role("article")).to_contain_text("4 calls")
    await expect(page.locator(".event", has_text="Be brief.")).to_contain_text("Sent.")
    await button(page, "Keep going").click()
    assert await working == "Done."


async def test_filters_follow_the_address_and_shadow_shows_what_it_would_do(proxy, page):
    await proxy.restart(shadow=True)
    await proxy.send_each(chat.loop(3, "Stuck."))
    await proxy.send(chat.loop(0, "Fine."))
    await open_section(page, "Runs")
    await page.get_by_label("Watcher").select_option("repeat")
    await expect(page.locator("td.task")).to_have_text(["Stuck."])
    await page.go_back()
    await expect(page.locator("td.task")).to_have_text(["Fine.", "Stuck."])
    await expect(page.get_by_label("Watcher")).to_have_value("")
    await page.get_by_role("link", name="Stuck.").click()
    await expect(page.locator(".event .badge")).to_have_text(["Would nudge"])
    await open_section(page, "Policies")
    await expect(page.get_by_role("region", name="default").locator(".badge")).to_have_text(
        "shadow"
    )


async def test_a_read_only_token_is_told_why_it_has_no_buttons(proxy, stranger):
    token = json.dumps({"name": "wall", "sha256": digest("looking"), "read_only": True})
    await proxy.restart(f"{ON_ERROR}\nconsole: {{tokens: [{token}]}}")
    await proxy.send(chat.loop(0))
    held = asyncio.create_task(proxy.send(chat.loop(1)))
    await stranger.goto("/#token=looking")
    await expect(stranger.get_by_role("article")).to_be_visible()
    await expect(stranger.locator("main button")).to_have_count(0)
    await expect(stranger.get_by_role("main")).to_contain_text("Your token is read-only")
    held.cancel()


async def test_an_outage_is_shown_and_the_page_recovers(proxy, page):
    await proxy.stop()
    await expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    await proxy.start()
    await expect(page.get_by_role("alert")).to_have_count(0)
    await page.goto("/#/runs/0000")
    await expect(page.get_by_role("heading", level=1)).to_have_text("There is no such run.")
