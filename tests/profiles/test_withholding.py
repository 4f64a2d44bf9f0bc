"""Withholding against each provider's rules, with the steps that follow it."""

import pytest

from tests.support.profiles.table import PROFILES
from tests.support.scripts import ERROR, Call, Move, run_tool

PATH = "production"
# Each of the computer's screenshots differs from the last, so that run is never stuck.
MODELS = [model for model in PROFILES if model != "openai-computer"]


def rescued(seen):
    """Goes to one place for as long as it can. A profile may spell that call as another tool's."""
    has_moved = any("found notes" in text for text in seen.texts)
    if has_moved or "deploy" not in seen.tools or "did not run" in seen.texts[-1]:
        return Move("Elsewhere. ", (Call("read", {"path": f"chapter-{seen.steps}"}),))
    return Move("Again. ", (Call("deploy", {"path": PATH}),))


def tools(call):
    return ERROR if PATH in str(call.arguments) else run_tool(call)


@pytest.mark.parametrize(
    ("model", "dialect"),
    [(model, dialect) for model in MODELS for dialect in PROFILES[model].dialects],
)
async def test_a_run_goes_on_after_a_call_is_withheld(upstream, new_agent, model, dialect, stream):
    upstream.profiles, upstream.script = PROFILES, rescued
    style = PROFILES[model].speaker(dialect)
    agent = new_agent(style=style, stream=stream, model=model, tools=tools)
    agent.offer(deploy={}, read={})
    assert await agent.run(10) is None
    were_stuck = [PATH in str(one.arguments) for one in agent.calls]
    assert were_stuck == [True] * 6 + [False] * 4
    assert agent.actions[6:] == ["withhold"] + ["forward"] * 3
    assert upstream.seen[-1].tools == ("deploy", "read")
    refusals = len(upstream.refusals)
    assert refusals == 0 or model in ("qwen", "mistral"), upstream.refusals
    await agent.run(1)
    assert len(upstream.refusals) == refusals
