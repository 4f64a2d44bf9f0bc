import random

import pytest
from msgspec import msgpack

from loopwarden.trajectory.packing import BLOCK, packed, sealed, to_append_to

NUMBERS = msgpack.Decoder(tuple[int, ...]).decode


def test_a_packed_sequence_reads_like_a_list_however_it_has_grown():
    rng, plain, ours = random.Random(0), [], packed((), NUMBERS)
    for _ in range(300):
        count = len(plain) - rng.choice((0, 0, 1, 5, BLOCK))
        plain, ours = plain[:count], to_append_to(ours[:count])
        for number in rng.sample(range(1000), rng.randrange(1, 12)):
            plain.append(number)
            ours.append(number)
        ours = packed(ours, NUMBERS) if rng.random() < 0.5 else sealed(ours)
        start, stop = (rng.randrange(-len(plain), len(plain)) for _ in range(2))
        assert (list(ours), list(reversed(ours))) == (plain, plain[::-1])
        assert (len(ours), ours[start]) == (len(plain), plain[start])
        for cut in (slice(start, stop), slice(start, None), slice(stop), slice(None, None, -2)):
            assert list(ours[cut]) == plain[cut]
    assert len(ours.blocks) > 3
    with pytest.raises(IndexError):
        ours[len(ours)]
