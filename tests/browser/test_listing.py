from playwright.async_api import expect

from tests.support import chat
from tests.support.agent import tools_for

SESSION = {"x-session-id": "s1"}


async def test_a_side_request_is_listed_beneath_its_run(proxy, page):
    tools = tools_for("chat", read={})
    await proxy.send([chat.user("Fix the login page.")], headers=SESSION, tools=tools)
    await proxy.send([chat.user("Write a title.")], headers=SESSION)
    await page.goto("/#/runs")
    await expect(page.locator(".runs .task a")).to_have_text(
        ["Fix the login page.", "Write a title."]
    )
    await expect(page.locator(".runs .side")).to_contain_text("Write a title.")


async def test_a_run_that_goes_on_past_its_halt_is_not_shown_as_halted(proxy, page):
    for steps in (7, 8, 9):
        reply = await proxy.send(chat.loop(steps))
    await page.goto(f"/#/runs/{reply.run}")
    await expect(page.get_by_text("The halt was bypassed")).to_be_visible()
    await expect(page.locator("[data-tone=bypassed]")).to_be_visible()
    await expect(page.locator("[data-tone=halted]")).to_have_count(0)
