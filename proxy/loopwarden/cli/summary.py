"""What happened while `loopwarden run` ran its command, as lines to read and as JSON."""

import json

from msgspec import Struct
from msgspec.structs import asdict

from loopwarden.dialects.errors import UpgradeRefused
from loopwarden.dialects.routes import PROVIDERS
from loopwarden.gateway.recording.observer import Observer
from loopwarden.gateway.request import Request
from loopwarden.service import Service
from loopwarden.supervision.ceiling import dollars
from loopwarden.supervision.policy import Mode
from loopwarden.supervision.runs import State
from loopwarden.supervision.spending import Unpriced
from loopwarden.supervision.verdict import Verdict
from loopwarden.telemetry.metrics import OTHER, Lapse, Metrics
from loopwarden.trajectory.text import excerpt, storable
from loopwarden.trajectory.usage import Spend
from loopwarden.watchers.base import Action

MOST_HALTS_SHOWN = 10


class Halt(Struct):
    watcher: str
    reason: str


class RunSummary(Struct):
    id: str
    name: str
    key: str
    state: State
    steps: int
    spend: dict[str, float]
    halt: Halt | None


class Summary(Struct):
    exit_status: int
    command_status: int
    max_usd: float | None
    spend: dict[str, float]
    requests: int
    uncounted_requests: int
    interventions: dict[str, int]
    shadow_interventions: dict[str, int]
    halted: int
    runs: list[RunSummary]


class Tally(Observer):
    """Follows the command's own runs, since its ledger may hold others' too."""

    def __init__(self) -> None:
        self.runs: dict[str, RunSummary] = {}
        self.unpriced: set[str] = set()
        """The models that were not asked, because they have no price."""
        self._halts: dict[str, Halt] = {}

    @property
    def halted(self) -> int:
        return sum(run.halt is not None for run in self.runs.values())

    def decided(self, request: Request, verdict: Verdict) -> None:
        if verdict.action is Action.HALT and (finding := verdict.finding):
            reason = storable(finding.evidence.sentence(quote=False), request.caller.key)
            self._halts[request.opened.run.id] = Halt(finding.watcher, reason)
            if isinstance(finding.evidence, Unpriced):
                self.unpriced.add(excerpt(request.model, 256, request.caller.key))

    def ended(self, request: Request, action: Action) -> None:
        if not (request.is_step or request.compacts):
            return
        run = request.opened.run
        is_halted = run.state in (State.HALTED, State.BYPASSED)
        self.runs[run.id] = RunSummary(
            id=run.id,
            name=run.name,
            key=run.key,
            state=run.state,
            steps=run.steps,
            spend=_spelt_out(request.opened.spend),
            halt=self._halts.get(run.id) if is_halted else None,
        )


def summarise(service: Service, tally: Tally, command_status: int, exit_status: int) -> Summary:
    total = service.metrics.total
    for run in tally.runs.values():  # A review or a background response is paid for later.
        if opened := service.ledger.cache.get(run.id):
            run.spend = _spelt_out(opened.spend)
    return Summary(
        exit_status=exit_status,
        command_status=command_status,
        max_usd=service.ledger.balances.max_usd,
        spend=_spelt_out(service.ledger.balances.total),
        requests=total("requests"),
        uncounted_requests=total("requests", dialect=OTHER) + total("failed_open", part=Lapse.BODY),
        interventions=_interventions(service.metrics, Mode.ENFORCE),
        shadow_interventions=_interventions(service.metrics, Mode.SHADOW),
        halted=tally.halted,
        runs=list(tally.runs.values()),
    )


def lines_of(summary: Summary, metrics: Metrics, unpriced: set[str]) -> list[str]:
    total = metrics.total
    if not summary.requests + total("refusals"):
        variables = " or ".join(provider.url_variables[0] for provider in PROVIDERS)
        return [f"No request came. Does the command read {variables}?"]
    spend = summary.spend
    limit = f" of {dollars(summary.max_usd)}" if summary.max_usd else ""
    lines = [
        f"Requests: {summary.requests:,}. "
        f"Tokens: {total('tokens', kind='input'):,} in, {total('tokens', kind='output'):,} out. "
        f"Interventions: {_listed(summary.interventions) or 'none'}.",
        f"Spent: {dollars(spend['usd'] + spend['review_usd'])}{limit}.",
    ]
    fallbacks = total("refusals", code=UpgradeRefused.code)  # The client asks again over HTTP.
    notes = {
        "Of that, on the reviewer": spend["review_usd"] and dollars(spend["review_usd"]),
        "Requests whose usage was estimated": spend["estimated"],
        "Requests not in that sum, since their model has no price": total("unpriced_requests"),
        "Requests not in that sum, since they were not supervised": summary.uncounted_requests,
        "In shadow mode, recorded only": _listed(summary.shadow_interventions),
        "Recovered after a nudge": total("recoveries", mode="enforce"),
        "Requests refused": total("refusals") - fallbacks,
        "Upstream errors": total("upstream_errors"),
        "Runs that ended halted": summary.halted and f"{summary.halted} of {len(summary.runs)}",
    }
    lines += [f"{label}: {value}." for label, value in notes.items() if value]
    halts = [f"  {run.name or run.id}: {run.halt.reason}" for run in summary.runs if run.halt]
    return lines + halts[:MOST_HALTS_SHOWN] + _how_to_price(unpriced)


def _how_to_price(models: set[str]) -> list[str]:
    if not models:
        return []
    names = (json.dumps(model) for model in sorted(models)[:MOST_HALTS_SHOWN])
    prices = ", ".join(f"{name}: {{input: DOLLARS, output: DOLLARS}}" for name in names)
    return [
        "Put your provider's prices for a million tokens in a file, and pass it with --config:",
        f"  prices: {{{prices}}}",
    ]


def _interventions(metrics: Metrics, mode: Mode) -> dict[str, int]:
    counts = {one.value: metrics.total("interventions", action=one, mode=mode) for one in Action}
    return {action: count for action, count in counts.items() if count}


def _listed(interventions: dict[str, int]) -> str:
    return ", ".join(f"{count} {action}" for action, count in interventions.items())


def _spelt_out(spend: Spend) -> dict[str, float]:
    amounts = asdict(spend) | {"tokens": spend.tokens}
    return {name: round(amount, 9) for name, amount in amounts.items()}
