"""OpenAI's Responses as a stream of events."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from loopwarden.dialects.bodies import (
    Changes,
    Json,
    as_count,
    as_object,
    as_objects,
    as_text,
    parse_exactly,
)
from loopwarden.dialects.errors import ProxyError, UpstreamRefused
from loopwarden.dialects.events import Event, event, typed
from loopwarden.dialects.responses.calls import is_offered, is_piece
from loopwarden.dialects.responses.items import call_id, is_call, new_arguments, rewrite_output
from loopwarden.dialects.splicing import Splicer, add_usage

ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_OPENINGS = ("response.created", "response.queued", "response.in_progress")


class ResponsesSplicer(Splicer):
    """Joins streams under the first response's id. The SDKs raise if the id changes."""

    def __init__(self, opening: Json) -> None:
        super().__init__(opening)
        self._response = _started(opening)
        self._sequence = self._outputs = self._offset = 0
        self._done: list[Json] = []
        self._earlier: list[Json] = []

    def is_call(self, data: Json) -> bool:
        items = [data.get("item"), *as_objects(as_object(data.get("response")).get("output"))]
        return any(map(is_offered, as_objects(items))) or is_piece(data)

    def is_ending(self, one: Event, data: Json) -> bool:
        return data.get("type") in (*ENDINGS, "error")

    def begin(self, spent: Json) -> None:
        super().begin(spent)
        self._offset, self._earlier = self._outputs, list(self._done)

    def error(self, body: Json, cause: ProxyError) -> bytes:
        # Codex shows the message of a failed response, and the SDKs raise on an error event.
        detail = as_object(body.get("error"))
        failure = {"code": _failure_code(cause), "message": detail.get("message")}
        failed = {**self._response, "status": "failed", "error": failure}
        events = (
            {**detail, "type": "error", "error": detail},
            {"type": "response.failed", "response": failed},
        )
        return b"".join(self._frame(self._numbered(one)) for one in events)

    def _rewrite(self, data: Json) -> Json | None:
        kind, response = data.get("type"), as_object(data.get("response"))
        if kind in _OPENINGS:
            if self._spliced and self.shown_id:
                return None
            self.shown_id, self._response = as_text(response.get("id")) or "none", response
        if kind == "response.output_item.done":
            self._done.append(as_object(data.get("item")))
        if "output_index" in data:
            data = {**data, "output_index": as_count(data["output_index"]) + self._offset}
            self._outputs = max(self._outputs, data["output_index"] + 1)
        if kind in ENDINGS:
            output = self._earlier + as_objects(response.get("output"))
            usage = add_usage(as_object(response.get("usage")), self._spent) or None
            joined = {"id": self.shown_id or response.get("id"), "output": output, "usage": usage}
            data = {**data, "response": response | joined}
        return self._numbered(data)

    def _keep_alive_events(self) -> list[Json]:
        kinds = ["response.in_progress"]
        if not self.shown_id:
            kinds.insert(0, "response.created")
        self.shown_id = self.shown_id or self._response["id"]
        return [self._numbered({"type": kind, "response": self._response}) for kind in kinds]

    def _numbered(self, data: Json) -> Json:
        number = self._sequence if self._spliced else as_count(data.get("sequence_number"))
        self._sequence = max(self._sequence, number) + 1
        return {**data, "sequence_number": self._sequence - 1}


def events_of(reply: Json) -> Iterator[Event]:
    for number, (kind, fields) in enumerate(_event_fields(reply)):
        yield typed(f"response.{kind}", sequence_number=number, **fields)


def assemble(events: Iterable[Event]) -> Json:
    """Build the whole reply, from both the items' events and the last response, as clients do."""
    reply: Json = {}
    items: dict[int, Json] = {}
    arguments: defaultdict[int, list[str]] = defaultdict(list)
    unfinished: dict[str, int] = {}  # llama.cpp gives no index, so its items are known by id.
    for data in (one.data() for one in events):
        item, kind = as_object(data.get("item")), data.get("type")
        name = as_text(data.get("item_id") or item.get("id") or item.get("call_id"))
        if name and kind == "response.output_item.added":
            unfinished[name] = len(items)
        index = as_count(data.get("output_index", unfinished.get(name, len(items))))
        if kind == "response.output_item.done":
            unfinished.pop(name, None)
        reply = as_object(data.get("response")) or reply
        if "item" in data:
            items[index] = item
            arguments.pop(index, None)
        elif kind == "response.function_call_arguments.delta":
            arguments[index].append(as_text(data.get("delta")))
    for index in arguments.keys() & items.keys():
        items[index] = {**items[index], "arguments": "".join(arguments[index])}
    final = as_objects(reply.get("output"))
    known = {call_id(item) for item in items.values()}
    late = [item for item in final if is_offered(item) and call_id(item) not in known]
    return {**reply, "output": [*items.values(), *late] if items else final}


def rewritten(held: Sequence[Event], changes: Changes) -> Iterator[Event]:
    """Give calls their new arguments. Every event stays, so that their numbers have no gap."""
    arguments: dict[str, str] = {}
    unsent: dict[str, str] = {}
    for one in held:
        if not one.data():
            yield one
            continue
        data = parse_exactly(one.payload)
        item, name = as_object(data.get("item")), as_text(data.get("type"))
        where = as_text(data.get("output_index", data.get("item_id") or item.get("id")))
        if new := new_arguments(item, changes):
            arguments[where] = unsent[where] = new
            item["arguments"] = "" if name.endswith(".added") else new
        elif name == "response.function_call_arguments.delta" and where in arguments:
            data["delta"] = unsent.pop(where, "")
        elif name == "response.function_call_arguments.done" and where in arguments:
            data["arguments"] = arguments[where]
        rewrite_output(as_object(data.get("response")), changes)
        yield event(data, "".join(name.split()))


def _failure_code(error: ProxyError) -> str:
    """Choose the code by which Codex will retry, or not. It never retries `invalid_prompt`."""
    if isinstance(error, UpstreamRefused) and error.upstream_status == 429:
        return "rate_limit_exceeded"
    return "server_error" if error.retryable else "invalid_prompt"


def _started(reply: Json) -> Json:
    return {**reply, "status": "in_progress", "output": [], "usage": None}


def _event_fields(reply: Json) -> Iterator[tuple[str, Json]]:
    (item,) = reply["output"]
    where = {"item_id": item["id"], "output_index": 0}
    empty: Json = {"arguments": ""} if is_call(item) else {"content": []}
    yield "created", {"response": _started(reply)}
    yield "in_progress", {"response": _started(reply)}
    yield "output_item.added", {"output_index": 0, "item": item | empty | {"status": "in_progress"}}
    if is_call(item):
        yield "function_call_arguments.delta", where | {"delta": item["arguments"]}
        whole = {"name": item["name"], "arguments": item["arguments"]}
        yield "function_call_arguments.done", where | whole
    else:
        (part,) = item["content"]
        where["content_index"] = 0
        yield "content_part.added", where | {"part": {**part, "text": ""}}
        yield "output_text.delta", where | {"delta": part["text"], "logprobs": []}
        yield "output_text.done", where | {"text": part["text"], "logprobs": []}
        yield "content_part.done", where | {"part": part}
    yield "output_item.done", {"output_index": 0, "item": item}
    yield "completed", {"response": reply}
