"""The fragments of streamed calls, which servers number in many ways, and clients join in many."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from loopwarden.dialects.bodies import (
    Json,
    Unreadable,
    as_count,
    as_object,
    as_objects,
    as_text,
    parse,
)
from loopwarden.dialects.events import Event, event
from loopwarden.trajectory.text import encode

_CALL_FIELDS = ("tool_calls", "function_call")


class Calls(list[Json]):
    """One choice's calls so far, whose strings are lists of pieces."""

    def __init__(self) -> None:
        self._by_index: dict[str, Json] = {}
        self._by_id: dict[str, Json] = {}

    def continued_by(self, part: Json) -> Json:
        """Find the call that `part` adds to, or begin one. A call keeps its first id.

        Neither index nor id is a sure guide. Gemini gives every call one index, some servers give
        every fragment a new id, and some give no index, or empty ids.
        """
        index, call_id = as_text(part.get("index")), as_text(part.get("id"))
        call, same_id = self._by_index.get(index), self._by_id.get(call_id)
        if call is None and not index and self:
            call = self[-1]
        is_in_doubt = call is not None or not _payload(part).get("name")
        if same_id is not None and is_in_doubt and as_object(call).get("id") != call_id:
            call = same_id
        if call is None or _begins_another(part, call):
            call = {}
            self.append(call)
        self._by_index[index] = call
        if "id" in part and not call.get("id"):
            call["id"] = part["id"]
            if call_id:
                self._by_id[call_id] = call
        return call


def has_calls(choice: Json) -> bool:
    return any(part.get(name) for part in _parts(choice) for name in _CALL_FIELDS)


def settled(events: Sequence[Event], shown: int, reply: Json) -> list[Event] | None:
    """`events`, or if clients could join their calls otherwise, the calls of `reply` whole."""
    chunks = [one.data() for one in events]
    choices = [choice for chunk in chunks for choice in as_objects(chunk.get("choices"))]
    if not any(map(has_calls, choices)):
        return list(events)
    # The SDKs keep choices in a list, and take an index for a place in it.
    order = list(dict.fromkeys(as_text(choice.get("index", 0)) for choice in choices))
    is_in_order = order == [str(index) for index in range(len(order))]
    if is_in_order and _is_regular(events, chunks):
        return list(events)
    if not is_in_order and len(order) > 1:
        return None
    return [*events[:shown], *_made_whole(events[shown:], reply)]


def _is_regular(events: Sequence[Event], chunks: Sequence[Json]) -> bool:
    """Whether the calls come as OpenAI sends them, which every client joins alike."""
    ids: defaultdict[int, list[object]] = defaultdict(list)
    ended: set[int] = set()
    is_over = False
    for one, chunk in zip(events, chunks, strict=True):
        is_over |= "error" in chunk or bool(one.payload and not chunk)
        choices = as_objects(chunk.get("choices"))
        is_repeated = len({as_count(choice.get("index")) for choice in choices}) < len(choices)
        for choice in choices:
            where, (delta, message) = as_count(choice.get("index")), _parts(choice)
            if has_calls(choice):
                is_misplaced = is_over or where in ended or is_repeated or bool(one.name)
                if is_misplaced or has_calls({"message": message}) or delta.get("function_call"):
                    return False
                parts = delta["tool_calls"]
                if not (isinstance(parts, list) and all(_follows(p, ids[where]) for p in parts)):
                    return False
            if choice.get("finish_reason"):
                ended.add(where)
    return True


def _follows(part: object, ids: list[object]) -> bool:
    """Whether a fragment opens the next call, whose id then joins `ids`, or only adds to one."""
    fields = as_object(part)
    index, call_id, payload = fields.get("index"), fields.get("id"), _payload(fields)
    if type(index) is not int or not 0 <= index <= len(ids):
        return False
    if not all(isinstance(payload.get(name) or "", str) for name in ("name", "arguments", "input")):
        return False
    if index < len(ids):
        return not payload.get("name") and call_id in (None, "", ids[index])
    ids.append(call_id)
    return bool(payload.get("name")) and not (call_id and call_id in ids[:-1])


def _made_whole(held: Sequence[Event], reply: Json) -> Iterator[Event]:
    """Put each choice's calls, whole, into the first of its chunks that is held."""
    unsent = {choice["index"]: choice["message"] for choice in reply["choices"]}
    endings = []
    for one in held:
        data = one.data()
        if not (choices := as_objects(data.get("choices"))):
            # A client stops reading at `[DONE]`, so that waits until the calls have been sent.
            if unsent:
                endings.append(one)
            else:
                yield one
            continue
        for choice in choices:
            for part in _parts(choice):
                for name in _CALL_FIELDS:
                    part.pop(name, None)
            said = unsent.pop(as_count(choice.get("index")), {})
            whole = {name: said[name] for name in _CALL_FIELDS if said.get(name)}
            if calls := whole.get("tool_calls"):
                whole["tool_calls"] = [{"index": n, **call} for n, call in enumerate(calls)]
            if whole:
                choice["delta"] = as_object(choice.get("delta") or choice.get("message")) | whole
        yield event(data)
    yield from endings


def _begins_another(part: Json, call: Json) -> bool:
    """Whether a fragment with a name is a new call, and not the name again or more of it."""
    new, old = _payload(part), _payload(call)
    if not (new.get("name") and old.get("name")):
        return False
    is_same_tool = new["name"] == _joined(old["name"])
    has_new_id = bool(part.get("id") and call.get("id")) and part["id"] != call["id"]
    has_only_names = list(new) == ["name"] and not (part.get("type") or old.get("arguments"))
    if has_new_id and not has_only_names and (not is_same_tool or "custom" in part):
        return True
    opens = as_text(new.get("arguments")).lstrip().startswith("{")
    return (has_new_id or opens or not is_same_tool) and _is_complete(old.get("arguments"))


def _is_complete(arguments: object) -> bool:
    if isinstance(arguments, list) and not as_text((arguments or [""])[-1]).rstrip().endswith("}"):
        return False
    try:
        parse(encode(_joined(arguments)))
    except Unreadable:
        return False
    return True


def _joined(pieces: object) -> str:
    return "".join(map(as_text, pieces)) if isinstance(pieces, list) else as_text(pieces)


def _payload(call: Json) -> Json:
    return as_object(call.get("function") or call.get("custom"))


def _parts(choice: Json) -> tuple[Json, Json]:
    return as_object(choice.get("delta")), as_object(choice.get("message"))
