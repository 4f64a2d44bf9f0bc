"""What the ledger keeps about a run besides its entries. A change here is a change of its format.

Each record has a *slot*, unique in its run, and the first record written to a slot stays. That is
what makes asking twice change nothing. `at` is how many entries the run had at the time.
"""

from collections.abc import Iterable

from msgspec import Struct

from loopwarden.trajectory.edits import Edit
from loopwarden.watchers.base import Action


class Intervention(Struct, frozen=True, tag="intervention"):
    at: int
    step: int
    time: float
    watcher: str
    action: Action
    reason: str
    shadow: bool = False


class Recovery(Struct, frozen=True, tag="recovery"):
    """The run changed course after the nudge that it was given `at` that point."""

    at: int
    time: float


class Stop(Struct, frozen=True, tag="stop"):
    """A halt that the trajectory alone would not give. It holds until a person speaks."""

    at: int
    watcher: str
    observation: str


class WrapUp(Struct, frozen=True, tag="wrap_up"):
    text: str


Record = Edit | Intervention | Recovery | Stop | WrapUp


class Link(Struct, frozen=True, omit_defaults=True):
    """What an id at a provider stands for, under one key. With no `run`, only that it is the key's.

    Its bytes are JSON in the dialect of the chain.
    """

    run: str = ""
    at: int = 0
    said: bytes = b""
    """The reply that follows those entries."""
    parent: str = ""
    """The id that the provider knows it by, if that is another."""
    withheld: bytes = b""
    """A request that we answered ourselves, to go in front of the next."""
    unsent: bytes = b""
    """The input of a request that we refused, for a next one that does not repeat it."""
    taken: bytes = b""
    """Input that a conversation took in for a vetoed reply, and must not be given twice."""


def standing_stop(records: Iterable[Record], turn_began: int) -> Stop | None:
    return next((one for one in records if isinstance(one, Stop) and one.at >= turn_began), None)
