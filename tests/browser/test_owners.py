"""Seeing whose a run is, and finding it."""

from playwright.async_api import expect

from tests.browser.looking import fact, polls
from tests.console.searches import TRACE, C, send_runs
from tests.console.test_scope import KEYS, LIMITED, configured
from tests.support import chat, scripts
from tests.support.proxy import listed

MARKUP = "<img src=x onerror=alert(1)>"


def tasks(page):
    return page.locator(".runs .task > a")


async def test_a_label_in_the_list_leads_to_the_runs_that_share_it(proxy, page):
    await send_runs(proxy)
    await page.goto("/#/runs")
    await expect(page.locator(".owner").last).to_contain_text("u-1")
    await page.get_by_role("link", name="job=7").first.click()
    await expect(tasks(page)).to_contain_text(["xxx", "LOGIN"])
    await expect(tasks(page)).to_have_count(2)
    await page.get_by_role("link", name="Remove label: job=7").click()
    await expect(tasks(page)).to_have_count(3)


async def test_a_search_keeps_the_filters_and_a_poll_keeps_what_is_typed(proxy, page):
    await send_runs(proxy)
    await page.goto("/#/runs?label=job:7&label=repo")
    box = page.get_by_role("searchbox")
    await box.fill("login")
    await polls(page, 2)
    await box.press("Enter")
    await expect(tasks(page)).to_have_text(["Update the LOGIN page of Ärzte."])
    await expect(page.locator(".chosen a")).to_have_count(2)
    await page.go_back()
    await expect(box).to_have_value("")


async def test_a_run_opens_by_its_name_and_says_whose_it_is(proxy, page):
    await send_runs(proxy)
    await page.goto(f"/#/runs/{C}")
    await expect(fact(page, "Name")).to_have_text(C)
    await expect(page.get_by_role("region", name="First request")).to_contain_text(TRACE)
    await expect(fact(page, "Labels").locator("a")).to_have_text(["repo=web", "job=7", "urgent"])
    await page.get_by_role("link", name="small").click()
    await expect(tasks(page)).to_have_count(1)


async def test_claims_stay_text_and_fit_a_phone(proxy, page):
    labels = ",".join(f"{n}{MARKUP.replace('=', '%3D')}={'w' * 200}" for n in range(6))
    headers = {"x-loopwarden-run": MARKUP, "x-loopwarden-labels": labels, "user-agent": MARKUP}
    reply = await proxy.send(chat.loop(0), headers=headers, user=MARKUP, metadata={MARKUP: MARKUP})
    await page.set_viewport_size({"width": 360, "height": 740})
    for address in (f"/#/runs?user={MARKUP}", f"/#/runs/{reply.run}"):
        await page.goto(address)
        await expect(page.locator(".user-claim")).to_have_text(MARKUP)
        await expect(page.locator("main img")).to_have_count(0)
        assert await page.evaluate("document.documentElement.scrollWidth") == 360


async def test_a_limited_token_has_a_console_of_its_own_keys(proxy, upstream, stranger):
    upstream.script = scripts.stuck
    await proxy.restart(configured())
    for name, key in KEYS.items():
        for steps in range(3):
            await proxy.send(
                [chat.user(f"A task of {name}."), *chat.loop(steps)[1:]], key=key, user=name
            )
    await stranger.goto(f"{proxy.service.admin_url}/#token={LIMITED}")
    await expect(stranger.locator(".card h3")).to_have_text(["A task of ours."])
    await expect(stranger.locator(".card .owner")).to_have_text(["ours"])
    await expect(tasks(stranger)).to_have_text(["A task of ours."])


async def test_a_policy_that_a_label_can_choose_is_shown_as_in_use(proxy, page):
    await proxy.restart(f"keys: [{listed(policy_by_label={'team=a': 'strict'})}]")
    await page.goto("/#/policies")
    await expect(page.get_by_role("region", name="strict")).to_contain_text("ci (by a label)")
