"""Decides whether a reply's calls may reach the client. `serve` and `replay` call `check_calls`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

import msgspec

from loopwarden.dialects.bodies import Changes, dump
from loopwarden.dialects.errors import Unchecked
from loopwarden.dialects.sizes import MOST_CALLS
from loopwarden.supervision import holds, remedies, slots, steering
from loopwarden.supervision.holds import Decided, NeedsApproval, NotApproved, hold_id
from loopwarden.supervision.hooking import Amendment, put_to_hooks
from loopwarden.supervision.policy import Mode
from loopwarden.supervision.records import Claim, Hold, HoldKind, Outcome, Repair, RepairKind
from loopwarden.supervision.situation import Draft, Situation
from loopwarden.supervision.supervisor import OnCrash
from loopwarden.supervision.tool_rules import TOOLS
from loopwarden.supervision.verdict import Finding, Refusal, Verdict
from loopwarden.supervision.wording import NOT_RUN, render
from loopwarden.trajectory.edits import Veto
from loopwarden.trajectory.history import Reading
from loopwarden.trajectory.messages import Call, Reply
from loopwarden.trajectory.text import redacted
from loopwarden.trajectory.transcript import shown_calls
from loopwarden.watchers.base import Action
from loopwarden.watchers.evidence import Evidence, named

_Objection = tuple[int, Sequence[Finding | None]]
"""The index of one of a reply's choices, and a finding or None for each of its calls."""


@dataclass(frozen=True, slots=True)
class Hooking:
    """What it takes to put a reply to the policy's hooks."""

    rewritten: Callable[[Changes], Sequence[Reply] | None]
    """The reply's choices with other arguments, or None if it cannot take them."""
    on_crash: OnCrash


@dataclass(frozen=True, slots=True)
class Offer:
    """A reply that the client has not been given."""

    choices: Sequence[Reply]
    reading: Reading
    readable: bool = True
    hooking: Hooking | None = None
    """None if the hooks are not to see it, or have seen it already."""


@dataclass(frozen=True, slots=True)
class Insisted(Evidence):
    vetoed: Evidence
    times: int

    def observation(self) -> str:
        return f"{self.vetoed.observation()}, and {self.times} replies in a row were refused"


def check_calls(situation: Situation, offer: Offer, decided: Decided | None = None) -> Verdict:
    """Returns whether to pass, veto or hold the calls, and which records to write.

    If the verdict was to wait at a hold, ask again with how that was `decided`. Raises `Unchecked`
    for a reply that tool rules bind, and that cannot be read.
    """
    draft = Draft(situation)
    if decided:
        return _after_hold(draft, offer, decided)
    _require_readable(situation, offer)
    shadowed: list[Finding] = []
    changes: Changes = {}
    objection = _by_rules(draft, offer, shadowed)
    if objection is None and offer.hooking and situation.policy.hooking:
        objection, changes = _by_hooks(draft, offer, offer.hooking, shadowed)
        if changes and (choices := offer.hooking.rewritten(changes)):
            offer = replace(offer, choices=choices)
            objection = _by_rules(draft, offer, shadowed)
    for finding in shadowed:
        draft.intervene(finding)
    if objection:
        return _veto(draft, objection)
    if withheld := _withheld(draft, offer):
        return withheld
    if asking := _approval_needed(situation, offer):
        if not asking.shadow:
            hold = _approval_hold(draft, offer, asking)
            return Verdict(Action.ASK, asking, draft.writes, hold=hold, changes=changes)
        draft.intervene(asking)
    return Verdict(finding=shadowed[-1] if shadowed else None, writes=draft.writes, changes=changes)


def vetoes_so_far(situation: Situation) -> int:
    """How many replies to this request have been vetoed, on any try of it."""
    anchor, dialects = situation.anchor, ("", situation.dialect)
    return sum(
        bool(veto.exchange) and veto.anchor == anchor and veto.dialect in dialects
        for veto in steering.each(situation.records, Veto)
    )


