"""What the ledger keeps about a provider's ids. A change here is a change of its format."""

from msgspec import Struct

from loopwarden.trajectory.usage import Spend


class Estimate(Struct, frozen=True):
    """What a reply was charged before its usage was known."""

    dialect: str
    model: str
    charged: Spend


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
    halted: tuple[int, int] = (0, 0)
    """The number and fingerprint of the items that a conversation was halted at."""
    before: "Link | None" = None
    """The conversation as that request found it, for a client that sends them again."""
    estimate: Estimate | None = None
