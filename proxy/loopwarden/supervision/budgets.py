"""Checks the limits that a trajectory does not show: spend, the context and the depth."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import takewhile

from loopwarden.supervision import slots, spending, steering
from loopwarden.supervision.ceiling import CEILING
from loopwarden.supervision.records import Grant, Intervention, Told
from loopwarden.supervision.runs import State
from loopwarden.supervision.situation import Draft
from loopwarden.supervision.spending import Meters
from loopwarden.supervision.verdict import Finding, finding_of
from loopwarden.watchers.base import Action
from loopwarden.watchers.budget import BUDGET, Budget, BudgetSettings, Spent
from loopwarden.watchers.context import CONTEXT, ContextSettings, fullness
from loopwarden.watchers.evidence import Stated
from loopwarden.watchers.sub_agents import SUB_AGENTS, SubAgentSettings, too_deep

FREE_RESENDS = 2
"""An SDK's retries get their first try's verdict. More copies of a request are new spending."""


def check(draft: Draft, findings: list[Finding]) -> list[Finding]:
    """Returns `findings`, with those of the limits added."""
    situation = draft.situation
    policy, readings, found = situation.policy, situation.readings, list(findings)
    if readings.ceiling and (barred := readings.ceiling.evidence()):
        # It replaces every other finding, since another halt might have the model sum up.
        return _raised(draft, Finding(CEILING, Action.HALT, barred), CEILING)
    if depth := policy.settings_of(SUB_AGENTS, SubAgentSettings):
        evidence = too_deep(depth, situation.run.depth)
        if evidence and not _approvals(draft, SUB_AGENTS):
            found += _raised(draft, finding_of(SUB_AGENTS, depth, evidence), "depth")
    was_stopped = situation.run.state in (State.HALTED, State.BYPASSED, State.HELD)
    if 0 < situation.position.resends <= FREE_RESENDS and not was_stopped:
        return found + _first_findings(draft)
    if budget := policy.settings_of(BUDGET, BudgetSettings):
        asks = situation.enforced and budget.verdict is Action.ASK
        if asks:
            found += _still_asking(draft)
        if policy.metered:
            found += _metered(draft, budget, is_held=asks and any(map(_is_budget_hold, found)))
    if context := policy.settings_of(CONTEXT, ContextSettings):
        evidence = fullness(context, readings.context, readings.window)
        if evidence:
            found += _once(draft, finding_of(CONTEXT, context, evidence), CONTEXT)
    return [replace(one, is_repeat=True) if _is_repeat(draft, one) else one for one in found]


def needs_a_grant(finding: Finding) -> bool:
    """Whether it is a spent budget that a new instruction does not start again."""
    return isinstance(finding.evidence, Spent) and finding.evidence.scope != "turn"


def needs_a_price(finding: Finding) -> bool:
    """Whether it bars a model that has no known price, even from summing up."""
    return isinstance(finding.evidence, spending.Unpriced)


def _is_repeat(draft: Draft, finding: Finding) -> bool:
    """Whether this budget has halted the run already, and the model has not replied since."""
    if finding.action is not Action.HALT or not (needs_a_grant(finding) or needs_a_price(finding)):
        return False
    situation = draft.situation
    unanswered = takewhile(lambda entry: entry.author or entry.ours, reversed(situation.entries))
    last_reply = situation.at - len(list(unanswered))
    return any(
        one.action is Action.HALT and one.reason == finding.reason and one.at >= last_reply
        for one in steering.each(draft.records, Intervention)
        if not one.shadow
    )


def _metered(draft: Draft, settings: BudgetSettings, is_held: bool) -> list[Finding]:
    situation = draft.situation
    limits, readings = situation.policy.metered, situation.readings
    used = dict(spending.readings(situation.run, readings.spend, readings.day, situation.now))
    periods = {"turn": situation.supervisor.turn_began, "run": 0, "day": readings.date}
    names = {meter: f"{meter}@{periods[meter.partition('.')[0]]}" for meter in limits}
    grants = _apply_grants(draft, used, names)
    findings: list[Finding] = []
    for evidence in spending.overdrawn(limits, used, settings.warn_at):
        name = names[f"{evidence.scope}.{evidence.unit}"]
        occasion = f"{name}:{evidence.limit}:{grants}:{evidence.is_warning}"
        findings += _raised(draft, finding_of(BUDGET, settings, evidence), occasion)
        if findings:
            break
    if is_held or any(map(_is_budget_hold, findings)):
        spent = _renamed(spending.spent(limits, used), names)
        draft.add(slots.budget_when_held(situation.at), Grant(spent))
    if not readings.is_priced and any(meter.endswith(".usd") for meter in limits):
        unpriced = Finding(
            BUDGET, Action(settings.unpriced), spending.Unpriced(), settings.priority
        )
        # It goes first, since any other halt might have that model sum up.
        return _raised(draft, unpriced, "unpriced") + findings
    return findings


def _apply_grants(draft: Draft, used: dict[str, float], names: Mapping[str, str]) -> int:
    """Grants each spent budget anew for each time that the run was let go on, and counts those."""
    approvals = _approvals(draft, BUDGET)
    for at in approvals:
        spent = _renamed(spending.spent(draft.situation.policy.metered, used), names)
        if held := slots.budget_when_held(at).read(draft.records):
            # The held request's own cost is not forgiven, but the wait for a person is.
            clocks = [names.get(meter) for meter in spending.CLOCKS]
            spent = held.forgiven | {name: spent[name] for name in spent if name in clocks}
        grant = draft.add(slots.grant(at), Grant(spent))
        for meter, name in names.items():
            used[meter] -= grant.forgiven.get(name, 0)
    return len(approvals)


def _raised(draft: Draft, finding: Finding, occasion: str) -> list[Finding]:
    """A halt is raised on every request, as one and the same. A nudge is given once."""
    situation = draft.situation
    if finding.action is Action.ASK and situation.enforced:
        return [finding]
    if finding.action is not Action.HALT:
        return _once(draft, finding, occasion)
    approved = [at + 1 for at in _approvals(draft, finding.watcher)]
    floor = max([situation.supervisor.turn_began, *approved])
    earlier = [
        one.at
        for one in steering.each(draft.records, Intervention)
        if one.action is Action.HALT and one.watcher == finding.watcher and one.at >= floor
    ]
    return [replace(finding, since=min(earlier, default=situation.at))]


def _once(draft: Draft, finding: Finding, occasion: str) -> list[Finding]:
    here = Told(draft.situation.at)
    return [finding] if draft.add(slots.told(finding.watcher, occasion), here) == here else []


def _approvals(draft: Draft, watcher: str) -> list[int]:
    approvals, wanted = draft.situation.supervisor.approvals, (watcher, steering.EVERYTHING)
    return sorted({one.at for one in approvals if one.watcher in wanted and not one.adjusted})


def _first_findings(draft: Draft) -> list[Finding]:
    """What a resend's first try was told. Its own cost has changed the readings since."""
    return [
        Finding(one.watcher, one.action, Stated(one.reason.removesuffix(".")))
        for one in steering.each(draft.records, Intervention)
        if one.at == draft.situation.at
        and one.action in (Action.NUDGE, Action.NOTIFY)
        and one.watcher in (BUDGET, CONTEXT)
    ]


def _still_asking(draft: Draft) -> list[Finding]:
    """A watcher asks once, and another's hold may have taken its place. A budget must not lapse."""
    budget = draft.situation.supervisor.limit_watchers.get(BUDGET)
    if isinstance(budget, Budget) and (evidence := budget.spent()):
        return [finding_of(BUDGET, budget.settings, evidence)]
    return []


def _is_budget_hold(finding: Finding) -> bool:
    return finding.watcher == BUDGET and finding.action is Action.ASK


def _renamed(amounts: Meters, names: Mapping[str, str]) -> dict[str, float]:
    return {names[meter]: amount for meter, amount in amounts.items()}