def approvals_of_this_try(situation: Situation) -> list[Hold]:
    """The holds at which an earlier try of the request has put a reply to a person."""
    prefix = hold_id(situation.run.id, situation.at, HoldKind.TOOL, _try(situation))
    waiting = steering.holds_at(situation.records, situation.at)
    return [hold for hold in waiting if hold.id.startswith(prefix)]


def _require_readable(situation: Situation, offer: Offer) -> None:
    if not situation.policy.binds_calls:
        return
    if not offer.readable:
        raise Unchecked(
            "The upstream's reply is unreadable or ambiguous, so its calls cannot be checked."
        )
    if any(len(reply.calls) > MOST_CALLS for reply in offer.choices):
        raise Unchecked(f"The upstream's reply has more than {MOST_CALLS:,} calls.")


def _by_rules(draft: Draft, offer: Offer, shadowed: list[Finding]) -> _Objection | None:
    """Puts each call to the tool rules and the watchers. A veto in shadow joins `shadowed`."""
    situation = draft.situation
    for choice, reply in enumerate(offer.choices):
        findings: list[Finding | None] = [None] * len(reply.calls)
        copies: Counter[int] = Counter()
        for index, call in enumerate(reply.calls[:MOST_CALLS]):
            attempt = offer.reading.read(call)
            finding = situation.supervisor.vet(attempt, copies[attempt.call])
            if denied := situation.policy.tools.refusal(call, attempt.tool):
                finding = Finding(TOOLS, Action.VETO, denied)
            findings[index] = finding and situation.marked(finding)
            copies[attempt.call] += 1
        binding = [None if finding and finding.shadow else finding for finding in findings]
        if any(binding):
            return choice, binding
        shadowed += [finding for finding in findings if finding][:1]
    return None


def _by_hooks(
    draft: Draft, offer: Offer, hooking: Hooking, shadowed: list[Finding]
) -> tuple[_Objection | None, Changes]:
    """Puts each call to the hooks. Returns their objection, or the arguments that they change."""
    situation, changes = draft.situation, {}
    for choice, reply in enumerate(offer.choices):
        answers = [_ask_hooks(situation, offer, hooking, call) for call in reply.calls]
        blocks = [one if isinstance(one, Finding) else None for one in answers]
        pairs = zip(reply.calls, answers, strict=True)
        amended = {call.id: one for call, one in pairs if isinstance(one, Amendment)}
        if amended and not any(blocks):
            changes = {name: one.arguments for name, one in amended.items()}
            if hooking.rewritten(changes):
                _record_rewrites(draft, list(amended.values()))
            else:
                blocks = [one.as_veto() if isinstance(one, Amendment) else None for one in answers]
        if block := next(filter(None, blocks), None):
            if situation.enforced:
                return (choice, blocks), {}
            shadowed.append(replace(block, shadow=True))
    return None, changes if situation.enforced else {}


def _ask_hooks(
    situation: Situation, offer: Offer, hooking: Hooking, call: Call
) -> Finding | Amendment | None:
    return put_to_hooks(
        situation.policy.hooking,
        call,
        shown_as=offer.reading.read(call).tool,
        key=situation.run.key,
        run=situation.run.id,
        on_crash=hooking.on_crash,
    )


def _record_rewrites(draft: Draft, amendments: list[Amendment]) -> None:
    situation = draft.situation
    at, shadow, kind = situation.at, not situation.enforced, RepairKind.REWRITE
    for number, change in enumerate(amendments):
        reason = f"`{change.hook}` rewrote the arguments of {named(change.tool)}."
        slot = slots.repair(Mode.of(shadow), kind, f"{at}:{vetoes_so_far(situation)}:{number}")
        draft.add(slot, Repair(at, situation.position.step, situation.now, kind, reason, shadow))


def _withheld(draft: Draft, offer: Offer) -> Verdict | None:
    """Refuses a reply that makes only withheld calls. That is advice, and leads to no halt."""
    situation = draft.situation
    for choice, reply in enumerate(offer.choices if offer.readable else ()):
        proposed = [offer.reading.read(call) for call in reply.calls[: MOST_CALLS + 1]]
        if len(proposed) <= MOST_CALLS and (findings := remedies.objection(situation, proposed)):
            earlier, template = vetoes_so_far(situation), situation.policy.wording.veto
            results = [render(template, one.evidence, quote=True) for one in findings]
            refusal = Refusal(earlier, choice, results, is_advice=True)
            return Verdict(Action.WITHHOLD, findings[0], draft.writes, refusal=refusal)
    return None


