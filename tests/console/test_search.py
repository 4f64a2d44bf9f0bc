"""Finding runs by whose they are, by their task's words, and by name."""

from urllib.parse import quote

from loopwarden.console.api import listing
from tests.console.crowd import crowd
from tests.console.searches import FOUND, C, found_by_each, names_found, send_runs
from tests.support import chat


async def test_each_search_finds_its_runs_and_no_others(proxy):
    await send_runs(proxy)
    assert await found_by_each(proxy) == FOUND


async def test_text_that_is_no_longer_kept_is_not_found(proxy):
    await send_runs(proxy)
    await proxy.restart("transcripts: none")
    assert await names_found(proxy, "q=login") == []
    assert await names_found(proxy, "q=urgent") == [C]


async def test_one_page_reaches_past_any_number_of_runs_that_do_not_match(proxy, monkeypatch):
    monkeypatch.setattr(listing, "MOST_SCANNED", 10)
    ids = await crowd(proxy, 1_600, at_once=3)
    answer = (await proxy.api("runs?q=task+1599")).body
    assert ([run["id"] for run in answer["runs"]], answer["next"]) == ([ids[1599]], None)


async def test_a_search_has_limits(proxy):
    for query in ("q=" + "a" * 401, "label=a&" * 17):
        assert (await proxy.api(f"runs?{query}")).status == 400
    widest = "q=" + "+".join(f"{chr(0x430 + n)}:" for n in range(133)) + "&label=:::::" * 16
    assert await names_found(proxy, widest) == []


async def test_a_run_is_opened_and_steered_by_its_name(proxy):
    await send_runs(proxy)
    path = f"runs/{quote(C, safe='')}"
    run = (await proxy.api(path)).body
    assert run["name"] == C
    assert (await proxy.api(f"{path}/commands", {"command": "stop"})).body["run"] == run["id"]
    assert (await proxy.api("runs/nightly")).status == 404


async def test_a_name_that_two_keys_use_is_not_guessed_at(proxy):
    named = {"x-loopwarden-run": "job"}
    ids = [(await proxy.send(chat.loop(0), key=key, headers=named)).run for key in ("k-1", "k-2")]
    reply = await proxy.api("runs/job/commands", {"command": "stop"})
    assert reply.status == 409
    assert all(one in reply.body["error"]["message"] for one in ids)


async def test_a_name_is_read_as_it_was_when_it_was_stored(proxy):
    for name in ("two  spaces", "long" * 200):
        run = (await proxy.send(chat.loop(0), headers={"x-loopwarden-run": name})).run
        assert (await proxy.api(f"runs/{quote(name)}")).body["id"] == run
    for odd in ("%20", "%00", "%ff", "other" * 200):
        assert (await proxy.api(f"runs/{odd}")).status == 404
        assert await names_found(proxy, f"key={odd}&label={odd[:99]}") == []
