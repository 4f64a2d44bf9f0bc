"""What the ledger keeps about a run besides its entries. A change here is a change of its format.

Each record has a *slot*, unique in its run, and the first record written to a slot stays. That is
what makes asking twice change nothing. `at` is how many entries the run had at the time.
"""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from loopwarden.trajectory.edits import Anchor, Edit, Revision
from loopwarden.trajectory.transcript import ShownCall
from loopwarden.trajectory.usage import Spend
from loopwarden.watchers.base import Action

PERSON = "person"
"""The name under which commands appear among the watchers."""


class Intervention(Struct, frozen=True, tag="intervention"):
    at: int
    step: int
    time: float
    watcher: str
    action: Action
    reason: str
    shadow: bool = False
    is_repeat: bool = False
    """People have been told of this very halt, and nothing has happened since."""
    spent: Spend | None = None
    """What the run had spent before this request. Older ledgers did not note it."""


class Recovery(Struct, frozen=True, tag="recovery"):
    """Only in older ledgers: the run moved on or answered, after its nudge `at` that point."""

    at: int
    time: float


class Ending(StrEnum):
    """How a stall has ended."""

    RECOVERED = "recovered"
    GAVE_UP = "gave_up"
    STOPPED = "stopped"
    STUCK = "stuck"
    """It has not ended."""
    UNJUDGED = "unjudged"
    """It has a `Recovery`, which does not tell the first two apart."""


class StallEnded(Struct, frozen=True, tag="stall_ended"):
    """A stall's end, unless that is a halt, which is on record already."""

    at: int
    time: float
    ending: Ending
    spent: Spend | None = None
    """What the run had spent by then."""


class Rating(Struct, frozen=True, tag="rating"):
    """A person's mark on a finding. With no `mark`, it takes an earlier one back."""

    finding: str
    mark: Literal["right", "wrong"] | None
    by: str
    time: float
    number: int
    """Its place among the run's ratings, as for a command."""


class Remedy(Struct, frozen=True, tag="remedy", omit_defaults=True):
    """How the one request that ends at `anchor` goes upstream."""

    anchor: Anchor
    action: Action
    watcher: str
    tool: str = ""
    """The tool to withhold. Empty if only the `calls` are."""
    calls: tuple[int, ...] = ()
    model: str = ""
    upstream: str = ""
    """Where the `model` that takes the run is. Empty for the run's own upstream."""


class Stop(Struct, frozen=True, tag="stop"):
    """A halt that the trajectory alone would not give."""

    at: int
    time: float
    watcher: str
    observation: str
    after: int = 0
    """The number of the latest command that had been given."""


class WrapUp(Struct, frozen=True, tag="wrap_up"):
    text: str


class Failure(Struct, frozen=True, tag="failure"):
    """A request got an error in place of the model's reply."""

    at: int
    step: int
    time: float
    reason: str
    words: str = ""
    """What the upstream said, if text is kept."""


class HoldKind(StrEnum):
    STALL = "stall"
    BUDGET = "budget"
    CHECK_IN = "check_in"
    PAUSE = "pause"
    BREAKPOINT = "breakpoint"
    TOOL = "tool"


class Outcome(StrEnum):
    CONTINUE = "continue"
    NUDGE = "nudge"
    WITHHOLD = "withhold"
    HAND_OFF = "hand_off"
    STOP = "stop"
    CLOSED = "closed"
    """The run has moved on, and there is nothing left to decide."""

    @property
    def remedy(self) -> Action | None:
        return Action(self) if self in (Outcome.WITHHOLD, Outcome.HAND_OFF) else None


class Hold(Struct, frozen=True, tag="hold", omit_defaults=True):
    id: str
    at: int
    step: int
    time: float
    kind: HoldKind
    watcher: str
    reason: str
    observation: str
    """The reason, with no tool's words in it."""
    nudge: str
    """What the model is told if a person nudges with no words of their own."""
    anchor: Anchor
    deadline: float
    on_timeout: Outcome
    waits: bool = True
    """False for the card of a check-in that has let its request go on."""
    turn_began: int = 0
    turn_started: float = 0
    calls: int = 0
    last_tools: tuple[str, ...] = ()
    shown: tuple[ShownCall, ...] = ()
    """The latest step's calls and results, or the calls that wait for approval."""
    proposal: bytes = b""
    """The reply whose calls wait for approval, as the upstream sent it."""
    after: int = 0
    """The number of the latest command that had been given."""
    rests: dict[int, str] = {}
    """What the card leaves out of each long result, by its index in `shown`."""
    remedies: tuple[Action, ...] = ()
    """Those that a person may choose here."""

    def timed_out(self, now: float, obstacle: str = "") -> "Decision":
        return Decision(self.id, now, self.on_timeout, obstacle=obstacle)


