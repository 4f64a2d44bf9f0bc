import json

from playwright.async_api import expect

from tests.support import chat
from tests.support.judge import APPRAISAL, EXPLANATION, Judge
from tests.support.upstream import serving


async def test_why_and_the_review_are_a_models_opinion_and_can_be_asked_again(proxy, stranger):
    async with serving() as server:
        judge, page = Judge(server, proxy), stranger
        judge.says(json.dumps(EXPLANATION), json.dumps(APPRAISAL))
        await judge.appoint()
        run = (await proxy.send_each(chat.loop(1)))[-1].run
        await page.goto(proxy.service.sign_in_url)
        await expect(page.get_by_role("heading", name="Needs you")).to_be_visible()
        await page.goto(f"/#/runs/{run}")

        await page.get_by_role("button", name="deploy").click()
        await page.get_by_role("button", name="Why?").click()
        await expect(page.get_by_text(EXPLANATION["explanation"])).to_be_visible()
        await page.get_by_role("button", name="Review this run").click()
        await expect(page.get_by_role("region", name="Review")).to_contain_text("who grants access")
        await expect(page.get_by_text("A model's opinion")).to_have_count(2)

        judge.says(json.dumps({"explanation": "It had no access."}))
        await page.get_by_role("button", name="Ask again").click()
        await expect(page.get_by_text("It had no access.")).to_be_visible()
        judge.says(json.dumps(APPRAISAL | {"assessment": "It gave up."}))
        await page.get_by_role("button", name="Review again").click()
        await expect(page.get_by_role("region", name="Review")).to_contain_text("It gave up.")
