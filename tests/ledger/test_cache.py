import tracemalloc

from loopwarden.ledger.cache import LINK_BYTES, link_cache
from loopwarden.supervision.records import Link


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
