"""Responses on the wire, written apart from the proxy's own dialect so as to check it."""

import json

from tests.support.rules import allowed_in, halves, named_event, new_id, require, signature, text_of
from tests.support.scripts import Seen

PATH = "/v1/responses"
USAGE = {
    "input_tokens": 100,
    "output_tokens": 7,
    "total_tokens": 107,
    "input_tokens_details": {"cached_tokens": 40, "cache_write_tokens": 0},
    "output_tokens_details": {"reasoning_tokens": 0},
}
_CALLS = ("function_call", "custom_tool_call", "computer_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output", "computer_call_output")


def history(body, stored):
    """Every item that the model will see. Raises `Refused`."""
    given = body.get("input", [])
    given = [{"role": "user", "content": given}] if isinstance(given, str) else given
    previous, conversation = body.get("previous_response_id"), _conversation(body)
    require(not (previous and conversation), "previous_response_id excludes conversation")
    parent = previous or conversation
    require(not parent or parent in stored, f"{parent} was not found")
    items = [*stored.get(parent, ()), *(_resolved(item, stored) for item in given)]
    _check(items)
    return items


def seen(body, items):
    ours = [_is_the_models(item) for item in items]
    steps = sum(now and not before for before, now in zip([False, *ours], ours, strict=False))
    texts = tuple(_text(item) for item in items if not _is_the_models(item))
    return Seen(
        steps, texts, body.get("tool_choice") != "none", allowed_in(body), body.get("model")
    )


def answer(body, script, stored):
    items = history(body, stored)
    move = script(seen(body, items))
    output = []
    if move.thinking:
        summary = [{"type": "summary_text", "text": move.thinking}]
        signed = {"summary": summary, "encrypted_content": _signature(items)}
        output.append({"type": "reasoning", "id": new_id("rs"), **signed})
    if move.text:
        content = [{"type": "output_text", "text": move.text, "annotations": []}]
        said = {"role": "assistant", "status": "completed", "content": content}
        output.append({"type": "message", "id": new_id("msg"), **said})
    output += map(_call, move.calls)
    reply = {
        "id": new_id("resp"),
        "object": "response",
        "created_at": 1,
        "model": "scripted",
        "status": "completed",
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "output": output,
        "usage": USAGE,
    }
    stored.update({("issued", item["id"]): item for item in output})
    if body.get("store") is not False:
        stored[_conversation(body) or reply["id"]] = items + output
        stored.update({("kept", item["id"]): item for item in output})
    return reply


def stream(body, reply):
    for number, (kind, fields) in enumerate(_story(reply)):
        yield named_event(f"response.{kind}", sequence_number=number, **fields)


def _story(reply):
    started = {**reply, "status": "in_progress", "output": [], "usage": None}
    yield "created", {"response": started}
    yield "in_progress", {"response": started}
    for index, item in enumerate(reply["output"]):
        at = {"item_id": item["id"], "output_index": index}
        empty = {n: type(item[n])() for n in ("content", "arguments", "input") if n in item}
        yield "output_item.added", {"output_index": index, "item": item | empty}
        if item["type"] == "message":
            (part,) = item["content"]
            at["content_index"] = 0
            yield "content_part.added", at | {"part": part | {"text": ""}}
            for piece in halves(part["text"]):
                yield "output_text.delta", at | {"delta": piece, "logprobs": []}
            yield "output_text.done", at | {"text": part["text"], "logprobs": []}
            yield "content_part.done", at | {"part": part}
        elif "arguments" in item or "input" in item:
            field = "arguments" if "arguments" in item else "input"
            for piece in halves(item[field]):
                yield f"{item['type']}_{field}.delta", at | {"delta": piece}
            yield f"{item['type']}_{field}.done", at | {field: item[field], "name": item["name"]}
        yield "output_item.done", {"output_index": index, "item": item}
    yield "completed", {"response": reply}


def _call(call):
    named = {"call_id": new_id("call"), "name": call.tool, "status": "completed"}
    if isinstance(call.arguments, str):
        return {"type": "custom_tool_call", "id": new_id("ctc"), **named, "input": call.arguments}
    arguments = json.dumps(call.arguments)
    return {"type": "function_call", "id": new_id("fc"), **named, "arguments": arguments}


def _conversation(body):
    given = body.get("conversation")
    return given["id"] if isinstance(given, dict) else given


def _resolved(item, stored):
    if item.get("type") == "item_reference":
        require(("kept", item["id"]) in stored, f"item {item['id']} was not found")
        return stored["kept", item["id"]]
    if item.get("id") and _is_the_models(item):
        require(("issued", item["id"]) in stored, f"item {item['id']} was not found")
    return item


def _check(items):
    require(items, "there is no input")
    ids = [item["id"] for item in items if item.get("id")]
    require(len(ids) == len(set(ids)), "an item is there twice")
    unanswered = set()
    for at, item in enumerate(items):
        kind = item.get("type", "message")
        if kind in _CALLS:
            unanswered.add(item["call_id"])
        elif kind in _OUTPUTS:
            require(item["call_id"] in unanswered, f"no tool call found for {item['call_id']}")
            unanswered.remove(item["call_id"])
        elif kind == "reasoning":
            require(any(map(_is_the_models, items[at + 1 : at + 2])), "reasoning stands alone")
            is_intact = item.get("encrypted_content") == _signature(items[:at])
            require(is_intact, "the history before signed reasoning has changed")
        elif not _is_the_models(item):
            require(not unanswered, f"no tool output found for {unanswered}")
    require(not unanswered, f"no tool output found for {unanswered}")


def _is_the_models(item):
    return item.get("role") == "assistant" or item.get("type") in (*_CALLS, "reasoning", "program")


def _text(item):
    said = item.get("content") or item.get("output")
    return said["image_url"] if isinstance(said, dict) else text_of(said)


def _signature(items):
    return signature([(item.get("role"), item.get("call_id"), _text(item)) for item in items])
