"""A request's newest messages and its reply, as the JSON that the GenAI conventions describe."""

from collections.abc import Iterable

import orjson

from loopwarden.dialects.bodies import Json, parse
from loopwarden.gateway.request import Request
from loopwarden.trajectory.messages import Instructions, Message, Output, Prompt, Reply
from loopwarden.trajectory.transcript import shortened

LONGEST_TEXT = 4_000
MOST_MESSAGES = 20
MOST_CALLS = 20


def input_of(request: Request) -> str:
    """The messages since the model last replied. Earlier spans have the rest."""
    dialect = request.dialect
    items = dialect.items(parse(request.raw))
    replies = (at for at in reversed(range(len(items))) if dialect.starts_reply(items, at))
    latest = dialect.read(items, next(replies, 0), len(items))
    news = [message for message in latest if not isinstance(message, Reply)]
    return _as_json(news[-MOST_MESSAGES:], request.caller.key)


def output_of(request: Request, reply: Json) -> str:
    return _as_json(list(request.dialect.replies(reply))[:MOST_MESSAGES], request.caller.key)


def _as_json(messages: Iterable[Message], key: str) -> str:
    return orjson.dumps([_message(one, key) for one in messages]).decode()


def _message(message: Message, key: str) -> Json:
    def safe(text: str) -> str:
        return shortened(text, LONGEST_TEXT, key)

    text = safe(message.text)
    parts = [{"type": "text", "content": text}] if text else []
    match message:
        case Instructions():
            return {"role": "system", "parts": parts}
        case Prompt():
            return {"role": "user", "parts": parts}
        case Output():
            result = {"type": "tool_call_response", "id": safe(message.call_id), "response": text}
            return {"role": "tool", "parts": [result]}
        case Reply():
            for call in message.calls[:MOST_CALLS]:
                named = {"type": "tool_call", "id": safe(call.id), "name": safe(call.tool)}
                parts.append(named | {"arguments": safe(call.arguments)})
            return {"role": "assistant", "parts": parts}
