"""Routes to list holds, decide them, edit their results and preview the next reply."""

import asyncio
import time
from collections.abc import Sequence
from typing import Literal

from aiohttp import web
from pydantic import Field

from loopwarden.console.api import schema, views
from loopwarden.console.auth import CALLER
from loopwarden.console.http import ApiError, json_response, parse_body
from loopwarden.console.scope import SCOPE, scoped
from loopwarden.ledger import reports
from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.controls import Conflict, Controls
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision.records import Hold, HoldKind, Outcome
from loopwarden.watchers.base import Section

LONGEST_MESSAGE = 20_000
PREVIEW_WAIT_S = 20.0
PREVIEW_POLL_S = 0.1

_FOR_TOOLS = {"approve": Outcome.CONTINUE, "refuse": Outcome.NUDGE}


class DecisionBody(Section, frozen=True):
    decision: Literal["continue", "nudge", "withhold", "hand_off", "stop", "approve", "refuse"]
    message: str | None = Field(default=None, max_length=LONGEST_MESSAGE)
    step: bool = False


class ResultBody(Section, frozen=True):
    call: int = Field(default=0, ge=0)
    text: str


class HoldRoutes:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._controls = Controls(ledger)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/holds", self._list),
            web.get("/api/holds/{id}", self._show),
            web.post("/api/holds/{id}", self._decide),
            web.post("/api/holds/{id}/result", self._edit_result),
            web.post("/api/holds/{id}/preview", self._preview),
        ]

    @scoped
    async def _list(self, request: web.Request) -> web.Response:
        scope, every = request[SCOPE], await self._controls.open_holds()
        found = await self._views([(one, hold) for one, hold in every if scope.has_run(one.run)])
        holds = [hold for hold in found if hold.waits]
        cards = [hold for hold in found if not hold.waits]
        return json_response(schema.HoldList(holds=holds, cards=cards))

    async def _show(self, request: web.Request) -> web.Response:
        (found,) = await self._views([await self._controls.hold(request.match_info["id"])])
        return json_response(found)

    async def _decide(self, request: web.Request) -> web.Response:
        body = await parse_body(request, DecisionBody)
        opened, hold = await self._controls.hold(request.match_info["id"])
        if body.decision in _FOR_TOOLS and hold.kind is not HoldKind.TOOL:
            raise ApiError(400, "This hold has no call to approve: say continue, nudge or stop.")
        outcome = _FOR_TOOLS.get(body.decision) or Outcome(body.decision)
        decision = await self._controls.decide(
            hold.id, outcome, request[CALLER].name, body.message or "", pause_again=body.step
        )
        view = views.build(schema.DecisionView, decision)
        return json_response(schema.Decided(id=hold.id, run=opened.run.id, decision=view))

    async def _edit_result(self, request: web.Request) -> web.Response:
        body = await parse_body(request, ResultBody)
        await self._controls.edit_result(request.match_info["id"], body.call, body.text)
        return await self._show(request)

    async def _preview(self, request: web.Request) -> web.Response:
        hold_id, ends = request.match_info["id"], time.monotonic() + PREVIEW_WAIT_S
        await self._controls.preview(hold_id, request[CALLER].name, retry=True)
        try:
            while (preview := await self._controls.preview(hold_id, request[CALLER].name)) is None:
                if time.monotonic() >= ends:
                    return json_response(schema.Previewed(hold_id, None), status=202)
                await asyncio.sleep(PREVIEW_POLL_S)
        except Conflict:
            return json_response(schema.Previewed(hold_id, None, decided=True))
        return json_response(schema.Previewed(hold_id, views.preview(preview)))

    async def _views(self, found: Sequence[tuple[OpenRun, Hold]]) -> list[schema.HoldWithTask]:
        ledger = self._ledger
        tasks = await reports.tasks_of(ledger, (opened.run for opened, _ in found))
        return [
            views.build(
                schema.HoldWithTask,
                views.hold(ledger, opened, hold),
                task=tasks.get(opened.run.id, ""),
                name=opened.run.name,
                facts=opened.run.facts,
            )
            for opened, hold in found
        ]
