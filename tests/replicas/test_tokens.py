"""A refreshed token that reaches another replica."""

import pytest

from tests.support import scripts
from tests.support.tokens import FRESHER, check_tokens, issue_random_ids, refresh


@pytest.mark.parametrize("style", ["chat", "messages", "chained"])
async def test_a_run_changes_hands_on_every_replica(fleet, upstream, monkeypatch, style, stream):
    issue_random_ids(monkeypatch)
    check_tokens(upstream)
    upstream.script = scripts.thoughtful(scripts.stuck)
    await fleet.start()
    agent = fleet.agent(style=style, stream=stream)
    await agent.run(4)
    refresh(agent)
    await agent.run(3)
    refresh(agent, FRESHER)
    await agent.run()
    assert (len(set(agent.runs)), agent.actions.index("halt")) == (1, 8)
    assert (upstream.seen[-1].nudges, upstream.refusals) == (scripts.LADDER_NOTES, [])
