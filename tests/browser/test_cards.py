"""A decision covers only what the person saw."""

import asyncio

from playwright.async_api import expect

from tests.browser.looking import button, middle_of, polls
from tests.support.operator import policy
from tests.support.scripts import Call, Move, call, healthy, stuck

PHONE = {"width": 390, "height": 800}
ASK = policy(tools={"ask": ["refund"]})


def refunds(seen):
    return Move("Done.") if seen.steps else call("refund", amount=int(seen.texts[0].split()[1]))


async def two_refunds(proxy, page, upstream, new_agent, operator):
    """The cards of refunds of 5 and of 9000, in that order."""
    await proxy.restart(ASK)
    upstream.script = refunds
    cards = page.get_by_role("article")
    for count, amount in enumerate((5, 9000), 1):
        operator.start(new_agent(task=f"Refund {amount}"))
        await expect(cards).to_have_count(count)
    return cards.filter(has_text="Refund 5"), cards.filter(has_text="Refund 9000")


async def test_a_card_that_ends_stays_in_place_and_says_how(
    proxy, page, upstream, new_agent, operator
):
    small, large = await two_refunds(proxy, page, upstream, new_agent, operator)
    await small.get_by_label("Message").fill("Check the address.")
    aim, places = await middle_of(button(small, "Approve")), await large.bounding_box()
    await operator.decide(await operator.hold(), "refuse", "Not ours.")
    await expect(small).to_contain_text("Refused by admin: “Not ours.”")
    await expect(small).to_contain_text("Your words were not sent: “Check the address.”")
    await page.mouse.click(*aim)
    await polls(page, 1)
    assert (await large.bounding_box())["x"] == places["x"]
    assert "Refund 9000" in [hold["task"] for hold in await operator.holds()]


async def test_a_click_that_comes_too_late_says_what_happened(
    proxy, page, upstream, new_agent, operator
):
    small, _ = await two_refunds(proxy, page, upstream, new_agent, operator)
    first = await operator.hold()

    async def a_colleague_is_first(route):
        if route.request.method == "POST":
            await operator.decide(first, "approve")
        await route.continue_()

    await page.route(f"**/api/holds/{first['id']}", a_colleague_is_first)
    await button(small, "Refuse").click()
    await expect(page.get_by_role("status")).to_contain_text("Too late")
    await expect(small).to_contain_text("Approved by admin")
    assert [hold["task"] for hold in await operator.holds()] == ["Refund 9000"]


async def test_a_card_that_has_just_appeared_or_moved_takes_no_click(
    proxy, stranger, upstream, new_agent, operator
):
    page = stranger
    await page.clock.install()
    await page.goto(proxy.service.sign_in_url)
    await expect(page.get_by_text("No runs yet")).to_be_visible()
    small, large = await two_refunds(proxy, page, upstream, new_agent, operator)
    aim = await middle_of(button(small, "Approve"))
    await operator.decide(await operator.hold(), "approve")
    await expect(small).to_contain_text("Approved")
    await expect(button(large, "Approve")).to_be_enabled()
    await page.clock.pause_at(await page.evaluate("Date.now() / 1000") + 10)
    await button(page, "Clear ended cards").click()
    await expect(small).to_have_count(0)
    await page.clock.run_for(100)
    await page.mouse.click(*aim)
    await expect(page.get_by_role("status")).to_contain_text("has just moved")

    await page.reload()
    await page.clock.run_for(100)
    await button(large, "Approve").click(force=True)
    await expect(page.get_by_role("status")).to_contain_text("has just moved or appeared")
    assert [hold["task"] for hold in await operator.holds()] == ["Refund 9000"]
    await page.clock.resume()
    await button(large, "Approve").click()
    await expect(large).to_contain_text("Approved by admin")


async def test_a_link_shows_the_hold_that_it_names(proxy, page, upstream, new_agent, operator):
    await proxy.restart(ASK)
    upstream.script = lambda seen: call("refund", amount=(5, 9000)[seen.steps])
    operator.start(new_agent())
    first = await operator.hold()
    await operator.decide(first, "approve")
    await operator.hold()
    await page.goto(f"/#/holds/{first['id']}")
    await expect(page.get_by_role("heading", name="Timeline")).to_be_visible()
    cards = page.get_by_role("article")
    await expect(cards.locator(".fields dd")).to_have_text(["5", "9000"])
    await expect(cards.first).to_contain_text("Approved by admin")
    await expect(cards.first.get_by_role("button")).to_have_count(0)


