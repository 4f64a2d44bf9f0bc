"""What a client could run from a Messages reply."""

from collections.abc import Sequence

from loopwarden.dialects.bodies import Json, as_object, as_objects, as_text
from loopwarden.dialects.events import Event

_HOSTED = ("server_tool_use", "mcp_tool_use")


def is_offered(block: Json) -> bool:
    """Whether a block is a call for the client, or of an unknown type that may be one."""
    kind = as_text(block.get("type"))
    return kind not in _HOSTED and (kind.endswith(("_use", "_call")) or "input" in block)


def is_ambiguous(events: Sequence[Event]) -> bool:
    """Whether clients could assemble different calls from a stream.

    The SDKs take an index for a place among the blocks that have started, and skip an event that
    has no name. Other clients look a block up by its index, and read it at its stop.
    """
    read = [(one.name, one.data()) for one in events]
    openings = [data for _, data in read if data.get("type") == "message_start"]
    blocks = [
        b for data in openings for b in as_objects(as_object(data.get("message")).get("content"))
    ]
    read = [(name, data) for name, data in read if "content_block" in as_text(data.get("type"))]
    started = [as_object(data.get("content_block")) for _, data in read]
    if not any(map(is_offered, blocks + started)):
        return False
    is_named_alike = all(name == data["type"] for name, data in read) or not any(dict(read))
    if len(openings) > 1 or not is_named_alike:
        return True
    unfinished: set[int] = set()
    for _, data in read:
        index, delta = data.get("index"), as_object(data.get("delta"))
        if type(index) is not int:
            return True
        if data["type"] == "content_block_start":
            if index != len(blocks):
                return True
            blocks.append(as_object(data.get("content_block")))
            unfinished.add(index)
        elif data["type"] == "content_block_stop":
            unfinished.discard(index)
        elif delta.get("partial_json"):
            is_input = delta.get("type") == "input_json_delta"
            if not is_input or index not in unfinished or blocks[index].get("input"):
                return True
    return False
