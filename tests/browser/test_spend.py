import pytest
from playwright.async_api import expect

from loopwarden.trajectory.usage import Spend
from tests.browser.looking import open_section
from tests.support import chat
from tests.support.proxy import listed

CONFIG = f"""
prices: {{scripted: {{input: 1000, output: 0}}}}
policies: {{default: {{control_group: 1}}}}
keys: [{listed()}]
"""
MARKUP = "<b>Check the logs</b>"


@pytest.fixture
async def proxy(idle_proxy):
    return await idle_proxy.start(CONFIG)


async def test_spend_is_shown_for_runs_families_keys_and_groups(proxy, page):
    lead = (await proxy.send_each(chat.loop(4)))[0].run
    under = {"x-loopwarden-parent": lead}
    aide = await proxy.send([chat.user(MARKUP)], headers=under, model="unlisted")
    under = {"x-loopwarden-parent": aide.run}
    await proxy.send([chat.user("Fetch them.")], headers=under, stream=True)
    ledger = proxy.service.ledger
    ledger.balances.add(await ledger.open_run(lead), Spend(review_tokens=900, review_usd=0.02))

    await page.goto("/#/runs")
    unpriced = page.get_by_role("row").filter(has_text=MARKUP)
    await expect(unpriced).to_contain_text("unpriced")
    await expect(unpriced).not_to_contain_text("$")
    await expect(page.get_by_role("row").filter(has_text="Fetch")).to_contain_text("estimated")
    await expect(page.get_by_role("row").filter(has_text="Ship it.")).to_contain_text("$0.50")

    await page.get_by_role("link", name="Ship it.").click()
    family = page.get_by_role("region", name="Sub-agents")
    names = ["This run", MARKUP, "Fetch them.", "Total of 3 runs"]
    await expect(family.get_by_role("rowheader")).to_have_text(names)
    await expect(family.get_by_role("row").last).to_contain_text("≥ $0.52$0.02 for 900 tokens")
    await family.get_by_role("link", name=MARKUP).click()
    await expect(page.get_by_role("link", name=lead)).to_be_visible()

    await open_section(page, "Report")
    by_key = page.get_by_role("region", name="By key").get_by_role("row").last
    await expect(by_key).to_contain_text("estimatedunpriced≥ $0.52")
    await expect(page.get_by_text("and $0.02 on reviews")).to_be_visible()
    control = page.get_by_role("row").filter(has_text="ci: Control").get_by_role("cell")
    await expect(control).to_have_text(["3", "1 (33%)", "1 (100%)", "214", "$0.20"])
