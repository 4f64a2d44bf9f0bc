"""When a request waits for a person, and which cards it opens and closes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from loopwarden.supervision import remedies, slots, steering
from loopwarden.supervision.hold_settings import BreakpointSettings, HoldSettings
from loopwarden.supervision.records import Decision, Hold, HoldKind, Outcome
from loopwarden.supervision.runs import State
from loopwarden.supervision.situation import Draft, Situation
from loopwarden.supervision.slots import Records
from loopwarden.supervision.verdict import Finding, Verdict
from loopwarden.supervision.wording import nudge_for
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.prompts import Author
from loopwarden.watchers.base import Action
from loopwarden.watchers.check_in import LongTurn
from loopwarden.watchers.evidence import Evidence, Stated, named

LAST_TOOLS = 5


class Decided(NamedTuple):
    hold: Hold
    finding: Finding
    decision: Decision


@dataclass(frozen=True, slots=True)
class Returned(Evidence):
    tool: str

    def observation(self) -> str:
        outcome = "failed" if self.failure else "returned"
        return f"{named(self.tool)} has {outcome}, which is a breakpoint"


@dataclass(frozen=True, slots=True)
class Paused(Evidence):
    by: str

    def observation(self) -> str:
        return f"The run was paused by {self.by}"


@dataclass(frozen=True, slots=True)
class NeedsApproval(Evidence):
    tool: str
    released: tuple[str, ...] = ()
    """The tool of each call in the reply, since one decision covers them all."""

    def observation(self) -> str:
        words = f"This call of {named(self.tool)} needs a person's approval"
        if len(self.released) > 1:
            words += f", which releases all {self.calls()}"
        return words

    def calls(self) -> str:
        if len(self.released) < 2:
            return f"this call of {named(self.tool)}"
        counts = Counter(self.released).items()
        tools = (named(tool) + (f" {times} times" if times > 1 else "") for tool, times in counts)
        return f"{len(self.released)} calls of this reply ({', '.join(tools)})"


@dataclass(frozen=True, slots=True)
class NotApproved(Evidence):
    asked: NeedsApproval
    decision: Decision

    def observation(self) -> str:
        if self.decision.by:
            return f"A person refused {self.asked.calls()}"
        why = steering.why_unanswered(self.decision)
        return f"Approval was needed for {self.asked.calls()}, and {why}"

    def remedy(self) -> str:
        return self.decision.message


def breakpoint_in(latest: Sequence[Entry], settings: BreakpointSettings) -> Finding | None:
    """`latest` are the entries of the request's last step. A person's word since overrides it."""
    if any(entry.author is Author.PERSON for entry in latest):
        return None
    for attempt in (attempt for entry in latest if not entry.ours for attempt in entry.attempts):
        failure = attempt.result.failure if attempt.result else None
        if settings.is_after(attempt.tool) or (failure and settings.on_error):
            return Finding(
                HoldKind.BREAKPOINT.value, Action.ASK, Returned(attempt.tool, failure=failure)
            )
    return None


def kind_of(finding: Finding) -> HoldKind:
    by_evidence = {
        Returned: HoldKind.BREAKPOINT,
        Paused: HoldKind.PAUSE,
        NeedsApproval: HoldKind.TOOL,
    }
    by_watcher = {"check_in": HoldKind.CHECK_IN, "budget": HoldKind.BUDGET}
    return by_evidence.get(type(finding.evidence)) or by_watcher.get(
        finding.watcher, HoldKind.STALL
    )


def most_binding(asking: Sequence[Finding], settings: HoldSettings) -> Finding:
    """A step has one hold, so one that would go on at its timeout must not hide one that stops."""

    def rank(finding: Finding) -> tuple[bool, int, bool]:
        kind = kind_of(finding)
        stops = settings.outcome(kind) is Outcome.STOP
        return stops, finding.priority, kind is not HoldKind.CHECK_IN

    return max(asking, key=rank)


def hold_id(run_id: str, at: int, kind: HoldKind, occasion: str) -> str:
    """The same on every resend, and it names its run."""
    return f"{run_id}-{at}-{kind}-{occasion}"


def card_id(hold: Hold) -> str:
    """A turn's check-ins share one card. A decision names its hold, so a late one misses."""
    is_shared = hold.kind is HoldKind.CHECK_IN
    return f"{run_of(hold.id)}-{hold.turn_began}-turn" if is_shared else hold.id


