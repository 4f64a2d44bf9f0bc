"""Steps: what watchers see."""

from enum import Enum, auto

from msgspec import Struct

from loopwarden.trajectory.entries import Attempt, Failure, Speech


class Novelty(Enum):
    """What one attempt brought, given the turn so far."""

    MOVED = auto()
    """A known call with a new result: the world has changed."""
    NEW = auto()
    """A new call, and a new result or a plain acknowledgement."""
    SLIGHT = auto()
    """New, but it tells next to nothing: a glance around, or one more error."""
    REREAD = auto()
    """A new call whose result holds only lines that had been seen."""
    REWORDED = auto()
    """An earlier call in other words, with a result that had been seen."""
    SAME_PAGE = auto()
    """A new address, and a page that several others have given."""
    SAME_ERROR = auto()
    """A new call, and an error that had been seen."""
    REPEAT = auto()
    """A call and a result that had been seen together."""
    WAITING = auto()
    """A pause, a result that says the work goes on, or a retry after backing off."""
    UNKNOWN = auto()
    """No evidence: a stub, no result, or a repeat that has a reason."""
    EXEMPT = auto()
    """The policy says not to count it."""


STALE = frozenset(
    [Novelty.REREAD, Novelty.REWORDED, Novelty.SAME_PAGE, Novelty.SAME_ERROR, Novelty.REPEAT]
)


class Seen(Struct, frozen=True, gc=False):
    attempt: Attempt
    novelty: Novelty
    times: int = 1
    """How many of the turn's steps have had this call with this result, this one included."""
    since: int = 0
    """How many steps ago that last happened or, for a new call, the result last came."""
    copies: int = 1
    """How often this step has it."""
    doubtful: bool = False
    """It looks stale, but could be a wait or progress."""

    @property
    def failure(self) -> Failure | None:
        return self.attempt.result.failure if self.attempt.result else None


class Step(Struct, frozen=True, gc=False):
    number: int
    """Its number in the run."""
    seen: tuple[Seen, ...]
    """Its distinct attempts."""
    progressed: bool
    """Whether it brought anything of substance."""
    speech: Speech | None = None
    """Set where the reply took no action, and no person answered it."""
    cut_off: bool = False
    """The framework says that the reply ran into the output limit."""
    attempts: tuple[Attempt, ...] = ()
    """Every call that it made, copies included."""
    reworded: bool = False
    """Its reply tells a machine nothing new, though in new words."""
    doubtful: bool = False
    """It may not be stale at all, so it can draw a nudge and never a halt."""
