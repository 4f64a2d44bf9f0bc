"""Decides what is done with a request. `serve` and `replay` both call `decide`."""

from collections.abc import Callable
from dataclasses import replace

from loopwarden.supervision import budgets, commands, holds, progress, remedies, reviews, steering
from loopwarden.supervision.holds import Decided, breakpoint_in
from loopwarden.supervision.records import HoldKind, Outcome
from loopwarden.supervision.refusals import Kind, Refused
from loopwarden.supervision.runs import State
from loopwarden.supervision.situation import Draft, Situation
from loopwarden.supervision.tool_rules import TOOLS
from loopwarden.supervision.verdict import Finding, Verdict, strongest
from loopwarden.watchers.base import REMEDIES, Action
from loopwarden.watchers.evidence import Stated

_HEALTHY = Verdict(state=State.RUNNING)


def decide(situation: Situation, event: Decided | Refused | None = None) -> Verdict:
    """Returns what to do, and which records to write. It changes nothing.

    If a claim is lost to another replica, or a halt has been put to the reviewer, ask again. If the
    verdict was to wait at a hold, or the upstream has refused a guard, ask again with that `event`.
    """
    if isinstance(event, Decided):
        return _after_hold(Draft(situation), event)
    if isinstance(event, Refused):
        return _after_refusal(Draft(situation), event)
    if _is_plainly_healthy(situation):
        return _HEALTHY

    draft = Draft(situation)
    pending = steering.pending(draft.records) if situation.is_step else []
    commands.carry_out(draft, pending)
    findings = _findings(draft)
    if halt := reviews.halt_to_confirm(draft, findings):
        return Verdict(confirm=halt)
    findings = _contained(draft, "reviews", reviews.heed, findings)

    action, finding = _choose(draft, findings)
    if action is not Action.HALT:
        nudge = commands.deliver_nudges(draft, pending)
        if nudge and action.strength < Action.NUDGE.strength:
            action, finding = Action.NUDGE, nudge
    if not situation.is_step:
        return Verdict(finding=finding, writes=draft.writes, claims=draft.claims)

    state, stall = progress.at_request(draft, action, finding)
    hold = holds.before_asking(draft, action, finding)
    if hold:
        action, finding = Action.ASK, holds.finding_at(hold, action, finding)
    return Verdict(
        action=action,
        finding=finding,
        writes=draft.writes,
        claims=draft.claims,
        state=state,
        stall=stall,
        hold=hold,
        review=reviews.due(draft, findings),
    )


def _is_plainly_healthy(situation: Situation) -> bool:
    """Most requests are, and this spares them the rest."""
    has_limits = situation.policy.needs_more_than_steps or situation.readings.ceiling
    return not (situation.records or situation.supervisor.finding or has_limits)


def _findings(draft: Draft) -> list[Finding]:
    """What the watchers, people's commands, breakpoints and limits have to say."""
    situation = draft.situation
    supervisor, breakpoints = situation.supervisor, situation.policy.breakpoints
    found = [supervisor.stalls.finding, supervisor.limits.finding, supervisor.remedy]
    found.append(commands.standing(draft))
    if breakpoints.is_set and not steering.is_resumed_at(draft.records, situation.at):
        found.append(breakpoint_in(situation.latest, breakpoints))
    findings = [finding for finding in found if finding]
    return _contained(draft, "limits", budgets.check, findings)


def _contained(
    draft: Draft,
    name: str,
    advise: Callable[[Draft, list[Finding]], list[Finding]],
    findings: list[Finding],
) -> list[Finding]:
    """Advice fails open: if `advise` crashes, that is counted and changes no finding."""
    situation = draft.situation
    try:
        findings = advise(draft, findings) if situation.is_step else findings
    except Exception as error:
        situation.supervisor.on_crash(name, error)
    return [situation.marked(finding) for finding in findings]


def _choose(draft: Draft, findings: list[Finding]) -> tuple[Action, Finding | None]:
    """The strongest finding that binds gives the action. One in shadow is only recorded."""
    binding = [finding for finding in findings if not finding.shadow]
    shadowed = strongest(*(finding for finding in findings if finding.shadow))
    if shadowed:
        draft.intervene(shadowed)
    winner = strongest(*binding)
    if winner is None:
        return Action.FORWARD, shadowed

    action = winner.action
    if action is Action.ASK:
        asking = [finding for finding in binding if finding.action is Action.ASK]
        winner = holds.most_binding(asking, draft.situation.policy.holds)
    # Advice arises once, so it is not lost to other advice, or to a hold that may go on.
    if action is not Action.HALT:
        for finding in binding:
            if not _advise(draft, finding):
                action = Action.FORWARD if finding is winner else action
            elif finding is not winner and finding.action.strength < Action.VETO.strength:
                draft.intervene(finding)
    holds.show_cards(draft, binding)
    if action not in (Action.FORWARD, Action.ASK):  # A hold is recorded when it opens.
        draft.intervene(winner)
    return action, winner


def _advise(draft: Draft, finding: Finding) -> bool:
    """Gives the nudge or the remedy that a finding asks for. False if it cannot be stored."""
    if finding.action in REMEDIES:
        return remedies.apply(draft, finding)
    return finding.action is not Action.NUDGE or draft.nudge_about(finding)


def _after_hold(draft: Draft, decided: Decided) -> Verdict:
    hold, finding, decision = decided
    if decision.outcome is Outcome.STOP:
        return holds.stopped(draft, decided)
    commands.deliver_nudges(draft, steering.pending(draft.records), was_held=True)
    if decision.nudges:
        draft.pass_on(decision.message or hold.nudge, hold.id)
    if chosen := steering.chosen_remedy(hold, decision):
        chosen = replace(chosen, stuck=draft.situation.supervisor.stuck)
        if remedies.apply(draft, chosen):
            draft.intervene(chosen)
    return Verdict(action=Action.ASK, finding=finding, writes=draft.writes, claims=draft.claims)


def _after_refusal(draft: Draft, refused: Refused) -> Verdict:
    """A guard never fails open, so the run halts."""
    draft.writes.update(refused.made)
    if refused.guard.kind is Kind.VETO:
        words = "A call was refused and did not run, and the upstream would not pass on the refusal"
        return holds.halted(draft, TOOLS, Stated(words))
    words = (
        "The upstream would not take the result that a person edited, "
        "so the model will see the tool's own result if the run goes on"
    )
    return holds.halted(draft, HoldKind.BREAKPOINT, Stated(words))