def _approval_needed(situation: Situation, offer: Offer) -> Finding | None:
    for call in _calls(offer):
        if situation.policy.tools.asks_about(call):
            released = tuple(offer.reading.read(one).tool for one in _calls(offer)[:MOST_CALLS])
            evidence = NeedsApproval(offer.reading.read(call).tool, released)
            return Finding(TOOLS, Action.ASK, evidence, shadow=not situation.enforced)
    return None


def _approval_hold(draft: Draft, offer: Offer, finding: Finding) -> Hold:
    """An approval is for these very calls, and for no others that another try may be given."""
    calls, key = _calls(offer), draft.situation.key
    spelt = dump({"calls": [(call.id, call.tool, call.arguments) for call in calls]})
    occasion = _try(draft.situation) + sha256(redacted(spelt, key)).hexdigest()[:16]
    hold = holds.hold_for(draft, finding, occasion)
    return msgspec.structs.replace(hold, shown=shown_calls(calls, key))


def _after_hold(draft: Draft, offer: Offer, decided: Decided) -> Verdict:
    hold, finding, decision = decided
    if decision.outcome is Outcome.CONTINUE:
        slot, ours = slots.release(hold.id), Claim(draft.situation.request_id)
        first = draft.claim(slot, ours) or draft.add(slot, ours)
        return Verdict(Action.ASK, finding, draft.writes, draft.claims, is_spent=first != ours)
    assert isinstance(finding.evidence, NeedsApproval)
    denied = NotApproved(finding.evidence, decision)
    choice = next(index for index, reply in enumerate(offer.choices) if reply.calls)
    refusals = [Finding(TOOLS, Action.VETO, denied)] * len(offer.choices[choice].calls)
    is_stop = decision.outcome is Outcome.STOP
    return _veto(draft, (choice, refusals), holds.stopped(draft, decided) if is_stop else None)


def _veto(draft: Draft, objection: _Objection, halt: Verdict | None = None) -> Verdict:
    """Refuses the calls. After too many vetoes, or with a `halt`, the model is not asked again."""
    situation, (choice, findings) = draft.situation, objection
    earlier, template = vetoes_so_far(situation), situation.policy.wording.veto
    finding = next(filter(None, findings))
    draft.intervene(finding, earlier)
    # A person who refuses a call could have chosen to stop, so those refusals lead to no halt.
    is_a_persons = isinstance(finding.evidence, NotApproved) and finding.evidence.decision.by
    advice = remedies.advice_vetoes(situation)
    counted = max(0, earlier - _refusals_by_people(situation) - len(advice))
    if halt is None and not is_a_persons and counted >= situation.policy.veto_retries:
        halt = holds.halted(draft, finding.watcher, Insisted(finding.evidence, earlier + 1))
    results = [render(template, one.evidence, quote=True) if one else NOT_RUN for one in findings]
    verdict = halt or Verdict(Action.VETO, finding, draft.writes)
    return replace(verdict, refusal=Refusal(earlier, choice, results))


def _refusals_by_people(situation: Situation) -> int:
    records = situation.records
    asked = (one for one in steering.holds_at(records, situation.at) if one.kind is HoldKind.TOOL)
    decisions = filter(None, (steering.decision_on(records, hold) for hold in asked))
    return sum(bool(one.by) and one.outcome is not Outcome.CONTINUE for one in decisions)


def _calls(offer: Offer) -> list[Call]:
    return [call for reply in offer.choices for call in reply.calls]


def _try(situation: Situation) -> str:
    """Tells apart the replies to one request: after each veto, resumption and approved reply."""
    records = situation.records
    released = sum(
        slots.release(one.id) in records for one in steering.holds_at(records, situation.at)
    )
    resumed = f"{len(steering.resumptions(records))}" + (f"r{released}" if released else "")
    return f"{vetoes_so_far(situation)}-{resumed}-"
