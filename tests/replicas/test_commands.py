"""People who steer one run from two replicas at once."""

import asyncio

from tests.support import chat


async def test_commands_and_settings_from_two_replicas_are_all_kept_in_one_order(fleet, upstream):
    a, b = await fleet.start()
    path = f"runs/{(await a.send(chat.loop(0))).run}"
    notes = [{"command": "nudge", "message": f"Note {n}."} for n in range(6)]
    await asyncio.gather(
        *((a, b)[n % 2].api(f"{path}/commands", note) for n, note in enumerate(notes)),
        a.api(f"{path}/settings", {"budget": {"rounds": 7}}),
        b.api(f"{path}/settings", {"budget": {"tokens": 9000}}),
    )
    first, second = [(await one.api(path)).body for one in (a, b)]
    words = [one["message"] for one in first["commands"]]
    assert first["commands"] == second["commands"]
    assert sorted(words) == [note["message"] for note in notes]
    assert [first["settings"]["budget"][unit] for unit in ("rounds", "tokens")] == [7, 9000]
    await b.send(chat.loop(1))
    assert sorted(words, key=upstream.last.raw.decode().index) == words


async def test_a_double_click_that_reaches_both_replicas_is_one_command(fleet):
    a, b = await fleet.start()
    path = f"runs/{(await a.send(chat.loop(0))).run}"
    await asyncio.gather(*(one.api(f"{path}/commands", {"command": "stop"}) for one in (a, b)))
    assert len((await a.api(path)).body["commands"]) == 1
