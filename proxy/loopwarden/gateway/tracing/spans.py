"""Gathers what happens to a request, and makes one span of it when it is over.

The names follow https://github.com/open-telemetry/semantic-conventions-genai.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from aiohttp import web
from opentelemetry.context import Context
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from yarl import URL

from loopwarden.dialects.bodies import Json
from loopwarden.dialects.errors import Halted
from loopwarden.gateway.recording.observer import Observer
from loopwarden.gateway.recording.prices import LONGEST_MODEL_NAME
from loopwarden.gateway.request import Request
from loopwarden.gateway.tracing import content
from loopwarden.gateway.tracing.exporting import Exporter
from loopwarden.supervision.policy import Mode
from loopwarden.supervision.verdict import Verdict
from loopwarden.telemetry.logs import Lapses, origin
from loopwarden.telemetry.metrics import Lapse
from loopwarden.trajectory.text import excerpt, storable
from loopwarden.trajectory.usage import Spend, Usage
from loopwarden.watchers.base import Action

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
Attributes = dict[str, str | bool | int | float]

_PROPAGATOR = TraceContextTextMapPropagator()


@dataclass(slots=True)
class _Notes:
    """What is known so far. It holds no `Request`, whose body a stream lets go of."""

    began: int
    name: str
    kind: SpanKind = SpanKind.SERVER
    attributes: Attributes = field(default_factory=dict)
    findings: list[tuple[int, Attributes]] = field(default_factory=list)
    lacks_reply: bool = False

    def add(self, name: str, amount: float) -> None:
        earlier = self.attributes.get(name, 0)
        assert not isinstance(earlier, str)
        self.attributes[name] = earlier + amount


_NOTES = web.RequestKey("span", _Notes)


class Tracing(Observer):
    def __init__(self, exporter: Exporter, lapses: Lapses, *, with_text: bool) -> None:
        self.exporter = exporter
        self.reads_replies = self._with_text = with_text
        self._lapses = lapses

    def around(self, handle: Handler) -> Handler:
        return partial(self._traced, handle)

    async def _traced(self, handle: Handler, http: web.BaseRequest) -> web.StreamResponse:
        notes = http[_NOTES] = _Notes(time.time_ns(), http.method)
        error = ""
        try:
            response = await handle(http)
            notes.attributes["http.response.status_code"] = response.status
            error = _error_in(notes, response.status)
            return response
        except asyncio.CancelledError:  # A client may hang up as soon as it has the last event.
            error = "cancelled" if notes.lacks_reply else ""
            raise
        except Exception as fault:
            error = type(fault).__name__
            raise
        finally:
            with self._contained():
                self._emit(http, notes, error)

    def decided(self, request: Request, verdict: Verdict) -> None:
        notes, finding = request.http[_NOTES], verdict.finding
        if notes.kind is SpanKind.SERVER and (request.is_step or request.compacts):
            with self._contained():
                self._describe(request, notes)
        if finding is None:
            return
        notes.attributes["loopwarden.watcher"] = finding.watcher
        if finding.shadow:
            notes.attributes["loopwarden.shadow"] = finding.action.value
        event: Attributes = {
            "loopwarden.watcher": finding.watcher,
            "loopwarden.shadow" if finding.shadow else "loopwarden.action": finding.action.value,
        }
        if verdict.hold:
            notes.attributes["loopwarden.hold"] = event["loopwarden.hold"] = verdict.hold.id
        if self._with_text:
            with self._contained():  # A plug-in may have written the evidence.
                event["loopwarden.reason"] = storable(finding.reason, request.caller.key)
        notes.findings.append((time.time_ns(), event))

    def charged(self, request: Request, usage: Usage, spend: Spend) -> None:
        notes = request.http[_NOTES]
        notes.lacks_reply = request.is_step  # If it is whole, `replied` follows.
        notes.attributes.pop("gen_ai.response.model", None)  # The run's own may follow a hand-off.
        if request.is_handed:
            notes.attributes["gen_ai.response.model"] = request.model
        if not spend.unpriced:
            notes.add("loopwarden.cost_usd", spend.usd)
        if spend.estimated:  # The conventions' counts are those that a provider reports.
            notes.add("loopwarden.estimated_tokens", usage.tokens)
            return
        notes.add("gen_ai.usage.input_tokens", usage.input)
        notes.add("gen_ai.usage.output_tokens", usage.output)
        if usage.cached:
            notes.add("gen_ai.usage.cache_read.input_tokens", usage.cached)
        if written := sum(part.cache_written for part in usage.parts or (usage,)):
            notes.add("gen_ai.usage.cache_write.input_tokens", written)

    def replied(self, request: Request, reply: Json | None) -> None:
        notes = request.http[_NOTES]
        notes.lacks_reply = False
        if reply and self._with_text:
            with self._contained():
                notes.attributes["gen_ai.output.messages"] = content.output_of(request, reply)

    def ended(self, request: Request, action: Action) -> None:
        request.http[_NOTES].attributes["loopwarden.action"] = action.value

    def _describe(self, request: Request, notes: _Notes) -> None:
        caller, run = request.caller, request.opened.run
        model = excerpt(request.model, LONGEST_MODEL_NAME, caller.key)
        server = URL(caller.upstream.settings.base_url)
        notes.name, notes.kind = f"chat {model}".rstrip(), SpanKind.CLIENT
        notes.lacks_reply = request.is_step
        notes.attributes |= {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": request.dialect.provider.name,
            "gen_ai.request.model": model,
            "gen_ai.request.stream": request.streamed,
            "server.address": server.host or "",
            "server.port": server.port or 0,
            "loopwarden.key": caller.name,
            "loopwarden.policy": caller.policy_name,
            "loopwarden.dialect": request.dialect.name,
        }
        if caller.policy.mode is Mode.OFF:
            return
        notes.attributes |= {"loopwarden.run": run.id, "loopwarden.step": request.position.step}
        if self._with_text:
            notes.attributes["gen_ai.input.messages"] = content.input_of(request)

    def _emit(self, http: web.BaseRequest, notes: _Notes, error: str) -> None:
        # `tracestate` and `baggage` are the client's free text, and so are left out.
        carrier = {"traceparent": http.headers.get("traceparent", "")}
        span = self.exporter.tracer.start_span(
            notes.name,
            _PROPAGATOR.extract(carrier, Context()),
            notes.kind,
            {"http.request.method": http.method, **notes.attributes},
            start_time=notes.began,
        )
        for moment, event in notes.findings:
            span.add_event("loopwarden.finding", event, moment)
        if error:
            span.set_attribute("error.type", error)
            span.set_status(StatusCode.ERROR)
        span.end()

    @contextmanager
    def _contained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._lapses.report(Lapse.INTERNAL, f"A span is incomplete or lost: {origin(error)}")


def _error_in(notes: _Notes, status: int) -> str:
    """The `error.type`. Once a stream is open, its status no longer shows an error."""
    if status < 400 and not notes.lacks_reply:
        return ""
    if notes.attributes.get("loopwarden.action") == Action.HALT:
        return Halted.code
    return str(status) if status >= 400 else "incomplete_reply"
