"""From shadow to enforce, in the console."""

import pytest
from playwright.async_api import expect

from tests.browser.looking import button, open_section
from tests.support import chat, week

MARKUP = "<img src=x>"


@pytest.fixture
async def proxy(idle_proxy):
    return await idle_proxy.start(week.CONFIG)


def tile(page, title):
    return page.locator(".tiles > div", has=page.get_by_text(title, exact=True)).locator("dd")


async def test_the_page_gives_the_weeks_sums(proxy, page, upstream, monkeypatch):
    await week.live_through([proxy], upstream, monkeypatch)
    await open_section(page, "Report")
    tiles = {
        "Runs": ["15", "5 stalled"],
        "Spend": ["$9.00", "9.6K tokens"],
        "Stalls": ["5", "$4.20 while stalled"],
        "Would have halted": ["4", "1 of their stalls then recovered"],
        "Spent after that": ["$2.00", "$1.20 of it wasted"],
        "Marked right": ["75%", "4 of 15 findings marked"],
    }
    for title, texts in tiles.items():
        await expect(tile(page, title)).to_have_text(texts)
    chart = page.get_by_role("region", name="How stalls ended")
    await expect(chart.get_by_role("img", name=": stopped 1, still stuck 1")).to_be_visible()
    await expect(chart.locator("rect")).to_have_count(5)
    desk = page.get_by_role("region", name="By key").get_by_role("row", name="desk")
    await expect(desk.get_by_role("cell")).to_have_text(
        ["5", "$3.60", "3,852", "2", "1 (50%)", "2", "$1.10", "50%"]
    )
    await expect(page.get_by_text("they saved about $0.30")).to_be_visible()

    await page.get_by_role("link", name="Month").click()
    await expect(tile(page, "Runs").first).to_have_text("16")
    await page.get_by_label("From").fill("last week")
    await button(page, "Show").click()
    await expect(page.get_by_role("alert")).to_contain_text("since: write a time ago")
    await page.get_by_label("From").fill("7d")
    await page.get_by_label("Key").select_option("nightly")
    await page.get_by_label("Rows by label").fill("repo")
    await button(page, "Show").click()
    rows = page.get_by_role("region", name="By repo").get_by_role("rowheader")
    await expect(rows).to_have_text(["api", "web"])
    await tile(page, "Would have halted").get_by_role("link").click()
    await expect(page.get_by_role("combobox", name="Would")).to_have_value("halt")
    await expect(page.get_by_role("row").filter(has_text="would halt")).to_have_count(3)


async def test_a_finding_is_marked_wrong_and_offers_its_excuses(proxy, page, upstream):
    upstream.script = week.stuck
    options = {"key": week.KEYS["desk"], "headers": {"x-loopwarden-labels": f"repo={MARKUP}"}}
    await proxy.send_each(chat.loop(9, task=MARKUP), **options)
    await page.goto("/#/runs")
    await page.get_by_role("combobox", name="Would").select_option("halt")
    await expect(page.get_by_role("row").last).to_contain_text("would haltstill stuck")
    await page.get_by_role("link", name=MARKUP, exact=True).click()
    halt = page.locator(".event", has_text="Would halt")
    await expect(halt).to_contain_text("The run has not got past this.")
    await button(halt, "Wrong").click()
    await expect(halt).to_contain_text("Marked wrong by admin")
    await expect(halt.locator("pre").first).to_contain_text("trial: tools: exempt: - deploy")
    await button(halt, "Right").click()
    await expect(halt.locator("pre")).to_have_count(0)
    await page.goto("/#/report?by=label:repo")
    await expect(tile(page, "Marked right").first).to_have_text("100%")
    await expect(page.get_by_role("rowheader", name=MARKUP)).to_have_count(2)
