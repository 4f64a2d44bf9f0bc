"""`--max-usd` bounds all that is spent through the proxy."""

import pytest

from tests.support import chat
from tests.support.operator import policy
from tests.support.proxy import listed
from tests.support.scripts import PREFIX, healthy
from tests.support.speakers import DIALECTS

# Each reply costs a dollar.
PRICE = {"input": 0, "output": 1_000_000 / chat.USAGE["completion_tokens"]}
PRICES = f"prices: {{scripted: {PRICE}}}\n"
REACHED = "The command has spent the $2.00 that `--max-usd` allows."


@pytest.mark.parametrize(
    "settings", ["{}", "{mode: shadow}", "{mode: off}", "{halt: {form: wrap_up}}"]
)
async def test_runs_and_keys_share_the_limit_under_any_policy(proxy, upstream, new_agent, settings):
    await proxy.restart(f"{PRICES}policies: {{default: {settings}}}", max_usd=2)
    assert await new_agent(task="First.", key="another-dummy-key").run() == "Done."
    upstream.script = healthy(9)
    for task in ("Second.", "Third."):
        assert (await new_agent(task=task).run()).endswith(REACHED)
    assert len(upstream.received) == 2


@pytest.mark.parametrize("style", DIALECTS)
async def test_no_instruction_and_no_person_lifts_it(proxy, upstream, agent, operator):
    await proxy.restart(PRICES, max_usd=0.000001)
    upstream.script = healthy(9)
    assert (await agent.run()).startswith(PREFIX)
    agent.say("Go on.")
    await agent.run()
    await operator.command(agent.runs[0], "resume")
    agent.say("Go on now.")
    assert "$0.000001 that" in await agent.run()
    assert (agent.actions, len(upstream.received)) == (["forward", *["halt"] * 3], 1)
    assert await operator.state(agent.runs[0]) == "halted"


async def test_a_resend_is_not_free(proxy, upstream):
    await proxy.restart(PRICES, max_usd=1)
    actions = [(await proxy.send(chat.loop(1))).action for _ in range(2)]
    assert (actions, len(upstream.received)) == (["forward", "halt"], 1)


async def test_a_model_with_no_price_is_never_asked(proxy, upstream, new_agent):
    await proxy.restart(policy(mode="shadow"), max_usd=2)
    assert "no known price, so `--max-usd` cannot count it" in await new_agent().run()
    assert not upstream.received
    assert await new_agent(model="gpt-4o", task="Again.").run() == "Done."


@pytest.mark.parametrize(("cost", "asked", "reason"), [(1, 2, REACHED), (0, 1, "no known price")])
async def test_a_trusted_upstream_is_relied_on_while_it_states_costs(
    proxy, upstream, new_agent, monkeypatch, cost, asked, reason
):
    gateway = "upstreams: {gateway: {base_url: $UPSTREAM, trust_cost: true}}"
    await proxy.restart(f"{gateway}\nkeys: [{listed(upstream='gateway')}]", max_usd=2)
    monkeypatch.setattr(chat, "USAGE", chat.USAGE | {"cost": cost})
    answers = [await new_agent(task=f"Ship part {number}.").run() for number in range(3)]
    assert answers[:asked] == ["Done."] * len(upstream.received)
    assert reason in answers[asked]
