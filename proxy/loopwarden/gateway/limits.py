"""The watchers of limits that a trajectory does not show: spend, the context and the depth."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace

from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.recording.spend import Accountant
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import day_account
from loopwarden.supervision import spending, steering
from loopwarden.supervision.records import Grant, Intervention, Told
from loopwarden.supervision.runs import State
from loopwarden.supervision.spending import Meters
from loopwarden.supervision.verdict import Finding, finding_of
from loopwarden.trajectory.usage import BYTES_PER_TOKEN, NOTHING
from loopwarden.watchers.base import Action
from loopwarden.watchers.budget import BUDGET, Budget, BudgetSettings
from loopwarden.watchers.context import CONTEXT, ContextSettings, fullness
from loopwarden.watchers.evidence import Stated
from loopwarden.watchers.sub_agents import SUB_AGENTS, SubAgentSettings, too_deep

FREE_RESENDS = 2
"""An SDK's retries get their first try's verdict. More copies of a request are new spending."""

_STOPPED = (State.HALTED, State.HELD)


class LimitAdviser:
    name = "limits"

    def __init__(self, ledger: Ledger, accountant: Accountant) -> None:
        self._ledger = ledger
        self._accountant = accountant

    async def advise(self, exchange: Exchange, findings: list[Finding]) -> list[Finding]:
        policy, opened, found = exchange.policy, exchange.position.opened, list(findings)
        self._accountant.arrived(exchange)
        if depth := policy.settings_of(SUB_AGENTS, SubAgentSettings):
            evidence = too_deep(depth, opened.run.depth)
            if evidence and not self._approvals(exchange, SUB_AGENTS):
                found += self._raise(exchange, finding_of(SUB_AGENTS, depth, evidence), "depth")
        has_passed = exchange.position.is_resend and opened.run.state not in _STOPPED
        if has_passed and opened.resends <= FREE_RESENDS:
            return [*found, *_first_verdicts(exchange)]
        if budget := policy.settings_of(BUDGET, BudgetSettings):
            asks = exchange.enforced and budget.verdict is Action.ASK
            found += _still_asking(exchange) if asks else ()
            if policy.metered:
                is_held = asks and any(_is_budget_hold(one) for one in found)
                found += await self._budgets(exchange, budget, is_held)
        if context := policy.settings_of(CONTEXT, ContextSettings):
            found += self._context(exchange, context)
        return found

    async def _budgets(
        self, exchange: Exchange, settings: BudgetSettings, is_held: bool
    ) -> list[Finding]:
        opened, limits, now = exchange.position.opened, exchange.policy.metered, time.time()
        account, day = day_account(opened.run.owner, now), NOTHING
        if any(meter.startswith("day.") for meter in limits):
            day = await self._ledger.balances.of(account)
        used = dict(spending.readings(opened.run, opened.spend, day, now))
        periods = {"turn": exchange.supervisor.turn_began, "run": 0, "day": account[:10]}
        names = {meter: f"{meter}@{periods[meter.partition('.')[0]]}" for meter in limits}
        grants = self._apply_grants(exchange, used, names)
        findings: list[Finding] = []
        for evidence in spending.overdrawn(limits, used, settings.warn_at):
            name = names[f"{evidence.scope}.{evidence.unit}"]
            occasion = f"{name}:{evidence.limit}:{grants}:{evidence.is_warning}"
            findings += self._raise(exchange, finding_of(BUDGET, settings, evidence), occasion)
            if findings:
                break
        if is_held or any(map(_is_budget_hold, findings)):
            spent = spending.spent(limits, used)
            self._ledger.note(opened, f"held:{exchange.at}", Grant(_renamed(spent, names)))
        if any(m.endswith(".usd") for m in limits) and not self._tariff_is_known(exchange):
            unpriced = Finding(BUDGET, Action.NOTIFY, spending.Unpriced())
            findings += self._raise(exchange, unpriced, "unpriced")
        return findings

    def _apply_grants(
        self, exchange: Exchange, used: dict[str, float], names: Mapping[str, str]
    ) -> int:
        """Letting a run go on grants each spent budget over again. Returns how often that was."""
        opened, approvals = exchange.position.opened, self._approvals(exchange, BUDGET)
        for at in approvals:
            spent = _renamed(spending.spent(exchange.policy.metered, used), names)
            if isinstance(held := opened.records.get(f"held:{at}"), Grant):
                # The held request's own cost is not forgiven, but the wait for a person is.
                clocks = [names.get(meter) for meter in spending.CLOCKS]
                spent = held.forgiven | {name: spent[name] for name in spent if name in clocks}
            self._ledger.note(opened, f"grant:{at}", Grant(spent))
            if isinstance(grant := opened.records[f"grant:{at}"], Grant):
                for meter, name in names.items():
                    used[meter] -= grant.forgiven.get(name, 0)
        return len(approvals)

    def _context(self, exchange: Exchange, settings: ContextSettings) -> list[Finding]:
        run, size = exchange.position.opened.run, exchange.text_size
        growth = size if exchange.link else size - run.size
        tariff = self._accountant.prices.of(exchange.model)
        tokens = run.context + growth // BYTES_PER_TOKEN
        evidence = fullness(settings, tokens, tariff.window if tariff else None)
        if evidence is None:
            return []
        return list(self._once(exchange, finding_of(CONTEXT, settings, evidence), CONTEXT))

    def _raise(self, exchange: Exchange, finding: Finding, occasion: str) -> Iterator[Finding]:
        """A halt is raised on every request, as one and the same. A nudge is given once."""
        if finding.action is not Action.HALT:
            is_binding_hold = finding.action is Action.ASK and exchange.enforced
            yield from [finding] if is_binding_hold else self._once(exchange, finding, occasion)
            return
        records, turn_began = exchange.position.opened.records, exchange.supervisor.turn_began
        floor = max([turn_began, *(at + 1 for at in self._approvals(exchange, finding.watcher))])
        earlier = (
            one.at
            for one in steering.each(records, Intervention)
            if one.action is Action.HALT and one.watcher == finding.watcher and one.at >= floor
        )
        yield replace(finding, since=min(earlier, default=exchange.at))

    def _once(self, exchange: Exchange, finding: Finding, occasion: str) -> Iterator[Finding]:
        opened, slot = exchange.position.opened, f"told:{finding.watcher}:{occasion}"
        self._ledger.note(opened, slot, Told(exchange.at))
        if opened.records[slot] == Told(exchange.at):
            yield finding

    def _approvals(self, exchange: Exchange, watcher: str) -> list[int]:
        approvals = exchange.supervisor.approvals
        wanted = (watcher, steering.EVERYTHING)
        return sorted({one.at for one in approvals if one.watcher in wanted and not one.adjusted})

    def _tariff_is_known(self, exchange: Exchange) -> bool:
        return self._accountant.prices.of(exchange.model) is not None


def _first_verdicts(exchange: Exchange) -> Iterator[Finding]:
    """What a resend's first try was told. Its own cost has changed the readings since."""
    for one in steering.each(exchange.position.opened.records, Intervention):
        is_mild = one.action in (Action.NUDGE, Action.NOTIFY)
        if is_mild and one.at == exchange.at and one.watcher in (BUDGET, CONTEXT):
            yield Finding(one.watcher, one.action, Stated(one.reason.removesuffix(".")))


def _still_asking(exchange: Exchange) -> Iterator[Finding]:
    """A watcher asks once, and another's hold may have taken its place. A budget must not lapse."""
    budget = exchange.supervisor.limit_watchers.get(BUDGET)
    if isinstance(budget, Budget) and (evidence := budget.spent()):
        yield finding_of(BUDGET, budget.settings, evidence)


def _is_budget_hold(finding: Finding) -> bool:
    return finding.watcher == BUDGET and finding.action is Action.ASK


def _renamed(amounts: Meters, names: Mapping[str, str]) -> dict[str, float]:
    return {names[meter]: amount for meter, amount in amounts.items()}