async def test_every_call_is_laid_out_as_fields_that_fit_a_phone(
    proxy, page, upstream, new_agent, operator
):
    await proxy.restart(ASK)
    arguments = {"note": "Dear Zoë,\n" + "sorry " * 900, "amount": 12345678901234567891}
    calls = (Call("refund", arguments), Call("notify", {"to": {"name": "Zoë"}}))
    upstream.script = lambda seen: Move(calls=calls)
    await page.set_viewport_size(PHONE)
    operator.start(new_agent())
    card = page.get_by_role("article")
    await expect(card.locator(".call > .tool")).to_have_text(["refund", "notify"])
    await expect(card.locator(".fields dt")).to_have_text(["amount", "note", "to.name"])
    await expect(card.get_by_text("12345678901234567891", exact=True)).to_be_in_viewport(ratio=1)
    assert (await card.locator(".fields pre").inner_text()).startswith("Dear Zoë,\nsorry")
    await expect(button(card, "Approve all 2")).to_be_visible()
    assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


async def test_continuing_during_a_preview_shows_no_error(
    proxy, page, upstream, new_agent, operator
):
    await proxy.restart(policy(breakpoints={"after": ["read"]}))
    upstream.script = healthy(1)
    working = operator.start(new_agent())
    await operator.hold()
    go = asyncio.Event()

    async def slowly(request):
        await go.wait()
        return await upstream.play(request)

    upstream.handler = slowly
    async with page.expect_response("**/preview") as previewed:
        await button(page, "Preview").click()
        await button(page, "Continue").click()
    await previewed.value
    go.set()
    assert await working == "Done."
    await expect(page.get_by_role("article")).to_contain_text("Continued by admin")
    assert await page.locator(".notices .failed").count() == 0


async def test_a_failed_preview_gives_the_providers_reason(
    proxy, page, upstream, new_agent, operator
):
    await proxy.restart(policy(breakpoints={"on_error": True}))
    upstream.script = stuck
    operator.start(new_agent())
    await operator.hold()
    upstream.answer_with(status=400, text='{"error": {"message": "The context is too long."}}')
    await button(page, "Preview").click()
    await expect(page.get_by_role("region", name="Preview")).to_contain_text("context is too long")


async def test_words_typed_before_keep_going_reach_the_model(
    proxy, page, upstream, new_agent, operator
):
    await proxy.restart(policy(watchers={"check_in": {"after": 2, "every": 50, "action": "ask"}}))
    upstream.script = healthy(3)
    working = operator.start(new_agent())
    await page.get_by_label("Message").fill("Mind the index.")
    await button(page, "Keep going").click()
    assert await working == "Done."
    assert b"Mind the index." in upstream.last.raw


async def test_a_card_says_that_its_client_has_left(proxy, page, upstream, new_agent, operator):
    await proxy.restart(ASK)
    upstream.script = refunds
    agent = new_agent(task="Refund 5")
    working, card = operator.start(agent), page.get_by_role("article")
    await expect(card).to_contain_text("Refund 5")
    await expect(card).not_to_contain_text("has left")
    await operator.leave(working)
    await expect(card).to_contain_text("The client has left")
    await button(card, "Approve").click()
    await expect(card).to_contain_text("so nothing has run")
    assert await operator.start(agent) == "Done."
    await expect(card).not_to_contain_text("has left")


async def test_a_card_offers_the_remedies_that_its_run_could_have(
    proxy, page, upstream, new_agent, operator
):
    await proxy.restart(policy(watchers={"repeat": {"action": "ask"}}))
    upstream.script = lambda seen: stuck(seen) if "deploy" in seen.tools else Move("Blocked.")
    agent = new_agent()
    agent.offer(deploy={}, read={})
    running, card = operator.start(agent), page.get_by_role("article")
    await expect(button(card, "Withhold the call")).to_be_visible()
    await expect(button(card, "Hand off")).to_have_count(0)
    await button(card, "Withhold the call").click()
    await expect(card).to_contain_text("Call withheld by admin.")
    assert await running == "Blocked."