def run_of(hold_id: str) -> str:
    return hold_id.partition("-")[0]


def hold_for(draft: Draft, finding: Finding, occasion: str = "0") -> Hold:
    """The hold that an earlier try opened for this finding, or else a new one."""
    situation, kind = draft.situation, kind_of(finding)
    name = hold_id(situation.run.id, situation.at, kind, occasion)
    if known := slots.hold(name).read(draft.records):
        return known
    turn_began, policy = situation.supervisor.turn_began, situation.policy
    turn = situation.entries[max(0, len(situation.entries) - (situation.at - turn_began)) :]
    tools = [attempt.tool for entry in turn for attempt in entry.attempts]
    return Hold(
        id=name,
        at=situation.at,
        step=situation.position.step,
        time=situation.now,
        kind=kind,
        watcher=finding.watcher,
        reason=finding.evidence.sentence(quote=situation.may_quote),
        observation=finding.evidence.observation(),
        nudge=nudge_for(finding, policy.wording, quote=False),
        anchor=situation.anchor,
        deadline=situation.now + policy.holds.timeout_s,
        on_timeout=policy.holds.outcome(kind),
        turn_began=turn_began,
        turn_started=situation.run.turn_started,
        calls=finding.evidence.calls if isinstance(finding.evidence, LongTurn) else len(tools),
        last_tools=tuple(tools[-LAST_TOOLS:]),
        after=steering.last_number(draft.records),
        remedies=() if kind is HoldKind.TOOL else remedies.on_offer(situation),
    )


def before_asking(draft: Draft, action: Action, finding: Finding | None) -> Hold | None:
    """The hold at which the request waits before the model is asked. A resend joins its own."""
    if action is Action.HALT:
        return None
    at = draft.situation.at
    earlier = [one for one in steering.holds_at(draft.records, at) if one.kind is not HoldKind.TOOL]
    if finding and action is Action.ASK:
        return earlier[0] if earlier else hold_for(draft, finding)
    return earlier[0] if earlier and not steering.is_resumed_at(draft.records, at) else None


def finding_at(hold: Hold, action: Action, finding: Finding | None) -> Finding:
    """The finding that a hold is for, which a resend may no longer have."""
    if finding and action is Action.ASK and finding.watcher == hold.watcher:
        return finding
    return Finding(hold.watcher, Action.ASK, Stated(hold.observation))


def on_opening(situation: Situation, hold: Hold, finding: Finding) -> Records:
    """What is recorded once a hold has been stored, and so can be seen."""
    draft = Draft(situation)
    _close_earlier_check_ins(draft, hold)
    draft.intervene(finding, hold.id)
    return draft.writes


def show_cards(draft: Draft, findings: list[Finding]) -> None:
    """Opens a card for each check-in that does not wait."""
    for finding in findings:
        is_mild = finding.action in (Action.NOTIFY, Action.NUDGE)
        if is_mild and finding.watcher == HoldKind.CHECK_IN:
            card = replace(hold_for(draft, finding), waits=False, remedies=())
            _close_earlier_check_ins(draft, card)
            draft.add(slots.hold(card.id), card)


def close(draft: Draft, hold: Hold, why: str) -> None:
    closing = Decision(hold.id, draft.situation.now, Outcome.CLOSED, message=why)
    draft.add(slots.decision(hold.id), closing)


def stopped(draft: Draft, decided: Decided) -> Verdict:
    """The halt at a hold that ended in a stop."""
    reason = Stated(steering.why_stopped(decided.hold, decided.decision))
    return halted(draft, decided.hold.watcher, reason)


def halted(draft: Draft, watcher: str, evidence: Evidence) -> Verdict:
    """A halt for a reason that the run's history will not show, so it is recorded."""
    finding = Finding(watcher, Action.HALT, evidence, since=draft.situation.at)
    draft.stop(watcher, evidence.observation())
    draft.intervene(finding)
    return Verdict(action=Action.HALT, finding=finding, writes=draft.writes, state=State.HALTED)


def _close_earlier_check_ins(draft: Draft, hold: Hold) -> None:
    for card in steering.undecided(draft.records):
        if card.kind is hold.kind is HoldKind.CHECK_IN and card.at < hold.at:
            close(draft, card, "A later check-in has taken its place.")
