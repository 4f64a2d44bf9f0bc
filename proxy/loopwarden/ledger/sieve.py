"""Lets a store skip the runs that cannot match a search, without unpacking them.

A sieve looks for bytes in what is stored anyway. So a search costs no index and no write, finds
what an earlier release stored, and finds no text that has been pruned. It may let through a run
that does not match, so its caller checks each.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import msgpack

from loopwarden.supervision.facts import LONGEST_NAME
from loopwarden.supervision.runs import Run

TASK_BYTES = 8_000
"""How much of a packed task is searched."""

AnyOf = tuple[bytes, ...]


@dataclass(frozen=True, slots=True)
class Sieve:
    parts: tuple[AnyOf, ...] = ()
    """The packed run holds one of each."""
    words: tuple[AnyOf, ...] = ()
    """The packed run or its task holds one of each, once A to Z are in lower case."""

    def passes(self, run: bytes, task: bytes) -> bool:
        """Redis does the same in a script of its own."""
        return _holds(run, self.parts) and _holds((run + task).lower(), self.words)


class Sifted(NamedTuple):
    runs: list[Run]
    """The latest first."""
    edge: float | None
    """The time of the oldest run that was looked at, or None if the runs gave out first."""


def field(name: str, value: str) -> bytes:
    """How a field with this value, or a label, is spelt within a packed run."""
    return msgpack.encode(name) + msgpack.encode(value)


def pair(wanted: str) -> AnyOf:
    """Each way to read `wanted` as a name, or as a name and a value."""
    cuts = [at for at, character in enumerate(wanted[: LONGEST_NAME + 1]) if character in ":="]
    return (msgpack.encode(wanted), *(field(wanted[:at], wanted[at + 1 :]) for at in cuts))


def words(text: str) -> Iterator[AnyOf]:
    """The stores know no capitals beyond Z, so each usual way to write a word is tried."""
    for word in dict.fromkeys(re.findall(r"[^\s:=]+", text)):
        spellings = (word, word.lower(), word.capitalize(), word.upper())
        yield tuple({one.encode().lower() for one in spellings})


def _holds(packed: bytes, wanted: tuple[AnyOf, ...]) -> bool:
    return all(any(one in packed for one in choices) for choices in wanted)
