"""Changing one run's settings."""

import asyncio

import pytest

from tests.support import chat
from tests.support.operator import policy
from tests.support.scripts import healthy

LIMITS = {"rounds": 25, "run": {"usd": 5}, "day": {"tokens": 9000}}


@pytest.fixture
async def save(proxy):
    await proxy.restart(policy(watchers={"budget": LIMITS}, tools={"ask": ["pay"]}))
    run = (await proxy.send(chat.loop(0))).run

    async def save(**settings):
        """Returns the run's settings, as they are then read back."""
        assert (await proxy.api(f"runs/{run}/settings", settings)).status == 200
        return (await proxy.api(f"runs/{run}")).body["settings"]

    return save


async def test_saving_one_field_leaves_every_other(save):
    await asyncio.gather(save(budget={"run": {"usd": 9}}), save(tools={"ask": ["refund"]}))
    settings = await save(budget={"run": {"tokens": 100}})
    assert (settings["budget"]["run"]["usd"], settings["budget"]["rounds"]) == (9, 25)
    assert [rule["tool"] for rule in settings["tools"]["ask"]] == ["pay", "refund"]


@pytest.mark.parametrize(
    ("change", "rounds", "usd"),
    [
        ({"rounds": None}, 25, 9),
        ({"run": {"usd": None}}, 50, 5),
        ({"run": None}, 50, 5),
        ({"rounds": "unlimited", "run": {"usd": None}}, None, 5),
        ({"run": {"usd": "unlimited"}}, 50, None),
    ],
)
async def test_null_is_the_policys_limit_and_unlimited_is_none(save, change, rounds, usd):
    await save(budget={"rounds": 50, "run": {"usd": 9}})
    budget = (await save(budget=change))["budget"]
    assert (budget["rounds"], budget["run"]["usd"]) == (rounds, usd)


async def test_null_takes_back_any_setting_and_switches_nothing_on(save):
    before = await save(check_in={"after": None})
    assert not before["check_in"]["enabled"]
    await save(check_in={"after": 2}, breakpoints={"on_error": True}, tools={"ask": ["refund"]})
    check_in = {"after": None, "enabled": None}
    assert (
        await save(check_in=check_in, breakpoints={"on_error": None}, tools={"ask": None}) == before
    )


@pytest.mark.parametrize("scope", ["run", "day"])
async def test_the_limit_that_has_halted_a_run_can_be_raised(proxy, upstream, new_agent, scope):
    await proxy.restart(policy(watchers={"budget": {scope: {"tokens": 200}}}))
    upstream.script, agent = healthy(4), new_agent()
    assert "is spent" in await agent.run()
    await proxy.api(f"runs/{agent.runs[0]}/settings", {"budget": {scope: {"tokens": 9000}}})
    agent.say("Please read the rest.")
    assert await agent.run() == "Done."
