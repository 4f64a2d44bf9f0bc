"""Anthropic's Messages as a stream of events."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from loopwarden.dialects.bodies import (
    Changes,
    Json,
    Unreadable,
    as_count,
    as_object,
    as_objects,
    as_text,
    dump,
    parse_exactly,
)
from loopwarden.dialects.events import Event, typed
from loopwarden.dialects.messages.calls import is_offered
from loopwarden.dialects.splicing import Splicer, add_usage
from loopwarden.trajectory.text import encode

INVALID_JSON = "INVALID_JSON"
"""The field in which arguments that cannot be parsed go back to the model."""

_PIECES = ("text", "thinking", "signature", "partial_json")


class MessagesSplicer(Splicer):
    def __init__(self, opening: Json) -> None:
        super().__init__(opening)
        self._blocks = self._offset = 0
        self._usage: Json = {}

    def is_call(self, data: Json) -> bool:
        blocks = as_objects(as_object(data.get("message")).get("content"))
        blocks.append(as_object(data.get("content_block")))
        return any(map(is_offered, blocks))

    def is_ending(self, one: Event, data: Json) -> bool:
        return data.get("type") in ("message_delta", "message_stop", "error")

    def begin(self, spent: Json) -> None:
        super().begin(spent)
        self._offset = self._blocks

    def _rewrite(self, data: Json) -> Json | None:
        if data.get("type") == "message_start":
            message, is_first = as_object(data.get("message")), not self.shown_id
            self._usage = as_object(message.get("usage"))
            self.shown_id = self.shown_id or as_text(message.get("id")) or "none"
            return data if is_first else None
        if data.get("type") == "message_delta":
            usage = self._usage | _reported(data)
            return {**data, "usage": add_usage(usage, self._spent)}
        if "index" not in data:
            return data
        index = as_count(data["index"]) + self._offset
        self._blocks = max(self._blocks, index + 1)
        return {**data, "index": index}

    def _keep_alive_events(self) -> list[Json]:
        return [{"type": "ping"}]


def events_of(reply: Json) -> Iterator[Event]:
    (block,) = reply["content"]
    start, delta = block | {"text": ""}, {"type": "text_delta", "text": block.get("text")}
    if block["type"] == "tool_use":
        delta = {"type": "input_json_delta", "partial_json": dump(block["input"]).decode()}
        start = block | {"input": {}}
    ending = {"stop_reason": reply["stop_reason"], "stop_sequence": None}
    yield typed("message_start", message={**reply, "content": [], "stop_reason": None})
    yield typed("content_block_start", index=0, content_block=start)
    yield typed("content_block_delta", index=0, delta=delta)
    yield typed("content_block_stop", index=0)
    yield typed("message_delta", delta=ending, usage=reply["usage"])
    yield typed("message_stop")


def assemble(events: Iterable[Event]) -> Json:
    reply: Json = {}
    blocks: list[tuple[Json, defaultdict[str, list[str]]]] = []
    by_index: dict[int, defaultdict[str, list[str]]] = {}
    latest: dict[int, Json] = {}
    for data in (one.data() for one in events):
        index, delta = as_count(data.get("index")), as_object(data.get("delta"))
        match data.get("type"):
            case "message_start":
                reply = as_object(data.get("message"))
            case "content_block_start":
                by_index[index] = defaultdict(list)
                latest[index] = dict(as_object(data.get("content_block")))
                blocks.append((latest[index], by_index[index]))
            case "content_block_delta" if index in by_index:
                for name in delta.keys() & _PIECES:
                    by_index[index][name].append(as_text(delta[name]))
                _take_whole_values(latest[index], delta)
            case "message_delta":
                reply |= delta | {"usage": as_object(reply.get("usage")) | _reported(data)}
    content = [_finished(block, pieces) for block, pieces in blocks]
    return reply | {"content": as_objects(reply.get("content")) + content}


def rewritten(held: Sequence[Event], changes: Changes) -> Iterator[Event]:
    replaced: set[int] = set()
    for one in held:
        data = one.data()
        block, index = as_object(data.get("content_block")), as_count(data.get("index"))
        if block.get("type") == "tool_use" and (name := as_text(block.get("id"))) in changes:
            replaced.add(index)
            delta = {"type": "input_json_delta", "partial_json": as_text(changes[name])}
            yield typed("content_block_start", index=index, content_block=block | {"input": {}})
            yield typed("content_block_delta", index=index, delta=delta)
        elif not (data.get("type") == "content_block_delta" and index in replaced):
            yield one


def _take_whole_values(block: Json, delta: Json) -> None:
    """Keep what comes in one piece, and has to go back as it came."""
    if "citation" in delta:
        block["citations"] = [*as_objects(block.get("citations")), delta["citation"]]
    block |= {name: delta[name] for name in ("content", "encrypted_content") if name in delta}


def _reported(data: Json) -> Json:
    return {name: v for name, v in as_object(data.get("usage")).items() if v is not None}


def _finished(block: Json, pieces: dict[str, list[str]]) -> Json:
    arguments = "".join(pieces.pop("partial_json", ()))
    block = block | {name: as_text(block.get(name)) + "".join(v) for name, v in pieces.items()}
    try:
        return block | {"input": parse_exactly(encode(arguments))} if arguments else block
    except Unreadable:
        return block | {"input": {INVALID_JSON: arguments}}