class Decision(Struct, frozen=True, tag="decision"):
    hold: str
    time: float
    outcome: Outcome
    by: str = ""
    """The name of a person's token. Empty for a timeout, or where the run has moved on."""
    message: str = ""
    obstacle: str = ""
    """Why nobody could be asked, if the hold timed out at once."""

    @property
    def nudges(self) -> bool:
        """Whether the model is told something. Any words with which it goes on are a nudge."""
        goes_on = self.outcome is Outcome.CONTINUE or self.outcome.remedy is not None
        has_words = goes_on and bool(self.message)
        return has_words or self.outcome is Outcome.NUDGE


class PreviewAsked(Struct, frozen=True, tag="preview_asked"):
    """Only the held request has the client's key, so it is that request which asks the model."""

    by: str


class Preview(Struct, frozen=True, tag="preview"):
    raw: bytes = b""
    text: str = ""
    calls: tuple[ShownCall, ...] = ()
    error: str = ""


class Order(StrEnum):
    NUDGE = "nudge"
    PAUSE = "pause"
    STOP = "stop"
    RESUME = "resume"


class Command(Struct, frozen=True, tag="command"):
    id: str
    at: int
    time: float
    order: Order
    by: str
    message: str = ""
    between_turns: bool = False
    """The model had already answered, so it is meant for the next turn."""
    number: int = 0
    """Its place among the run's commands, from 1. Older ledgers have 0, and go by `time`."""


class Applied(Struct, frozen=True, tag="applied"):
    at: int
    step: int
    sent: bool = True


class Adjustment(Struct, frozen=True, tag="adjustment"):
    """Settings for this run alone, as JSON to lay over its policy."""

    at: int
    time: float
    by: str
    layer: bytes
    watchers: tuple[str, ...] = ()
    resets: tuple[tuple[str, ...], ...] = ()
    """The paths of the settings that go back to the policy's values."""
    number: int = 0
    """Its place among the run's adjustments, as for a command."""


class Grant(Struct, frozen=True, tag="grant"):
    """What no longer counts against each budget, since a person has let the run go on."""

    forgiven: dict[str, float]


class Told(Struct, frozen=True, tag="told"):
    """Something that is said once has been said, `at` that point."""

    at: int


class Claim(Struct, frozen=True, tag="claim"):
    """Something that only one request may have is this one's."""

    request: str


class Child(Struct, frozen=True, tag="child"):
    run: str


class Standing(StrEnum):
    OK = "ok"
    CONCERN = "concern"
    PROBLEM = "problem"


class ReviewAsked(Struct, frozen=True, tag="review_asked"):
    """Whoever's `claim` holds the slot asks the reviewer, and nobody else does."""

    at: int
    step: int
    claim: str


class Review(Struct, frozen=True, tag="review", omit_defaults=True):
    at: int
    step: int
    time: float
    status: Standing | None = None
    """None if a halt was to be confirmed, and no answer came."""
    assessment: str = ""
    guidance: str = ""
    model: str = ""
    halt_by: str = ""
    """The watcher whose halt it was asked to confirm."""

    @property
    def overrules(self) -> bool:
        return bool(self.halt_by) and self.status in (Standing.OK, Standing.CONCERN)

    @property
    def objects(self) -> bool:
        """Whether it is a finding of its own. A confirmed halt stays its watcher's."""
        is_problem = self.status is Standing.PROBLEM and not self.halt_by
        return is_problem or self.status is Standing.CONCERN


class Opinion(Struct, frozen=True, tag="opinion", omit_defaults=True):
    """The reviewer's answer to a person. It changes nothing for the run."""

    kind: Literal["why", "review"]
    step: int
    time: float
    by: str
    model: str
    text: str
    done: str = ""
    went_wrong: tuple[str, ...] = ()
    lessons: tuple[str, ...] = ()


class RepairKind(StrEnum):
    MISSING_RESULT = "missing_result"
    ORPHAN_RESULT = "orphan_result"
    CUT_OFF = "cut_off"
    RETRY = "retry"
    REWRITE = "rewrite"


class Repair(Struct, frozen=True, tag="repair"):
    at: int
    step: int
    time: float
    kind: RepairKind
    reason: str
    shadow: bool = False


Record = (
    Edit
    | Revision
    | Intervention
    | Recovery
    | StallEnded
    | Rating
    | Remedy
    | Repair
    | Stop
    | WrapUp
    | Failure
    | Hold
    | Decision
    | PreviewAsked
    | Preview
    | Command
    | Applied
    | Adjustment
    | Grant
    | Told
    | Claim
    | Child
    | ReviewAsked
    | Review
    | Opinion
)
