"""Keeps a long sequence in a fifth of the memory, as compressed blocks.

A request looks only at the two ends of its history, so the blocks between them stay as they are.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, TypeVar, overload

from msgspec import msgpack

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

T = TypeVar("T")
Decode = Callable[[bytes], tuple[T, ...]]

BLOCK = 16


class Packed(Sequence[T]):
    """Its values lie in `blocks` and then in `tail`. Only a block that ends it may be short."""

    __slots__ = ("_decode", "_in_blocks", "blocks", "tail")

    def __init__(
        self, blocks: Sequence[bytes], in_blocks: int, tail: list[T], decode: Decode[T]
    ) -> None:
        self.blocks = blocks
        self.tail = tail
        self._in_blocks = in_blocks
        self._decode = decode

    def __len__(self) -> int:
        return self._in_blocks + len(self.tail)

    def __iter__(self) -> Iterator[T]:
        unpacked = (_unpack(block, self._decode) for block in self.blocks)
        return chain(chain.from_iterable(unpacked), self.tail)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[T]: ...
    def __getitem__(self, index: int | slice) -> T | Sequence[T]:
        chosen = range(len(self))[index]
        if isinstance(chosen, int):
            return self._between(chosen, chosen + 1)[0]
        if chosen.step != 1:
            return tuple(self)[index]
        if chosen.start == 0:
            return self.first(chosen.stop)
        return self._between(chosen.start, chosen.stop)

    def first(self, count: int) -> "Packed[T]":
        """A copy of so many values, which can be appended to. It shares the whole blocks."""
        whole = min(count, self._in_blocks) // BLOCK
        tail = self._between(whole * BLOCK, count)
        return Packed(self.blocks[:whole], whole * BLOCK, tail, self._decode)

    def append(self, value: T) -> None:
        self.tail.append(value)

    def _between(self, start: int, stop: int) -> list[T]:
        values: list[T] = []
        while start < min(stop, self._in_blocks):
            number, offset = divmod(start, BLOCK)
            part = _unpack(self.blocks[number], self._decode)[offset : offset + stop - start]
            values += part
            start += len(part)
        if start < stop:
            values += self.tail[start - self._in_blocks : stop - self._in_blocks]
        return values


def packed(values: Sequence[T], decode: Decode[T]) -> Packed[T]:
    """The same values with none left in the tail."""
    if not isinstance(values, Packed):
        values = Packed((), 0, list(values), decode)
    if not values.tail:
        return values
    pieces = (values.tail[start : start + BLOCK] for start in range(0, len(values.tail), BLOCK))
    blocks = [zstd.compress(msgpack.encode(piece), level=1) for piece in pieces]
    return Packed((*values.blocks, *blocks), len(values), [], decode)


def to_append_to(values: Sequence[T]) -> list[T] | Packed[T]:
    return values.first(len(values)) if isinstance(values, Packed) else list(values)


def sealed(values: list[T] | Packed[T]) -> Sequence[T]:
    return values if isinstance(values, Packed) else tuple(values)


@lru_cache(128)  # One request looks at the same few blocks many times.
def _unpack(block: bytes, decode: Decode[Any]) -> tuple[Any, ...]:
    return decode(zstd.decompress(block))
