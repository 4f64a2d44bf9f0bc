"""Real agent frameworks, through the real proxy, against a scripted model."""

import socket

import pytest

from tests.clients.clients import CLIENTS
from tests.clients.sandbox import Sandbox

TASK = "Read the notes and sum them up."
NEXT_TASK = "Leave that file. Read birds.txt instead."
ANSWER = "The notes are about nature."
REASON = "This run was stopped before its task was finished."
NOTES = {
    "birds.txt": "Swifts sleep on the wing",
    "trees.txt": "Larches drop their needles",
    "tides.txt": "Neaps follow the quarter moon",
    "rocks.txt": "Basalt cools into columns",
    "winds.txt": "The mistral blows down a valley",
    "frogs.txt": "Tadpoles graze on algae",
}

every_client = pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)


@pytest.fixture
def sandbox(tmp_path, proxy):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        sandbox = Sandbox(tmp_path, proxy.url, f"http://127.0.0.1:{unheard.getsockname()[1]}")
        for name, text in NOTES.items():
            (sandbox.work / name).write_text(text)
        yield sandbox


def has_seen(seen, words):
    return any(words in text for text in seen.texts)


def reading(client, sandbox, *names):
    """A model that finishes only once the text of each file has reached it."""

    def script(seen):
        unread = [name for name in names if not has_seen(seen, NOTES[name])]
        return client.reads(sandbox, unread[0]) if unread else client.finish(ANSWER)

    return script


@every_client
async def test_a_healthy_task_is_left_alone(client, sandbox, upstream, proxy):
    upstream.script = reading(client, sandbox, *NOTES)

    shown = await client.converse(sandbox, TASK)

    assert ANSWER in shown
    assert "[loopwarden]" not in shown
    assert [request.nudges for request in upstream.received] == [0] * (len(NOTES) + 1)
    assert await proxy.metric("interventions_total") == 0


@every_client
async def test_a_stuck_run_is_nudged_then_halted_and_the_next_task_works(client, sandbox, upstream):
    stuck = []

    def script(seen):
        if has_seen(seen, NEXT_TASK):
            return reading(client, sandbox, "birds.txt")(seen)
        stuck.append(seen)
        return client.reads(sandbox, client.missing[len(stuck) % len(client.missing)])

    upstream.script = script

    shown = await client.converse(sandbox, TASK, NEXT_TASK)

    print(f"{len(stuck)} upstream requests before the halt")
    assert len(stuck) <= 14
    assert (stuck[0].nudges, stuck[-1].nudges) == (0, 2)
    halt, _, afterwards = shown.partition(REASON)
    assert client.halt in halt
    assert ANSWER in afterwards
    assert len(upstream.received) == len(stuck) + 2
