"""The report on a period: runs, stalls and spend, in all, over time, and by key or label."""

import asyncio
import time
from collections.abc import Callable, Mapping

from aiohttp import web
from msgspec import Struct
from pydantic import Field

from loopwarden.config.settings import Settings
from loopwarden.console.api.periods import moment
from loopwarden.console.http import ApiError, json_response, validate
from loopwarden.console.scope import SCOPE, Scope, scoped
from loopwarden.ledger import index
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision.facts import Facts
from loopwarden.supervision.records import Ending
from loopwarden.supervision.report import Costly, Saving, Sums, Totals
from loopwarden.supervision.tallies import Tally
from loopwarden.watchers.base import Section

LONGEST_TASK = 200


class ReportQuery(Section, frozen=True):
    since: str = "7d"
    until: str | None = None
    key: str | None = None
    label: tuple[str, ...] = Field(default=(), max_length=8)
    by: str = "key"


class Bar(Struct):
    start: int
    sums: Sums


class GroupSums(Struct):
    name: str
    """Empty for the runs that lack the label."""
    sums: Sums


class CostlyStall(Struct):
    run: str
    key: str
    task: str
    watcher: str
    step: int
    shadow: bool
    ending: Ending
    tokens: int
    usd: float
    unpriced: int
    apportioned: bool


class Report(Struct):
    since: float
    until: float
    by: str
    is_complete: bool
    """False while many runs wait to be indexed, as just after an upgrade."""
    total: Sums
    estimated_saving: Saving | None
    bar_s: int
    bars: list[Bar]
    groups: list[GroupSums]
    more_groups: int
    costliest: list[CostlyStall]


class PeriodRoutes:
    def __init__(self, ledger: Ledger, settings: Callable[[], Settings]) -> None:
        self._ledger = ledger
        self._settings = settings
        self._one_at_a_time = asyncio.Lock()
        """However many pages are open, traffic waits for one page of tallies at most."""

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/api/report", self._report)]

    @scoped
    async def _report(self, request: web.Request) -> web.Response:
        given = {name: value for name, value in request.query.items() if value}
        labels = [label for label in request.query.getall("label", ()) if label]
        query, ledger = validate({**given, "label": labels}, ReportQuery), self._ledger
        since, until = _period(query, time.time())
        names = {key.sha256: key.name for key in self._settings().keys}
        totals = Totals(since, until, _grouping(query.by, names))
        async with self._one_at_a_time:
            is_complete = await index.catch_up(ledger, index.BATCHES_FOR_A_REPORT)
            async for page in index.started_between(ledger, since, until):
                totals.add(_chosen(page, query, names, request[SCOPE]))
        ids = [one.tally.id for one in totals.costliest] if ledger.transcripts.limit else []
        tasks = await ledger.attempt(lambda: ledger.store.tasks(ids))
        groups = [GroupSums(name, sums) for name, sums in totals.largest_groups()]
        report = Report(
            since=since,
            until=until,
            by=query.by,
            is_complete=is_complete,
            total=totals.all,
            estimated_saving=totals.saving(),
            bar_s=totals.bar_s,
            bars=[Bar(number * totals.bar_s, sums) for number, sums in totals.bars.items()],
            groups=groups,
            more_groups=len(totals.groups) - len(groups),
            costliest=[_costly(one, tasks, names) for one in totals.costliest],
        )
        return json_response(report)


def _period(query: ReportQuery, now: float) -> tuple[float, float]:
    since = moment("since", query.since, now)
    until = moment("until", query.until, now) if query.until else now
    if since >= until:
        raise ApiError(400, "The period is empty: `since` must come before `until`.")
    return since, until


def _grouping(by: str, names: Mapping[str, str]) -> Callable[[Tally], str]:
    """`names` has each key's present name by its digest, since a key may have been renamed."""
    if by == "key":
        return lambda tally: names.get(tally.owner, tally.key)
    kind, _, label = by.partition(":")
    if kind != "label" or not label:
        raise ApiError(400, "by: write `key`, or `label:` and a label's name, as in `label:repo`")
    return lambda tally: tally.labels.get(label, "")


def _chosen(
    tallies: list[Tally], query: ReportQuery, names: Mapping[str, str], scope: Scope
) -> list[Tally]:
    if scope.keys:
        tallies = [one for one in tallies if scope.has_owner(one.owner, one.key)]
    if query.key:
        tallies = [one for one in tallies if query.key in (one.key, names.get(one.owner))]
    for label in query.label:
        tallies = [one for one in tallies if Facts(labels=one.labels).has_label(label)]
    return tallies


def _costly(one: Costly, tasks: Mapping[str, str], names: Mapping[str, str]) -> CostlyStall:
    tally, stall = one
    return CostlyStall(
        run=tally.id,
        key=names.get(tally.owner, tally.key),
        task=tasks.get(tally.id, "")[:LONGEST_TASK],
        watcher=stall.watcher,
        step=stall.step,
        shadow=stall.shadow,
        ending=stall.ending,
        tokens=stall.cost.tokens,
        usd=stall.cost.usd,
        unpriced=tally.unpriced,
        apportioned=stall.cost.is_apportioned,
    )
