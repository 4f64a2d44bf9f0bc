"""When two calls are the same call, and which part of a text reply is its action."""

import json
import re
from collections.abc import Iterator

import orjson

from loopwarden.trajectory.messages import Call
from loopwarden.trajectory.text import fingerprint

_FENCED = re.compile(r"```[^\s`]{0,20}\s(.*?)(?:```|\Z)", re.DOTALL)
_TAGGED = re.compile(
    r"<(code|tool_call|function(?:_calls?)?|invoke|execute\w{0,12}|command|action)\b(.*)", re.DOTALL
)
_LABELLED = re.compile(r"^(?:Action|Calling tools|Command|Tool)(?: \d+)?:(.*)", re.DOTALL | re.M)
_XML_TOOL = re.compile(r"^<([a-z]{1,20}_\w{1,30})>(.*)", re.DOTALL | re.M)
_BARE = re.compile(r"""(?:[a-z./{][^\n]{0,500}|(?:SELECT|SHOW|DESC)[^\n]{1,2000})(?<![.?!])""")
_LOGGED_ID = re.compile(r"""['"]id['"]: ['"][\w-]{1,80}['"]""")


def identity(call: Call) -> int:
    """A fingerprint that key order and whitespace around or between values do not change."""
    return fingerprint(canonical(call.arguments), fingerprint(call.tool))


def canonical(arguments: str) -> str:
    try:
        value = json.loads(arguments or "{}")
        return json.dumps(_trimmed(value), sort_keys=True, ensure_ascii=False)
    except (ValueError, RecursionError):
        return " ".join(arguments.split())


def values(arguments: str) -> Iterator[str]:
    """The top-level values of a call's arguments, as text."""
    try:
        parsed = orjson.loads(arguments)
    except orjson.JSONDecodeError:
        parsed = None
    if not isinstance(parsed, dict):
        yield arguments
        return
    for value in parsed.values():
        if isinstance(value, str | int | float):
            yield str(value)


def written_action(reply: str) -> str | None:
    """The command in the reply of an agent that makes no tool calls, without its commentary."""
    if blocks := _FENCED.findall(reply):
        return "\n".join(blocks)
    if marked := _TAGGED.search(reply) or _LABELLED.search(reply) or _XML_TOOL.search(reply):
        return _LOGGED_ID.sub("", marked[0])
    bare = reply.strip()
    return bare if _BARE.fullmatch(bare) else None


def _trimmed(value: object) -> object:
    # Leading space on a line can be indentation, and so a real change; trailing space is not.
    if isinstance(value, str):
        return value.rstrip()
    if isinstance(value, dict):
        return {name: _trimmed(field) for name, field in value.items()}
    return value
