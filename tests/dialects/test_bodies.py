import tracemalloc

from loopwarden.dialects.bodies import dump


def test_dumped_bytes_take_no_more_memory_than_their_length_says():
    tracemalloc.start()
    try:
        kept = [dump({"number": number}) for number in range(1_000)]
        taken, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert taken < sum(len(one) + 200 for one in kept)
