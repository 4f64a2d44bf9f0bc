"""Chat Completions on the wire, written apart from the proxy's own dialect so as to check it."""

import json
from itertools import count

from tests.support.scripts import ERROR, Seen

PATH = "/v1/chat/completions"
USAGE = {
    "prompt_tokens": 100,
    "completion_tokens": 7,
    "total_tokens": 107,
    "prompt_tokens_details": {"cached_tokens": 40},
}
_ENVELOPE = {"id": "chatcmpl-scripted", "created": 1, "model": "scripted"}
_ids = count()


def seen(body):
    messages = body["messages"]
    texts = tuple(str(one.get("content")) for one in messages if one["role"] != "assistant")
    return Seen(len(messages) - len(texts), texts)


def reply(body, move):
    choice = {"index": 0, "message": _message(move), "finish_reason": _reason(move)}
    return {**_ENVELOPE, "object": "chat.completion", "choices": [choice], "usage": USAGE}


def events(body, move):
    deltas = [{"role": "assistant"}, *({"content": letter} for letter in move.text)]
    for index, call in enumerate(_message(move).get("tool_calls", ())):
        arguments, call["function"]["arguments"] = call["function"]["arguments"], ""
        deltas.append({"tool_calls": [{"index": index, **call}]})
        deltas.append({"tool_calls": [{"index": index, "function": {"arguments": arguments}}]})
    for delta in deltas:
        yield _event(choices=[{"index": 0, "delta": delta, "finish_reason": None}])
    yield _event(choices=[{"index": 0, "delta": {}, "finish_reason": _reason(move)}])
    if body.get("stream_options", {}).get("include_usage"):
        yield _event(choices=[], usage=USAGE)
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
    calls = [_call(f"call_m{next(_ids)}", one.tool, one.arguments) for one in move.calls]
    message = {"role": "assistant", "content": move.text or None}
    return message | ({"tool_calls": calls} if calls else {})


def _reason(move):
    return "tool_calls" if move.calls else "stop"


def _event(**fields):
    chunk = {**_ENVELOPE, "object": "chat.completion.chunk", **fields}
    return f"data: {json.dumps(chunk)}\n\n".encode()
