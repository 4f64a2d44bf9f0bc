"""What the scripted providers have in common: refusals, fresh ids and signatures."""

import json
from hashlib import sha256
from itertools import count

_ids = count()


class Refused(Exception):
    """The request breaks a rule of the provider's, and gets a 400 or a 422."""

    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def require(condition, message):
    if not condition:
        raise Refused(message)


def new_id(prefix):
    return f"{prefix}_m{next(_ids)}"


def signature(before):
    """Binds reasoning to all that came before it."""
    return sha256(json.dumps(before, sort_keys=True).encode()).hexdigest()[:24]


def tools_of(body):
    """The names of a request's tools, in any dialect."""
    return _names(body.get("tools", ()))


def allowed_in(body):
    """Those that the model may call."""
    choice = body.get("tool_choice")
    if not (isinstance(choice, dict) and choice.get("type") == "allowed_tools"):
        return tools_of(body)
    allowed = _names(choice.get("allowed_tools", choice)["tools"])
    require(set(allowed) <= set(tools_of(body)), "an allowed tool is not among the tools")
    return allowed


def _names(tools):
    return tuple((one.get("function") or one.get("custom") or one).get("name") for one in tools)


def text_of(content):
    if isinstance(content, list):
        return "\n".join(part.get("text", "") for part in content)
    return content or ""


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def named_event(kind, **fields):
    data = json.dumps({"type": kind, **fields}, ensure_ascii=False)
    return f"event: {kind}\ndata: {data}\n\n".encode()
