"""Gives the calls in a reply other arguments, in its body or in the events not yet shown."""

from collections.abc import Iterator, Mapping, Sequence

from loopwarden.dialects.base import Dialect
from loopwarden.dialects.bodies import (
    Json,
    as_count,
    as_object,
    as_objects,
    as_text,
    dump,
    parse_exactly,
)
from loopwarden.dialects.events import Event, event, typed
from loopwarden.dialects.responses_items import kind

Changes = Mapping[str, Json]
"""New arguments, by the id of the call."""


def may_rewrite(dialect: Dialect, body: Json, reply: Json) -> bool:
    """Whether the model will next see its calls as the client has them, with no seal broken.

    Signed thinking binds only what comes before it, but a signature on a call may bind the call.
    """
    said = dialect.said(reply)
    ids = [call.id for one in dialect.replies(reply) for call in one.calls]
    if len(said) != 1 or len(ids) != len(set(ids)):
        return False
    if dialect.name == "chat":
        (message,) = said[0]
        parts = (message, *as_objects(message.get("tool_calls")))
        return not any(one.get("extra_content") or one.get("reasoning_details") for one in parts)
    if not dialect.kept_as(body, "any"):
        return True
    # The provider keeps its own copy. Only a client that has sent steps back whole will not use it.
    items = dialect.items(body)
    if dialect.name == "messages" or dialect.parent(body) or "item_reference" in map(kind, items):
        return False
    return dialect.next_reply(items, 0) is not None


def rewritten(dialect: Dialect, reply: Json, changes: Changes) -> Json:
    """Changes `reply` in place. Only a function's call has arguments of this kind."""
    if dialect.name == "chat":
        for choice in as_objects(reply.get("choices")):
            for call in as_objects(as_object(choice.get("message")).get("tool_calls")):
                if (name := as_text(call.get("id"))) in changes:
                    as_object(call.get("function"))["arguments"] = _spelt(changes[name])
    elif dialect.name == "responses":
        for item in as_objects(reply.get("output")):
            if arguments := _new_arguments(item, changes):
                item["arguments"] = arguments
    else:
        for block in as_objects(reply.get("content")):
            if block.get("type") == "tool_use" and (name := as_text(block.get("id"))) in changes:
                block["input"] = changes[name]
    return reply


def rewritten_events(dialect: Dialect, held: Sequence[Event], changes: Changes) -> list[Event]:
    """`held` has every event of every call."""
    if dialect.name == "chat":
        reply = rewritten(dialect, dialect.assemble(held), changes)
        return list(_chat(held, as_objects(reply["choices"][0]["message"].get("tool_calls"))))
    if dialect.name == "responses":
        return list(_responses(dialect, held, changes))
    return list(_messages(held, changes))


def _chat(held: Sequence[Event], calls: list[Json]) -> Iterator[Event]:
    """All the calls go whole into the first chunk that had a piece of one."""
    whole = [{"index": index, **call} for index, call in enumerate(calls)]
    for one in held:
        data, changed = one.data(), False
        for choice in as_objects(data.get("choices")):
            for part in (as_object(choice.get("delta")), as_object(choice.get("message"))):
                changed |= bool(had := part.pop("tool_calls", None))
                if had and whole:
                    part["tool_calls"], whole = whole, []
        yield event(data) if changed else one


def _messages(held: Sequence[Event], changes: Changes) -> Iterator[Event]:
    replaced: set[int] = set()
    for one in held:
        data = one.data()
        block, index = as_object(data.get("content_block")), as_count(data.get("index"))
        if block.get("type") == "tool_use" and (name := as_text(block.get("id"))) in changes:
            replaced.add(index)
            delta = {"type": "input_json_delta", "partial_json": _spelt(changes[name])}
            yield typed("content_block_start", index=index, content_block=block | {"input": {}})
            yield typed("content_block_delta", index=index, delta=delta)
        elif not (data.get("type") == "content_block_delta" and index in replaced):
            yield one


def _responses(dialect: Dialect, held: Sequence[Event], changes: Changes) -> Iterator[Event]:
    """Every event stays, so that their numbers have no gap."""
    arguments: dict[str, str] = {}
    unsent: dict[str, str] = {}
    for one in held:
        if not one.data():
            yield one
            continue
        data = parse_exactly(one.payload)
        item, name = as_object(data.get("item")), as_text(data.get("type"))
        where = as_text(data.get("output_index", data.get("item_id") or item.get("id")))
        if new := _new_arguments(item, changes):
            arguments[where] = unsent[where] = new
            item["arguments"] = "" if name.endswith(".added") else new
        elif name == "response.function_call_arguments.delta" and where in arguments:
            data["delta"] = unsent.pop(where, "")
        elif name == "response.function_call_arguments.done" and where in arguments:
            data["arguments"] = arguments[where]
        rewritten(dialect, as_object(data.get("response")), changes)
        yield event(data, "".join(name.split()))


def _new_arguments(item: Json, changes: Changes) -> str:
    name = as_text(item.get("call_id"))
    return _spelt(changes[name]) if kind(item) == "function_call" and name in changes else ""


def _spelt(arguments: Json) -> str:
    return dump(arguments).decode()
