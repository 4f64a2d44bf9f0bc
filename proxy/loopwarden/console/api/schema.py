"""The JSON that the API returns. The console's JavaScript is checked against these types.

Times are seconds since the epoch. `at` counts a run's entries up to and including that point.
"""

from typing import Any, Literal

from msgspec import Struct

from loopwarden.config.settings import TranscriptSettings
from loopwarden.supervision import records
from loopwarden.supervision.facts import Facts
from loopwarden.supervision.hold_settings import BreakpointSettings
from loopwarden.supervision.policy import Mode, Policy
from loopwarden.supervision.runs import Group, State
from loopwarden.trajectory.prompts import Author
from loopwarden.trajectory.transcript import ShownCall
from loopwarden.trajectory.usage import Spend
from loopwarden.watchers.base import Action
from loopwarden.watchers.budget import BudgetSettings
from loopwarden.watchers.check_in import CheckInSettings

MODEL_OPINION = "A model's opinion, which may be wrong"


class Session(Struct):
    name: str
    read_only: bool
    keys: tuple[str, ...]
    """The keys that its token is limited to, if it is."""


class Status(Struct):
    agents_url: str
    config_error: str
    """Why the configuration file was refused, while an earlier one still applies."""


class ArgumentField(Struct):
    name: str
    value: str
    is_text: bool


class CallView(Struct):
    tool: str
    arguments: str


class HoldCall(ShownCall, frozen=True):
    edited: bool = False
    fields: tuple[ArgumentField, ...] = ()


class PreviewView(Struct):
    text: str
    calls: list[CallView]
    error: str


class DecisionView(Struct):
    outcome: records.Outcome
    by: str
    message: str
    time: float


class HoldView(Struct):
    id: str
    card: str
    run: str
    key: str
    kind: records.HoldKind
    watcher: str
    reason: str
    waits: bool
    client_left: bool
    """No request waits at it, or none has come for its decision."""
    at: int
    step: int
    time: float
    elapsed: float
    deadline: float
    on_timeout: records.Outcome
    calls: int
    last_tools: tuple[str, ...]
    nudge: str
    remedies: tuple[str, ...]
    """Those of `withhold` and `hand_off` that a person may choose."""
    shown: list[HoldCall]
    preview: PreviewView | None
    decision: DecisionView | None


class HoldWithTask(HoldView):
    task: str
    name: str
    facts: Facts


class HoldList(Struct):
    holds: list[HoldWithTask]
    cards: list[HoldWithTask]


class Decided(Struct):
    id: str
    run: str
    decision: DecisionView


class Previewed(Struct):
    id: str
    preview: PreviewView | None
    decided: bool = False
    """The hold was decided in the meantime, so no preview will come."""


class FindingView(records.Intervention, frozen=True):
    id: str = ""
    ending: records.Ending | None = None
    """How its stall has ended, if it is that stall's last finding."""
    recovered: bool = False
    """Whether the run recovered after it. That is said of a stall's last nudge, if it had one."""
    mark: Literal["right", "wrong"] | None = None
    marked_by: str = ""
    wrap_up: str | None = None
    """The model's summary, if it was asked for one at this halt."""


class AnswerView(Struct):
    at: int
    text: str


class OpinionView(records.Opinion, frozen=True):
    label: str = MODEL_OPINION


class ReviewView(records.Review, frozen=True):
    label: str = MODEL_OPINION


class CommandView(Struct):
    id: str
    at: int
    time: float
    by: str
    command: records.Order
    message: str
    status: Literal["pending", "sent", "not sent"]


class AdjustmentView(Struct):
    at: int
    time: float
    by: str
    settings: dict[str, Any]
    resets: tuple[tuple[str, ...], ...] = ()
    """The paths of the settings that went back to the policy's values."""


class EntryCall(ShownCall, frozen=True):
    failed: bool = False


class EntryView(Struct):
    at: int
    step: int
    author: Author | Literal["model"]
    ours: bool
    text: str
    calls: list[EntryCall]
    cut: bool


class TimelineRow(EntryView):
    nudges: list[str]
    edited: bool
    revisions: list[str]
    """Why an edit at this entry was moved or withdrawn."""
    first: int
    """The first step of the turn that was like this one."""
    times: int = 1
    evidence: bool = False


class RunSettings(Struct):
    mode: Mode
    check_in: CheckInSettings
    budget: BudgetSettings
    breakpoints: BreakpointSettings
    tools: dict[str, Any]


class RunView(Struct):
    id: str
    key: str
    name: str
    facts: Facts
    task: str
    state: State
    steps: int
    started: float
    updated: float
    watchers: tuple[str, ...]
    parent: str
    depth: int
    beside: str
    """The run that it serves, if it is a side request."""
    side_requests: list["RunView"]
    """In a list of runs, those on the same page that serve this one."""
    group: Group | None
    would: tuple[Action, ...]
    """What shadow mode would have done, the weakest first."""
    ending: records.Ending | None
    """How its latest stall has ended, if it has had one."""
    tokens: int
    spend: Spend


class RevisionView(Struct):
    step: int
    kind: str
    form: str
    reason: str


class RunDetail(RunView):
    can_ask: bool
    opinions: list[OpinionView]
    reviews: list[ReviewView]
    findings: list[FindingView]
    repairs: list[records.Repair]
    revisions: list[RevisionView]
    holds: list[HoldView]
    cards: list[HoldView]
    commands: list[CommandView]
    adjustments: list[AdjustmentView]
    failures: list[records.Failure]
    answer: AnswerView | None
    """The model's last words, while the run has gone no further."""
    policy: str
    """The policy that its latest request came under, and below, that policy's mode at the time."""
    policy_mode: str
    policy_changed: bool
    """Whether its next request would come under other settings."""
    policy_settings: RunSettings
    """What `settings` would be without the run's own."""
    settings: RunSettings
    timeline: list[TimelineRow]


class RunList(Struct):
    runs: list[RunView]
    next: str | None


class SpendTotal(Spend, frozen=True):
    tokens: int = 0


class RunTree(Struct):
    runs: list[RunView]
    total: SpendTotal
    truncated: bool


class KeySpend(Struct):
    key: str
    spend: SpendTotal


class GroupTotals(Struct):
    runs: int
    stalled: int
    ended: int
    after_stall: SpendTotal


class KeyGroups(Struct):
    key: str
    treated: GroupTotals
    control: GroupTotals


class KeyView(Struct):
    name: str
    policy: str
    upstream: str
    policies: tuple[str, ...]
    """Its own, and those that its labels can choose."""


class PolicyList(Struct):
    keys: list[KeyView]
    policies: dict[str, Policy]
    built_in: Policy
    transcripts: TranscriptSettings
