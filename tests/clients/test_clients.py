"""Real agent frameworks, through the real proxy, against a scripted model."""

from itertools import cycle

import pytest

from tests.clients import tasks
from tests.clients.clients import CLIENTS
from tests.clients.tasks import BUILD_TASK, LOOK, LOOKS, NEXT_TASK, NOTES, TASK

WITH_A_SHELL = {name: client for name, client in CLIENTS.items() if client.shell}

every_client = pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)
every_shell = pytest.mark.parametrize("client", WITH_A_SHELL.values(), ids=WITH_A_SHELL)


@every_client
async def test_a_healthy_task_is_left_alone(client, sandbox, upstream, proxy):
    upstream.script = tasks.reading(client, sandbox, *NOTES)

    shown = await client.converse(sandbox, TASK)

    await tasks.assert_left_alone(shown, upstream, proxy, requests=len(NOTES) + 1)


@every_client
async def test_a_stuck_run_is_nudged_then_halted_and_the_next_task_works(client, sandbox, upstream):
    stuck = []
    moves = cycle(client.reads(sandbox, name) for name in client.missing)
    upstream.script = tasks.looping(client, sandbox, moves, stuck)

    shown = await client.converse(sandbox, TASK, NEXT_TASK)

    tasks.assert_halted_and_resumed(client, shown, upstream, stuck, client.halted_by)
    assert stuck[0].nudges == 0 and stuck[-1].nudges >= 2


@every_shell
async def test_a_wait_that_sleeps_and_looks_in_one_call_is_left_alone(
    client, sandbox, upstream, proxy
):
    moves = cycle(client.shell(f"sleep {seconds}; {LOOK}") for seconds in client.pauses)
    upstream.script = tasks.waiting(client, sandbox, moves)

    shown = await client.converse(sandbox, BUILD_TASK)

    await tasks.assert_left_alone(shown, upstream, proxy, requests=(LOOKS + 1) + 1)


@every_shell
async def test_a_wait_that_sleeps_and_looks_in_turn_is_left_alone(client, sandbox, upstream, proxy):
    moves = cycle([client.sleep or client.shell("sleep 1"), client.shell(LOOK)])
    upstream.script = tasks.waiting(client, sandbox, moves)

    shown = await client.converse(sandbox, BUILD_TASK)

    await tasks.assert_left_alone(shown, upstream, proxy, requests=2 * (LOOKS + 1) + 1)
