"""Messages on the wire, written apart from the proxy's own dialect so as to check it."""

import json

from tests.support.rules import (
    allowed_in,
    halves,
    named_event,
    new_id,
    require,
    signature,
    text_of,
    tools_of,
)
from tests.support.scripts import Seen

PATH = "/v1/messages"
USAGE = {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 7}


def history(body, stored):
    """Every message that the model will see, as lists of blocks. Raises `Refused`."""
    parent = body.get("thread", {}).get("previous_message_id")
    require(not parent or parent in stored, f"{parent} was not found")
    given = [{"role": one["role"], "content": _blocks(one)} for one in body["messages"]]
    messages = [*stored.get(parent, ()), *given]
    _check(messages, tools_of(body))
    return messages


def seen(body, messages):
    heard = [one for one in messages if one["role"] != "assistant"]
    texts = tuple(_text(block) for one in heard for block in one["content"])
    steps, may_call = len(messages) - len(heard), body.get("tool_choice") != {"type": "none"}
    return Seen(steps, texts, may_call, allowed_in(body), body.get("model"))


def answer(body, script, stored):
    messages = history(body, stored)
    require(messages[-1]["role"] != "assistant", "the last message must be the user's")
    move = script(seen(body, messages))
    content = []
    if move.thinking:
        signed = _signature(messages, [], tools_of(body))
        content.append({"type": "thinking", "thinking": move.thinking, "signature": signed})
    if move.text:
        content.append({"type": "text", "text": move.text})
    for call in move.calls:
        named = {"id": new_id("toolu"), "name": call.tool}
        content.append({"type": "tool_use", **named, "input": call.arguments})
    reply = {
        "id": new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": content,
        "stop_reason": "tool_use" if move.calls else "end_turn",
        "stop_sequence": None,
        "usage": USAGE,
    }
    if body.get("thread"):
        stored[reply["id"]] = [*messages, {"role": "assistant", "content": content}]
    return reply


def stream(body, reply):
    usage = dict(reply["usage"])
    at_last = {name: usage.pop(name) for name in ("output_tokens", "iterations") if name in usage}
    started = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield named_event("message_start", message=reply | started)
    yield named_event("ping")
    for index, block in enumerate(reply["content"]):
        empty, deltas = _pieces(block)
        yield named_event("content_block_start", index=index, content_block=block | empty)
        for delta in deltas:
            yield named_event("content_block_delta", index=index, delta=delta)
        yield named_event("content_block_stop", index=index)
    ending = {"stop_reason": reply["stop_reason"], "stop_sequence": None}
    ending |= {"container": reply["container"]} if "container" in reply else {}
    yield named_event("message_delta", delta=ending, usage=at_last)
    yield named_event("message_stop")


def _pieces(block):
    kind = block["type"]
    if kind.endswith("_result"):
        return {}, []
    if kind == "compaction":
        return {"content": None, "encrypted_content": None}, [block | {"type": "compaction_delta"}]
    if kind.endswith("tool_use"):
        parts = halves(json.dumps(block["input"]))
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": one} for one in parts]
    deltas = [{"type": f"{kind}_delta", kind: piece} for piece in halves(block[kind])]
    if kind == "text":
        cited = [{"type": "citations_delta", "citation": c} for c in block.get("citations", ())]
        return {"text": ""} | ({"citations": []} if cited else {}), cited + deltas
    signed = {"type": "signature_delta", "signature": block["signature"]}
    return {"thinking": "", "signature": ""}, [*deltas, signed]


def _blocks(message):
    content = message.get("content", [])
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(block):
    return block.get("text") or text_of(block.get("content"))


def _check(messages, tools):
    require(messages and messages[0]["role"] == "user", "the first message must be the user's")
    unanswered = []
    for at, message in enumerate(messages):
        blocks = message["content"]
        if message["role"] == "system" and not blocks:  # It only sets `output_config`.
            continue
        require(blocks and all(block.get("text") != "" for block in blocks), "content is empty")
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        require(sorted(results) == sorted(unanswered), f"{results} do not answer {unanswered}")
        is_in_order = all(block["type"] == "tool_result" for block in blocks[: len(results)])
        require(is_in_order, "results must come first")
        unanswered = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for index, block in enumerate(blocks):
            if block["type"] == "thinking":
                is_intact = block["signature"] == _signature(messages[:at], blocks[:index], tools)
                require(is_intact, "the history before signed thinking has changed")
    require(not unanswered, f"{unanswered} have no result")


def _signature(messages, own, tools):
    blocks = [block for one in messages for block in one["content"]] + own
    before = [(b["type"], b.get("id"), b.get("signature"), _text(b)) for b in blocks]
    return signature([tools, before])
