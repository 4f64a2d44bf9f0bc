"""Starts every series that the settings foresee at zero, so that its first increase is seen."""

from loopwarden.config.labels import UNLISTED
from loopwarden.config.settings import DEFAULT, UNKNOWN, Settings
from loopwarden.dialects.errors import ProxyError
from loopwarden.dialects.routes import DIALECTS
from loopwarden.supervision.bypasses import BYPASS
from loopwarden.supervision.ceiling import CEILING
from loopwarden.supervision.policy import Mode, Policy
from loopwarden.supervision.records import PERSON, Ending, HoldKind, Outcome, RepairKind
from loopwarden.supervision.refusals import REVISED_FORMS
from loopwarden.supervision.runs import Group
from loopwarden.supervision.tool_rules import TOOLS
from loopwarden.telemetry.metrics import OTHER, UPSTREAM_ERRORS, Metrics, ReviewResult
from loopwarden.watchers.base import REMEDIES, Action
from loopwarden.watchers.budget import BUDGET
from loopwarden.watchers.table import finds_stalls

_BOTH_MODES = (Mode.ENFORCE, Mode.SHADOW)
_LIMITS = (Action.NOTIFY, Action.NUDGE, Action.ASK, Action.HALT)
_FOR_ONE_RUN = {
    BUDGET: _LIMITS,
    HoldKind.CHECK_IN: _LIMITS,
    HoldKind.BREAKPOINT: (Action.ASK, Action.HALT),
    TOOLS: (Action.VETO, Action.ASK, Action.HALT),
}
"""The actions of what a person can switch on for one run, whatever its policy."""
_ALWAYS_ENFORCED = {
    PERSON: (Action.NUDGE, *REMEDIES, Action.ASK, Action.HALT),
    BYPASS: (Action.NOTIFY,),
    CEILING: (Action.HALT,),
    HoldKind.BREAKPOINT: (Action.HALT,),  # The upstream has refused a result that a person edited.
}


def declare(metrics: Metrics, settings: Settings) -> None:
    dialects = [dialect.name for dialect in DIALECTS]
    upstreams = {DEFAULT, *settings.upstreams}
    keys = {UNKNOWN: (DEFAULT,)} | {key.name: key.policies for key in settings.keys}
    for key, names in keys.items():
        for name in names:
            _declare_findings(metrics, key, settings.policies[name])
    for label, values in settings.metrics.labels.items():
        _declare_label(metrics, label, [*values, UNLISTED, ""])
    metrics.requests.declare(keys, dialects, Action)
    metrics.requests.declare(keys, [OTHER], [Action.FORWARD])
    metrics.refusals.declare(_codes(ProxyError))
    metrics.decisions.declare(keys, set(Outcome) - {Outcome.CLOSED}, ("person", "timeout"))
    metrics.tokens.declare(keys, ("input", "output", "cached", "estimated"))
    metrics.cost.declare(keys, ("agent", "reviewer"))
    for by_key in (metrics.open_holds, metrics.unpriced, metrics.edits_dropped):
        by_key.declare(keys)
    metrics.upstream_errors.declare(upstreams, UPSTREAM_ERRORS)
    metrics.edits_refused.declare(upstreams)
    for kind, forms in REVISED_FORMS.items():
        metrics.edits_revised.declare(keys, [kind], forms)
    metrics.first_byte.declare(upstreams)
    metrics.latency.declare(upstreams)
    metrics.reviews.declare(keys, ReviewResult)
    metrics.review_duration.declare(upstreams)
    metrics.overhead.declare(dialects)


def _declare_findings(metrics: Metrics, key: str, policy: Policy) -> None:
    modes = _BOTH_MODES if policy.control_group else (policy.mode,)
    rungs = {Action.NUDGE, Action.HALT, Action(policy.escalation.last_resort)}
    actions = {
        name: {settings.verdict, *rungs, *(policy.escalation.ladder if finds_stalls(name) else ())}
        for name, settings in policy.watching.items()
    }
    actions |= {name: {Action.VETO, Action.HALT} for name in policy.hooking}
    rewrites = [RepairKind.REWRITE] if policy.hooking else []
    metrics.repairs.declare([key], [*policy.repairing.kinds, *rewrites], [policy.mode])
    if policy.mode is not Mode.OFF:
        for name, possible in (*actions.items(), *_FOR_ONE_RUN.items()):
            metrics.interventions.declare([key], [name], possible, modes)
    for name, possible in _ALWAYS_ENFORCED.items():
        metrics.interventions.declare([key], [name], possible, [Mode.ENFORCE])
    # A stall keeps the mode in which it began, which the policy may since have left.
    for family in (metrics.recoveries, metrics.stuck_runs):
        family.declare([key], filter(finds_stalls, policy.watching), _BOTH_MODES)
    endings = (Ending.RECOVERED, Ending.GAVE_UP, Ending.STOPPED)
    metrics.stall_endings.declare([key], endings, _BOTH_MODES)
    if policy.control_group:
        metrics.group_runs.declare([key], Group, ("began", "stalled", "ended"))
        metrics.tokens_after_stall.declare([key], Group)
        metrics.cost_after_stall.declare([key], Group)


def _declare_label(metrics: Metrics, label: str, values: list[str]) -> None:
    for family in (metrics.label_requests, metrics.label_tokens, metrics.label_cost):
        family.declare([label], values)
    actions = [action for action in Action if action is not Action.FORWARD]
    metrics.label_interventions.declare([label], values, actions, _BOTH_MODES)


def _codes(kind: type[ProxyError]) -> set[str]:
    return {code for sub in kind.__subclasses__() for code in (sub.code, *_codes(sub))}
