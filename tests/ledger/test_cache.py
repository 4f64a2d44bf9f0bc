import random
import tracemalloc

import pytest

from loopwarden.dialects.routes import CHAT
from loopwarden.ledger.cache import LINK_BYTES, OpenRun, link_cache
from loopwarden.supervision.links import Link
from loopwarden.supervision.policy import Policy
from loopwarden.supervision.runs import Run
from loopwarden.supervision.supervisor import Supervisor
from loopwarden.trajectory.attempts import AttemptReader
from loopwarden.trajectory.history import History, Reading, extend
from tests.support import chat, histories
from tests.support.rules import new_id


def test_a_full_cache_of_links_takes_about_the_memory_of_its_limit():
    links, count = link_cache(), 40_000
    tracemalloc.start()
    try:
        for number in range(count):
            link = Link(run=f"{number:020}", at=number, said=b"%0200d" % number)
            links[f"{number:064}", f"resp_{number:048}"] = link
        taken, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(links) < count
    assert taken < 1.2 * LINK_BYTES


def history(steps, calls, size, rng):
    def result():
        return "\n".join(f"{rng.random()} of the {new_id('order')}" for _ in range(size // 50))

    items = [chat.user("Ship it.")]
    for step in range(steps):
        made = [(new_id("call"), "read", {"path": f"{step}/{n}"}, result()) for n in range(calls)]
        items += histories.step("chat", made)
    return items


@pytest.mark.parametrize(("steps", "calls", "size"), [(60, 1, 2_000), (4, 8, 13_000), (8, 1, 200)])
def test_a_runs_footprint_is_about_what_it_takes_packed_or_not(steps, calls, size):
    items, policy = history(steps, calls, size, random.Random(0)), Policy()

    def open_run():
        entries = extend(
            History(), CHAT.read(items, 0, len(items)), Reading(AttemptReader())
        ).entries
        opened = OpenRun(Run("id", "owner", "key", 0, 0), entries=entries, accepted=True)
        opened.supervisor = Supervisor(policy, print)
        opened.supervisor.advance(entries)
        return opened

    open_run()  # Patterns and settings are made once.
    tracemalloc.start()
    try:
        opened = open_run()
        shares = [tracemalloc.get_traced_memory()[0] / opened.footprint()]
        opened.pack()
        shares.append(tracemalloc.get_traced_memory()[0] / opened.footprint())
    finally:
        tracemalloc.stop()
    assert all(0.45 < share < 1.2 for share in shares), shares
