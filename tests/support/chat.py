"""Chat Completions on the wire, written apart from the proxy's own dialect so as to check it."""

import json

from tests.support.rules import allowed_in, new_id, require, signature, text_of
from tests.support.scripts import ERROR, Seen

PATH = "/v1/chat/completions"
USAGE = {
    "prompt_tokens": 100,
    "completion_tokens": 7,
    "total_tokens": 107,
    "prompt_tokens_details": {"cached_tokens": 40},
}
NO_SIGNATURE = "skip_thought_signature_validator"
"""What Gemini takes in place of a signature, for a call that it has not made."""
_UNSIGNED = {"google": {"thought_signature": NO_SIGNATURE}}
_ENVELOPE = {"id": "chatcmpl-scripted", "created": 1, "model": "scripted"}


def history(body, stored):
    """Every message that the model will see. Raises `Refused`."""
    messages, unanswered = body["messages"], []
    for at, message in enumerate(messages):
        if message["role"] == "tool":
            require(message["tool_call_id"] in unanswered, "a result answers no call")
            unanswered.remove(message["tool_call_id"])
            continue
        require(not unanswered, f"{unanswered} have no result")
        for call in message.get("tool_calls") or ():
            unanswered.append(call["id"])
            if signed := call.get("extra_content"):
                is_intact = signed in (_signed(messages[:at]), _UNSIGNED)
                require(is_intact, "the history before signed reasoning has changed")
    require(not unanswered, f"{unanswered} have no result")
    return messages


def seen(body):
    messages = body["messages"]
    texts = tuple(str(one.get("content")) for one in messages if one["role"] != "assistant")
    steps, may_call = len(messages) - len(texts), body.get("tool_choice") != "none"
    return Seen(steps, texts, may_call, allowed_in(body), body.get("model"))


def answer(body, script, stored):
    messages = history(body, stored)
    require(messages and messages[-1]["role"] != "assistant", "the last message is the model's")
    return reply(body, script(seen(body)))


def reply(body, move):
    message = _message(move)
    if move.thinking and move.calls:
        message["tool_calls"][0]["extra_content"] = _signed(body["messages"])
    choice = {"index": 0, "message": message, "finish_reason": _reason(move)}
    return {**_ENVELOPE, "object": "chat.completion", "choices": [choice], "usage": USAGE}


def events(body, move):
    return stream(body, reply(body, move))


def stream(body, reply, opening=()):
    (choice,) = reply["choices"]
    message = choice["message"]
    deltas = [{"role": "assistant"}, *opening]
    for field in ("reasoning_content", "content"):
        deltas += [{field: letter} for letter in message.get(field) or ""]
    for index, call in enumerate(message.get("tool_calls", ())):
        arguments, call["function"]["arguments"] = call["function"]["arguments"], ""
        deltas.append({"tool_calls": [{"index": index, **call}]})
        deltas.append({"tool_calls": [{"index": index, "function": {"arguments": arguments}}]})
    for delta in deltas:
        yield _event(choices=[{"index": 0, "delta": delta, "finish_reason": None}])
    yield _event(choices=[{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}])
    if (body.get("stream_options") or {}).get("include_usage"):
        yield _event(choices=[], usage=reply.get("usage", USAGE))
    yield b"data: [DONE]\n\n"


def user(text):
    return {"role": "user", "content": text}


def step(call_id, tool="deploy", result=ERROR, **arguments):
    """One call and its result, as two messages."""
    return [
        {"role": "assistant", "content": None, "tool_calls": [_call(call_id, tool, arguments)]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]


def loop(steps, task="Ship it."):
    """A history in which one call has failed `steps` times."""
    return [user(task), *(one for number in range(steps) for one in step(f"call_{number}"))]


def _call(call_id, tool, arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"id": call_id, "type": "function", "function": function}


def _message(move):
    calls = [_call(new_id("call"), one.tool, one.arguments) for one in move.calls]
    message = {"role": "assistant", "content": move.text or None}
    message |= {"reasoning_content": move.thinking} if move.thinking else {}
    return message | ({"tool_calls": calls} if calls else {})


def _signed(messages):
    before = [(one["role"], text_of(one.get("content"))) for one in messages]
    return {"google": {"thought_signature": signature(before)}}


def _reason(move):
    return "tool_calls" if move.calls else "stop"


def _event(**fields):
    chunk = {**_ENVELOPE, "object": "chat.completion.chunk", **fields}
    return f"data: {json.dumps(chunk)}\n\n".encode()
