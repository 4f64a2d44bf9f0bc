"""When two calls are the same call, and which part of a text reply is its action."""

import json
import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any, NamedTuple

import orjson

MOST_VALUES = 32
"""How many of a call's values are read one by one. All of them make it the call that it is."""

_FENCED = re.compile(r"```[^\s`]{0,20}\s(.*?)(?:```|\Z)", re.DOTALL)
_TAGGED = re.compile(
    r"<(code|tool_call|function(?:_calls?)?|invoke|execute\w{0,12}|command|action|bash|shell|cmd|run|tool|sql|python)\b(.*)",
    re.DOTALL,
)
_LABELLED = re.compile(
    r"^(?:Action|Calling tools|Command|Tool|ACTION|COMMAND|TOOL|RUN|CALL)(?: \d+)?:(.*)",
    re.DOTALL | re.M,
)
_XML_TOOL = re.compile(r"^<([a-z]{1,20}_\w{1,30})>(.*)", re.DOTALL | re.M)
_JSON_ACTION = re.compile(r'^\{\s{0,9}"(?:tool|action|name|command)\w{0,5}":.*', re.DOTALL | re.M)
_BARE = re.compile(r"""(?:[a-z./{][^\n]{0,500}|(?:SELECT|SHOW|DESC)[^\n]{1,2000})(?<![.?!])""")
_LOGGED_ID = re.compile(r"""['"]id['"]: ['"][\w-]{1,80}['"]""")
_COMMAND_FIELDS = ("command", "cmd")
_COMMENTARY_FIELDS = ("description", "explanation", "justification", "reason", "thought", "summary")
_SCRIPT_FIELDS = (*_COMMAND_FIELDS, "code", "script", "")
_LONGEST_PROSE = 2_000
_FEWEST_WORDS = 3
_DEEPEST_FIELD = 3
_PUNCTUATION = ".,:;!?'\"()"
_LONGEST_COMMENT = 200
_TRAILING_COMMENT = re.compile(r"""\s#\s[^\n'"]*+\Z""")


class Point(NamedTuple):
    x: int
    y: int
    fields: tuple[str, ...]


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
            self.canonical = _without_comment(text)
            self.fields = {"": self.canonical}
        scripts = (self.fields[name] for name in _SCRIPT_FIELDS if name in self.fields)
        self.command = _spelt(next(scripts, ""))
        """The command or script that the call runs, if it runs one."""
        self._flat = dict(_flattened(self.fields))
        self.prose = {
            name: value
            for name, value in islice(self._flat.items(), MOST_VALUES)
            if name not in _SCRIPT_FIELDS and isinstance(value, str) and _is_prose(value)
        }
        """The arguments that are made of sentences. A nested one is named by its path."""

    def without(self, names: Collection[str]) -> str:
        """The canonical spelling of all the other arguments."""
        return _sorted_json({name: v for name, v in self._flat.items() if name not in names})

    def point(self) -> Point | None:
        """A pair of whole numbers that could be a place on a screen."""
        for name, value in self._flat.items():
            partner = name.removesuffix("x") + "y"
            is_x = name.endswith("x") and partner in self._flat
            match [value, self._flat[partner]] if is_x else value:
                case [int(x), int(y)] if 0 <= x < 1 << 20 and 0 <= y < 1 << 20:
                    return Point(int(x), int(y), (name, partner))  # A bool is an int too.
        return None

    def values(self) -> list[str]:
        return [v if isinstance(v, str) else _sorted_json(v) for v in self.fields.values()]

    def leaves(self) -> Iterator[str]:
        """Every value, however deeply it is nested."""
        waiting = list(self.fields.values())
        while waiting:
            value = waiting.pop()
            if isinstance(value, dict | list):
                waiting.extend(value.values() if isinstance(value, dict) else value)
            else:
                yield str(value)


def plain_json(text: str) -> str:
    """Arguments in one spelling, since some clients parse them and write them out again."""
    try:
        return _sorted_json(orjson.loads(text or "{}"))
    except orjson.JSONDecodeError:
        return text


def written_action(reply: str) -> str | None:
    """The command in the reply of an agent that makes no tool calls, without its commentary."""
    if blocks := _FENCED.findall(reply):
        return "\n".join(blocks)
    for form in (_TAGGED, _LABELLED, _XML_TOOL, _JSON_ACTION):
        if marked := form.search(reply):
            return _LOGGED_ID.sub("", marked[0])
    bare = reply.strip()
    return bare if _BARE.fullmatch(bare) else None


def is_phrase(value: str) -> bool:
    """Chinese and Japanese put no space between words."""
    return " " in value or max(value, default="") >= "\u3040"


def _is_prose(value: str) -> bool:
    if len(value) > _LONGEST_PROSE or not is_phrase(value):
        return False
    words = value.split()
    if len(words) < _FEWEST_WORDS:
        return len(value) > 2 * _FEWEST_WORDS and max(value) >= "\u3040"
    return 3 * sum(word.strip(_PUNCTUATION).isalpha() for word in words) >= 2 * len(words)


def _spelt(command: object) -> str:
    if isinstance(command, list):  # As in ["bash", "-c", "…"].
        command = "\n".join(word for word in command if isinstance(word, str))
    return command if isinstance(command, str) else ""


def _flattened(fields: dict[str, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in sorted(fields.items()):
        if isinstance(value, dict) and value and path.count(".") < _DEEPEST_FIELD:
            yield from _flattened(value, f"{path}{name}.")
        else:
            yield path + name, value


def _essence(fields: dict[str, Any]) -> dict[str, Any]:
    # Leading space can be indentation, and so a real change; trailing space is not.
    kept = {name: v.rstrip() if isinstance(v, str) else v for name, v in fields.items()}
    for name in _COMMAND_FIELDS:
        if isinstance(command := kept.get(name), str):
            kept = {other: v for other, v in kept.items() if other not in _COMMENTARY_FIELDS}
            kept[name] = _without_comment(command)
    return kept


def _without_comment(command: str) -> str:
    command = command.strip()
    comment = _TRAILING_COMMENT.search(command, max(0, len(command) - _LONGEST_COMMENT))
    return _without_space(command[: comment.start()] if comment else command)


def _without_space(text: str) -> str:
    """Space has meaning across lines and inside quotes."""
    return text.strip() if any(mark in text for mark in "\n'\"") else " ".join(text.split())


def _sorted_json(value: object) -> str:
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
    except orjson.JSONEncodeError:  # A lone surrogate, or an integer beyond 64 bits.
        return json.dumps(value, sort_keys=True)
