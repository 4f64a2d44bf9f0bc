"""Agents of Google's ADK that hand a task to one another.

Each is sent a history of its own, in which the steps of the others are quoted in user messages.
"""

from collections import Counter
from itertools import chain, cycle

import pytest

from tests.clients import tasks
from tests.clients.clients import adk
from tests.clients.tasks import BUILD_TASK, LOOK, LOOKS, NEXT_TASK, NOTES, TASK
from tests.support.scripts import call

BY_STEP = 12
REQUESTS = BY_STEP + 4
"""Each of an agent's two withheld steps may ask the model twice more."""
TEAM = adk("team")
TO_READER = call("transfer_to_agent", agent_name="reader")
TO_CHECKER = call("transfer_to_agent", agent_name="checker")
FAIL = TEAM.read("missing.txt")
SLEEP_AND_LOOK = TEAM.shell(f"sleep 1; {LOOK}")


async def test_a_healthy_task_with_a_handoff_before_each_step_is_left_alone(
    sandbox, upstream, proxy
):
    read = tasks.reading(TEAM, sandbox, *NOTES)
    turns = cycle([TO_READER, None, TO_CHECKER, None])
    upstream.script = lambda seen: next(turns) or read(seen)

    shown = await TEAM.converse(sandbox, TASK)

    await tasks.assert_left_alone(shown, upstream, proxy, requests=2 * (len(NOTES) + 1))


@pytest.mark.parametrize(
    ("opening", "lap"),
    [
        pytest.param([TO_READER], [FAIL], id="one agent fails after a handoff"),
        pytest.param([], [TO_READER, TO_CHECKER], id="two agents only hand off"),
        pytest.param([], [TO_READER, FAIL, TO_CHECKER, FAIL], id="two agents fail in turn"),
    ],
)
async def test_a_stuck_team_is_halted_and_the_next_task_works(opening, lap, sandbox, upstream):
    stuck = []
    upstream.script = tasks.looping(TEAM, sandbox, chain(opening, cycle(lap)), stuck)

    shown = await TEAM.converse(sandbox, TASK, NEXT_TASK)

    # Each agent has instructions, and so a run, of its own. The planner only hands the task over.
    steps = [seen for seen in stuck if not tasks.was_refused(seen)]
    planner, *others = Counter(seen.texts[0] for seen in steps).values()
    assert planner == 1
    assert max(others) <= BY_STEP
    tasks.assert_halted_and_resumed(TEAM, shown, upstream, stuck, planner + REQUESTS * len(others))
    assert stuck[-1].nudges


@pytest.mark.parametrize(
    ("opening", "lap"),
    [
        pytest.param([TO_READER], [SLEEP_AND_LOOK], id="in one call after a handoff"),
        pytest.param([TO_READER], [TEAM.sleep, TEAM.shell(LOOK)], id="in turn after a handoff"),
        pytest.param(
            [], [TO_READER, TEAM.sleep, TO_CHECKER, TEAM.shell(LOOK)], id="one sleeps and one looks"
        ),
    ],
)
async def test_a_team_that_waits_is_left_alone(opening, lap, sandbox, upstream, proxy):
    upstream.script = tasks.waiting(TEAM, sandbox, chain(opening, cycle(lap)))

    shown = await TEAM.converse(sandbox, BUILD_TASK)

    requests = len(opening) + len(lap) * (LOOKS + 1) + 1
    await tasks.assert_left_alone(shown, upstream, proxy, requests)
