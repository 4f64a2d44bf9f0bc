"""Steps: what watchers see."""

from enum import Enum, auto

from msgspec import Struct

from loopwarden.trajectory.entries import Attempt, Failure, Speech


class Novelty(Enum):
    """What one attempt brought, given the turn so far."""

    NEW = auto()
    """A result that had not been seen."""
    ACKNOWLEDGED = auto()
    """A new call, and a result too short to tell anything, such as "ok"."""
    KNOWN = auto()
    """A new call, and a result that had been seen."""
    SAME_ERROR = auto()
    """A new call, and an error that had been seen."""
    REPEAT = auto()
    """A call and a result that had been seen together."""
    WAITING = auto()
    """A pause, or a result that says the work is still going on."""
    UNKNOWN = auto()
    """No evidence: an exempt tool, a stub, or no result."""


class Seen(Struct, frozen=True, gc=False):
    attempt: Attempt
    novelty: Novelty
    times: int = 1
    """How many of the turn's steps have had this call with this result, this one included."""
    since: int = 0
    """How many steps ago that last happened, or 0."""

    @property
    def failure(self) -> Failure | None:
        return self.attempt.result.failure if self.attempt.result else None


class Step(Struct, frozen=True, gc=False):
    number: int
    """Its number in the run."""
    seen: tuple[Seen, ...]
    """Its distinct attempts."""
    calls: int
    """How many calls it made, copies included."""
    news: float
    """How much it brought, from 0 to 1."""
    speech: Speech | None = None
    """Set where the reply took no action, and no person answered it."""
    cut_off: bool = False

    @property
    def progressed(self) -> bool:
        return self.news >= 0.5
