"""Listing runs, reading one, and steering it."""

from collections.abc import Callable, Mapping

import orjson
from aiohttp import web
from msgspec.structs import asdict
from pydantic import Field, ValidationError

from loopwarden.config.settings import Settings
from loopwarden.console.api import listing, schema, views
from loopwarden.console.api.adjusting import RUN_WATCHERS, SettingsBody
from loopwarden.console.api.holds import LONGEST_MESSAGE
from loopwarden.console.api.timeline import entry_view, timeline
from loopwarden.console.auth import CALLER
from loopwarden.console.http import ApiError, bad_input, json_response, parse_body
from loopwarden.console.scope import SCOPE, scoped
from loopwarden.ledger import index, reports
from loopwarden.ledger.controls import Controls, Missing
from loopwarden.ledger.ledger import Ledger
from loopwarden.reviewer.opinions import can_be_asked
from loopwarden.supervision import steering
from loopwarden.supervision.adjustments import adjusted
from loopwarden.supervision.policy import Policy
from loopwarden.supervision.records import Adjustment, Command, Hold, Opinion, Order, Repair, Review
from loopwarden.supervision.runs import State, StoredRun
from loopwarden.supervision.tallies import findings_in
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.transcript import TASK, Passage
from loopwarden.trajectory.usage import NOTHING
from loopwarden.watchers.base import Section

LONGEST_TASK_IN_LIST = 400


class CommandBody(Section, frozen=True):
    command: Order
    message: str | None = Field(default=None, max_length=LONGEST_MESSAGE)


class RunRoutes:
    def __init__(self, ledger: Ledger, settings: Callable[[], Settings]) -> None:
        self._ledger = ledger
        self._controls = Controls(ledger)
        self._settings = settings

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/runs", self._list),
            web.get("/api/runs/{id}", self._show),
            web.get("/api/runs/{id}/timeline/{at:[0-9]{1,9}}", self._show_entry),
            web.post("/api/runs/{id}/commands", self._command),
            web.post("/api/runs/{id}/settings", self._adjust),
        ]

    @scoped
    async def _list(self, request: web.Request) -> web.Response:
        query, ledger = listing.RunQuery.of(request.query), self._ledger
        await index.catch_up(ledger, index.BATCHES_FOR_A_LIST)
        owners = {key.sha256 for key in self._settings().keys if key.name == query.key}
        runs, cursor = await listing.page(ledger, query, owners, request[SCOPE])
        # A hold whose client has left times out only when someone looks.
        runs = [(await self._controls.run(r.id)).run if r.state is State.HELD else r for r in runs]
        runs = [run for run in runs if query.matches(run, owners)]
        ids = [run.id for run in runs]
        tasks = await reports.tasks_of(ledger, runs)
        spent = await ledger.attempt(lambda: ledger.store.spend(ids))
        found = await index.findings_of(ledger, runs)
        rows = []
        for run in runs:
            task = tasks.get(run.id, "")[:LONGEST_TASK_IN_LIST]
            rows.append(views.run(run, task, spent.get(run.id, NOTHING), found.get(run.id)))
        rows = views.folded(rows)
        return json_response(schema.RunList(runs=rows, next=repr(cursor) if cursor else None))

    async def _show(self, request: web.Request) -> web.Response:
        await self._ledger.flush()
        opened = await self._controls.run(request.match_info["id"])
        entries, passages = await self._read(opened.run.id)
        run, records = opened.run, opened.records
        settings = self._settings()
        name = settings.policy_name(settings.key_name(run.owner, run.key), run.policy)
        policy = settings.policies[name]
        ran_under = (run.policy, run.policy_digest)
        changes = steering.by_time(records, Adjustment)
        commands = steering.by_time(records, Command)
        kept = self._ledger.transcripts
        holds = [views.hold(self._ledger, opened, one) for one in steering.by_time(records, Hold)]
        # Opinions retell the transcript, so they are shown only where that is kept.
        has_text = kept.limit > 0
        opinions = steering.by_time(records, Opinion) if has_text else []
        reviews = steering.by_time(records, Review) if has_text else []
        found = findings_in(StoredRun(run, records, opened.spend))
        detail = schema.RunDetail(
            **asdict(views.run(run, passages.get(TASK, Passage()).text, opened.spend, found)),
            can_ask=has_text and can_be_asked(policy),
            opinions=[schema.OpinionView(**asdict(one)) for one in opinions],
            reviews=[schema.ReviewView(**asdict(one)) for one in reviews],
            findings=views.findings(records, kept),
            failures=views.failures(records, kept),
            answer=views.answer(run, passages),
            repairs=steering.by_time(records, Repair),
            revisions=[
                schema.RevisionView(one.anchor.step, one.kind, one.form, one.reason)
                for one in steering.revisions(records)
            ],
            holds=[hold for hold in holds if hold.waits],
            cards=[hold for hold in holds if not hold.waits],
            commands=[views.command(run, records, one) for one in commands],
            adjustments=[
                schema.AdjustmentView(c.at, c.time, c.by, orjson.loads(c.layer), c.resets)
                for c in changes
            ],
            # A run from before policies were noted has only its key's present one to show.
            policy=run.policy or name,
            policy_mode=run.policy_mode or policy.mode,
            policy_changed=bool(run.policy) and ran_under != (name, policy.digest),
            policy_settings=_run_settings(policy),
            settings=_run_settings(adjusted(policy, changes)),
            timeline=timeline(entries, passages, records),
        )
        return json_response(detail)

    async def _show_entry(self, request: web.Request) -> web.Response:
        await self._ledger.flush()
        entries, passages = await self._read(request.match_info["id"])
        position = int(request.match_info["at"]) - 1
        if position not in entries:
            raise Missing("There is no such entry.")
        return json_response(entry_view(position, entries[position], passages.get(position), None))

    async def _command(self, request: web.Request) -> web.Response:
        body, run_id = await parse_body(request, CommandBody), request.match_info["id"]
        by = request[CALLER].name
        effect = await self._controls.command(run_id, body.command, by, body.message or "")
        return json_response({"run": run_id, "command": body.command, "by": by, "effect": effect})

    async def _adjust(self, request: web.Request) -> web.Response:
        layer, resets = (await parse_body(request, SettingsBody)).change()
        if not (layer or resets):
            raise ApiError(400, f"Name at least one of {', '.join(SettingsBody.model_fields)}.")
        run = (await self._controls.run(request.match_info["id"])).run
        settings = self._settings()
        base = settings.policy_of(settings.key_name(run.owner, run.key), run.policy)
        try:
            policy = await self._controls.adjust(run.id, layer, request[CALLER].name, base, resets)
        except ValidationError as error:
            raise bad_input(error, Policy) from None
        return json_response({"run": run.id, "settings": _run_settings(policy)})

    async def _read(self, run_id: str) -> tuple[Mapping[int, Entry], Mapping[int, Passage]]:
        ledger = self._ledger
        entries = await ledger.attempt(lambda: ledger.store.entries(run_id))
        if not ledger.transcripts.limit:
            return entries, {}
        return entries, await ledger.attempt(lambda: ledger.store.passages(run_id))


def _run_settings(policy: Policy) -> schema.RunSettings:
    watchers = {name: getattr(policy.watchers, name) for name in RUN_WATCHERS}
    return views.build(schema.RunSettings, policy, **watchers, tools={"ask": policy.tools.ask})
