"""Keeps a run's entries in a fifth of the memory, at the price of unpacking them for each use."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeVar, overload

from msgspec import msgpack

from loopwarden.ledger.store import pack
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.history import Place

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

T = TypeVar("T")
Decode = Callable[[bytes], tuple[T, ...]]

ENTRIES: Decode[Entry] = msgpack.Decoder(tuple[Entry, ...]).decode
PLACES: Decode[Place | None] = msgpack.Decoder(tuple[Place | None, ...]).decode


class Packed(Sequence[T]):
    def __init__(self, values: Sequence[T], decode: Decode[T]) -> None:
        self.data = zstd.compress(pack(values), level=1)
        self._length = len(values)
        self._decode = decode

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[T]: ...
    def __getitem__(self, index: int | slice) -> T | Sequence[T]:
        values: tuple[T, ...] = _unpack(self.data, self._decode)
        return values[index]

    def __iter__(self) -> Iterator[T]:
        return iter(self[:])


def packed(values: Sequence[T], decode: Decode[T]) -> Packed[T]:
    return values if isinstance(values, Packed) else Packed(values, decode)


@lru_cache(2)  # A loop over one run's entries or places must not unpack them at every turn.
def _unpack(data: bytes, decode: Decode[Any]) -> tuple[Any, ...]:
    return decode(zstd.decompress(data))
