"""Marking a finding right or wrong, and the lines of policy that would excuse it."""

import asyncio
import time
from collections.abc import Callable
from io import StringIO
from typing import Literal

from aiohttp import web
from msgspec import Struct
from ruamel.yaml import YAML

from loopwarden.config.settings import Settings
from loopwarden.console.auth import CALLER
from loopwarden.console.http import json_response, parse_body
from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.controls import Controls, Missing, Refused
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision import ratings, slots
from loopwarden.supervision.adjustments import Layer
from loopwarden.supervision.excuses import Case, excuses_for
from loopwarden.supervision.records import Intervention, Rating
from loopwarden.supervision.runs import StoredRun
from loopwarden.watchers.base import Section


class MarkBody(Section, frozen=True):
    mark: Literal["right", "wrong"] | None


class ExcuseView(Struct):
    meaning: str
    yaml: str


class ExcuseList(Struct):
    advice: str
    excuses: list[ExcuseView]


class FindingRoutes:
    def __init__(self, ledger: Ledger, settings: Callable[[], Settings]) -> None:
        self._ledger = ledger
        self._controls = Controls(ledger)
        self._settings = settings

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/api/runs/{id}/findings/{finding}", self._mark),
            web.get("/api/runs/{id}/findings/{finding}/excuses", self._excuses),
        ]

    async def _mark(self, request: web.Request) -> web.Response:
        opened, _ = await self._find(request)
        mark, by = (await parse_body(request, MarkBody)).mark, request[CALLER].name
        finding = request.match_info["finding"]
        while (number := ratings.next_number(opened.records)) <= ratings.MOST_RATINGS:
            rating = Rating(finding, mark, by, time.time(), number)
            if await self._ledger.record(opened, slots.rating(number), rating) == rating:
                answer = {"run": opened.run.id, "finding": finding, "mark": mark, "by": by}
                return json_response(answer)
        raise Refused(f"A run's findings can be marked {ratings.MOST_RATINGS:,} times at most.")

    async def _excuses(self, request: web.Request) -> web.Response:
        opened, finding = await self._find(request)
        ledger, run, settings = self._ledger, opened.run, self._settings()
        name = run.policy
        if name not in settings.policies:
            name = settings.policy_name(settings.key_name(run.owner, run.key))
        entries = await ledger.attempt(lambda: ledger.store.entries(run.id))
        passages = await ledger.attempt(lambda: ledger.store.passages(run.id))
        case = Case(
            stored=StoredRun(run, dict(opened.records)),
            entries=entries,
            passages=passages if ledger.transcripts.limit else {},
            policy=settings.policies[name],
        )
        # It folds the whole run several times, and agents' requests share this loop.
        offer = await asyncio.to_thread(excuses_for, case, finding)
        views = [ExcuseView(one.meaning, _as_yaml(name, one.layer)) for one in offer.excuses]
        return json_response(ExcuseList(offer.advice, views))

    async def _find(self, request: web.Request) -> tuple[OpenRun, Intervention]:
        await self._ledger.flush()
        opened = await self._controls.run(request.match_info["id"])
        finding = ratings.findings_by_id(opened.records).get(request.match_info["finding"])
        if finding is None:
            raise Missing("The run has no such finding.")
        if not ratings.can_be_rated(finding):
            raise Refused("That is a person's command, and no watcher's finding.")
        return opened, finding


def _as_yaml(policy: str, layer: Layer) -> str:
    yaml, text = YAML(), StringIO()
    yaml.width = 1 << 16  # A folded pattern is hard to copy.
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump({"policies": {policy: layer}}, text)
    return text.getvalue()
