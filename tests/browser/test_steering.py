"""Commands to a run, and its own settings."""

import pytest
from playwright.async_api import expect

from tests.browser.looking import button, fact
from tests.support.operator import policy
from tests.support.scripts import call, healthy


@pytest.fixture
def open_run(proxy, page, upstream, new_agent):
    """Opens the page of an agent that has made two requests under these settings."""

    async def open_run(**settings):
        await proxy.restart(policy(**settings))
        upstream.script = healthy(5)
        agent = new_agent()
        await agent.run(requests=2)
        await page.goto(f"/#/runs/{agent.runs[0]}")
        await expect(page.get_by_role("heading", name="Timeline")).to_be_visible()
        return agent

    return open_run


async def save(page):
    async with page.expect_request("**/settings") as sent:
        await button(page, "Save settings").click()
    return (await sent.value).post_data_json


async def test_saving_sends_only_what_was_changed(page, open_run, operator):
    agent = await open_run()
    await page.get_by_label("Rounds a turn").fill("50")
    assert await save(page) == {"budget": {"rounds": 50}}
    await expect(page.locator(".change")).to_have_text(["Rounds a turn: 50"])
    await page.get_by_label("Pause on any tool error").check()
    await operator.adjust(agent.runs[0], budget={"rounds": 70}, tools={"ask": ["refund"]})
    await expect(page.get_by_label("Ask before these tools run")).to_have_value("refund")
    await expect(page.get_by_label("Rounds a turn")).to_have_value("70")
    assert await save(page) == {"breakpoints": {"on_error": True}}
    await expect(page.locator(".change").last).to_have_text("Pause on any tool error: on")


async def test_an_emptied_field_returns_to_the_policys_limit(page, open_run):
    await open_run(watchers={"budget": {"rounds": 30}})
    rounds = page.get_by_label("Rounds a turn")
    await rounds.fill("50")
    await save(page)
    await expect(fact(page, "Limits")).to_have_text("50 rounds a turn")
    await rounds.fill("")
    await save(page)
    await expect(fact(page, "Limits")).to_have_text("30 rounds a turn")
    await expect(rounds).to_have_value("30")
    await expect(page.locator(".change").last).to_have_text("Rounds a turn: as in the policy")


async def test_the_limit_that_binds_is_shown_and_can_be_raised(page, open_run):
    agent = await open_run(watchers={"budget": {"run": {"rounds": 3}, "day": {"usd": 2.5}}})
    await expect(fact(page, "Limits")).to_have_text(
        "1,000 rounds a turn; 3 rounds for the run; 2.5 dollars a day for the key"
    )
    await page.get_by_label("Rounds for the run").fill("20")
    await save(page)
    await expect(fact(page, "Limits")).to_contain_text("20 rounds for the run")
    assert await agent.run() == "Done."


@pytest.mark.parametrize("command", ["Nudge", "Stop"])
async def test_a_double_click_is_one_command(proxy, page, open_run, command):
    agent = await open_run()
    await page.get_by_label("Your words").fill("Be brief.")
    await button(page, command).hover()
    for count in (1, 2):  # The first has been answered by the time of the second.
        await page.mouse.down(click_count=count)
        await page.mouse.up(click_count=count)
        await expect(page.locator(".event")).to_have_count(1)
    await page.reload()
    commands = (await proxy.api(f"runs/{agent.runs[0]}")).body["commands"]
    assert [(one["command"], one["message"]) for one in commands] == [
        (command.lower(), "Be brief.")
    ]


async def test_resume_is_offered_only_where_it_does_something(page, upstream, open_run, operator):
    agent = await open_run(tools={"ask": ["refund"]})
    commands = page.get_by_role("form", name="Commands")
    resume = button(commands, "Resume")
    await expect(resume).to_have_count(0)
    await button(commands, "Stop").click()
    await resume.click()
    await expect(resume).to_have_count(0)
    upstream.script = lambda seen: call("refund", amount=5)
    operator.start(agent)
    await expect(page.get_by_role("article", name="Needs approval")).to_be_visible()
    await expect(resume).to_have_count(0)


async def test_a_nudge_on_a_paused_run_says_that_it_resumes(page, open_run, operator):
    agent = await open_run()
    await operator.command(agent.runs[0], "pause")
    working = operator.start(agent)
    await expect(button(page.get_by_role("article"), "Nudge and go on")).to_be_visible()
    await button(page, "Nudge and resume").click()
    assert await working == "Done."
