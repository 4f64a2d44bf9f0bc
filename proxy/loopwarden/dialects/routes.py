"""Which dialect a path, or a recorded body, speaks."""

from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from loopwarden.dialects.base import Dialect
from loopwarden.dialects.bodies import Json, as_objects
from loopwarden.dialects.chat import Chat
from loopwarden.dialects.errors import BadRequest
from loopwarden.dialects.messages import Messages
from loopwarden.dialects.responses import Responses

CHAT, RESPONSES, MESSAGES = Chat(), Responses(), Messages()
DIALECTS: tuple[Dialect, ...] = (CHAT, RESPONSES, MESSAGES)


class Endpoint(NamedTuple):
    dialect: Dialect
    is_step: bool = True
    """False where a history is only counted or compacted. It is edited, but never halted."""
    compacts: bool = False


_ENDINGS = {
    "/chat/completions": Endpoint(CHAT),
    "/responses": Endpoint(RESPONSES),
    "/responses/compact": Endpoint(RESPONSES, is_step=False, compacts=True),
    "/responses/input_tokens": Endpoint(RESPONSES, is_step=False),
    "/messages": Endpoint(MESSAGES),
    "/messages/count_tokens": Endpoint(MESSAGES, is_step=False),
}


@lru_cache(256)
def normalise(raw_path: str) -> str:
    """The route that a lenient server would take a path for, without the leading `/v1`.

    Otherwise a doubled slash or an escaped letter would reach the model unsupervised.
    """
    decoded = unquote(raw_path).replace("\\", "/").lower()
    segments = [segment.partition(";")[0].strip() for segment in decoded.split("/")]
    if "." in segments or ".." in segments:
        raise BadRequest("The path has a `.` or `..` segment.")
    named = [segment for segment in segments if segment]
    return "/" + "/".join(named[1:] if named[:1] == ["v1"] else named)


@lru_cache(256)
def endpoint_of(route: str) -> Endpoint | None:
    """Only the end of a route counts, which covers Azure's deployments and gateways' prefixes."""
    if route.endswith("/messages") and "/threads/" in route:  # OpenAI's Assistants
        return None
    return next((endpoint for end, endpoint in _ENDINGS.items() if route.endswith(end)), None)


def dialect_of_body(body: Json) -> Dialect:
    """Where Chat and Messages cannot be told apart, they read alike."""
    if "input" in body and "messages" not in body:
        return RESPONSES
    messages = as_objects(body.get("messages"))
    if any(str(one.get("type")).endswith(("_call", "_call_output")) for one in messages):
        return RESPONSES
    blocks = (block for one in messages for block in as_objects(one.get("content")))
    is_anthropic = any(b.get("type") in ("tool_use", "tool_result", "thinking") for b in blocks)
    return MESSAGES if is_anthropic else CHAT
