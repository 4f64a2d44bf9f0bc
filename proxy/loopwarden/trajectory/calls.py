"""When two calls are the same call, and which part of a text reply is its action."""

import json
import re
from typing import Any

import orjson

_FENCED = re.compile(r"```[^\s`]{0,20}\s(.*?)(?:```|\Z)", re.DOTALL)
_TAGGED = re.compile(
    r"<(code|tool_call|function(?:_calls?)?|invoke|execute\w{0,12}|command|action)\b(.*)", re.DOTALL
)
_LABELLED = re.compile(r"^(?:Action|Calling tools|Command|Tool)(?: \d+)?:(.*)", re.DOTALL | re.M)
_XML_TOOL = re.compile(r"^<([a-z]{1,20}_\w{1,30})>(.*)", re.DOTALL | re.M)
_BARE = re.compile(r"""(?:[a-z./{][^\n]{0,500}|(?:SELECT|SHOW|DESC)[^\n]{1,2000})(?<![.?!])""")
_LOGGED_ID = re.compile(r"""['"]id['"]: ['"][\w-]{1,80}['"]""")
_COMMAND_FIELDS = ("command", "cmd")
_COMMENTARY_FIELDS = ("description", "explanation", "justification", "reason", "thought", "summary")
_TRAILING_COMMENT = re.compile(r"""\s#\s[^\n'"]{0,200}\Z""")


class Arguments:
    """A call's arguments, without what makes no call different.

    That is the order of keys, space between values and after them, and a command's commentary.
    """

    def __init__(self, text: str) -> None:
        try:
            parsed = json.loads(text or "{}")
            self.is_json = True
            self.fields = _essence(parsed if isinstance(parsed, dict) else {"": parsed})
            self.canonical = _sorted_json(self.fields)
        except (ValueError, RecursionError):
            self.is_json = False
            self.canonical = _without_space(_TRAILING_COMMENT.sub("", text.strip()))
            self.fields = {"": self.canonical}

    def values(self) -> list[str]:
        return [v if isinstance(v, str) else _sorted_json(v) for v in self.fields.values()]


def written_action(reply: str) -> str | None:
    """The command in the reply of an agent that makes no tool calls, without its commentary."""
    if blocks := _FENCED.findall(reply):
        return "\n".join(blocks)
    if marked := _TAGGED.search(reply) or _LABELLED.search(reply) or _XML_TOOL.search(reply):
        return _LOGGED_ID.sub("", marked[0])
    bare = reply.strip()
    return bare if _BARE.fullmatch(bare) else None


def _essence(fields: dict[str, Any]) -> dict[str, Any]:
    # Leading space can be indentation, and so a real change; trailing space is not.
    kept = {name: v.rstrip() if isinstance(v, str) else v for name, v in fields.items()}
    for name in _COMMAND_FIELDS:
        if isinstance(command := kept.get(name), str):
            kept = {other: v for other, v in kept.items() if other not in _COMMENTARY_FIELDS}
            kept[name] = _without_space(_TRAILING_COMMENT.sub("", command))
    return kept


def _without_space(text: str) -> str:
    return text.strip() if "\n" in text else " ".join(text.split())


def _sorted_json(value: object) -> str:
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
    except orjson.JSONEncodeError:  # A lone surrogate, or an integer beyond 64 bits.
        return json.dumps(value, sort_keys=True)
