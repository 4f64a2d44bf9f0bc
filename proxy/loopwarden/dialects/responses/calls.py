"""What a client could run from a Responses reply.

This is wider than `items.is_call`, whose reading of a history is hashed into the ledger.
"""

from collections.abc import Iterator, Sequence

from loopwarden.dialects.bodies import Json, Unreadable, as_object, as_objects, as_text, parse
from loopwarden.dialects.events import Event
from loopwarden.dialects.responses import items as kinds
from loopwarden.trajectory.messages import Call
from loopwarden.trajectory.text import encode

_HOSTED = (
    *("web_search_call", "x_search_call", "file_search_call", "code_interpreter_call"),
    *("image_generation_call", "mcp_call", "clock_call", "program"),
)
_WITH_OWN_FIELDS = ("video_read_call", "video_metadata_call")
"""Calls whose arguments are the item's own fields."""
_ENVELOPE = ("type", "id", "call_id", "status", "execution")
_STREAMED = {"function_call": "arguments", "custom_tool_call": "input"}
_PIECES = ("response.function_call_arguments.", "response.custom_tool_call_input.")


def is_offered(item: Json) -> bool:
    """Whether an item is a call for the client, or of an unknown type that may be one."""
    kind = kinds.kind(item)
    if kind in _STREAMED:  # Clients run these, whatever else the item says.
        return True
    is_contained = as_object(item.get("environment")).get("type") == "container_reference"
    if kind in _HOSTED or is_contained or item.get("execution") == "server":
        return False
    return kind.endswith(("_call", "_request")) or ("call_id" in item and "_output" not in kind)


def offered(output: Sequence[Json]) -> list[Json]:
    """The calls in a reply, without the shell commands that the provider has run."""
    ran = {kinds.call_id(item) for item in output if kinds.kind(item) == "shell_call_output"}

    def has_run(item: Json) -> bool:
        is_local = as_object(item.get("environment")).get("type") == "local"
        return kinds.kind(item) == "shell_call" and not is_local and kinds.call_id(item) in ran

    return [item for item in output if is_offered(item) and not has_run(item)]


def read(item: Json) -> Call:
    kind, call_id = kinds.kind(item), kinds.call_id(item)
    if kinds.is_call(as_clients := item | {"execution": "client"}):
        return kinds.reply([as_clients], [0]).calls[0]
    if kind == "mcp_approval_request":
        tool = f"{as_text(item.get('server_label'))}.{as_text(item.get('name'))}"
        return Call(call_id, tool, as_text(item.get("arguments")))
    fields = {name: value for name, value in item.items() if name not in _ENVELOPE}
    return Call(call_id, kind.removesuffix("_call"), as_text(fields), kind in _WITH_OWN_FIELDS)


def is_piece(data: Json) -> bool:
    """Whether an event holds a part of a call's arguments."""
    return as_text(data.get("type")).startswith(_PIECES)


def is_ambiguous(events: Sequence[Event], reply: Json) -> bool:
    """Whether a client could assemble a call that `reply` does not hold.

    A stream spells a call up to four times: in pieces, when they are done, in its item, and in the
    response. Each has its clients, and they find the call for a piece by its index or by its id.
    """
    checked = {_spelling(item) for item in as_objects(reply.get("output")) if is_offered(item)}
    tools = {tool for tool, _ in checked}
    stream = [one.data() for one in events]
    for data in stream:
        items = [
            as_object(data.get("item")),
            *as_objects(as_object(data.get("response")).get("output")),
        ]
        for item in filter(is_offered, items):
            tool, arguments = _spelling(item)
            # An item that has only begun may lack its arguments, or hold the first piece of them.
            has_begun = data.get("type") == "response.output_item.added" or not arguments
            if (tool, arguments) not in checked and not (has_begun and tool in tools):
                return True
    joined = (item for field in ("output_index", "item_id") for item in _from_pieces(stream, field))
    return any(_spelling(item) not in checked for item in joined)


def _from_pieces(stream: Sequence[Json], field: str) -> Iterator[Json]:
    """The calls as a client has them that finds the item for a piece by `field`."""
    begun: list[tuple[Json, list[str]]] = []
    latest: dict[str, tuple[Json, list[str]]] = {}
    for data in stream:
        item = as_object(data.get("item"))
        where = as_text(item.get("id") if item and field == "item_id" else data.get(field))
        if data.get("type") == "response.output_item.added" and kinds.kind(item) in _STREAMED:
            begun.append((item, []))
            latest[where] = begun[-1]
        elif is_piece(data) and where and where in latest:
            item, pieces = latest[where]
            name = _STREAMED[item["type"]]
            if "delta" in data:
                pieces.append(as_text(data["delta"]))
            elif data.get(name):
                yield item | {key: data[key] for key in (name, "name") if data.get(key)}
    for item, pieces in begun:
        name, rest = _STREAMED[item["type"]], "".join(pieces)
        first = as_text(item.get(name))
        # Some servers put all of the arguments, or `{}`, in the item, and then stream them too.
        if whole := rest if first in (rest, "{}") else first + rest:
            yield item | {name: whole}


def _spelling(item: Json) -> tuple[str, str]:
    """A call's tool and arguments, without the spacing that a gateway may change."""
    call = read(item)
    try:
        return call.tool, as_text(parse(encode(call.arguments)) or None)
    except Unreadable:
        return call.tool, call.arguments
