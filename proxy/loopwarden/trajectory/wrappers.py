"""Hints about what clients put around a tool's output, for the steps before a run has shown it."""

import re
import reprlib
from typing import Any, NamedTuple

import orjson

LARGEST_ENVELOPE = 65_536

_REMINDER = re.compile(
    r"\s*<((?:system[-_])?reminder|environment_\w{1,20}|\w{1,20}[-_]notification)>"
)
_OUTPUT_FIELDS = ("stdout", "output")
_OUTPUT_HEADING = re.compile(r"(?im)^(?:output|stdout):[ \n]?|<(?:output|stdout)>")
_LONGEST_HEADER = 300
_SECONDS = re.compile(
    r"(?i)(?:time|elapsed|duration)(?:[_ ]s(?:ec\w*)?)?\W{1,3}(\d{1,6})(?:\.\d+)?(?: ?s|[,}])"
)
_TAGGED_NOTE = re.compile(r"\n\n<(?!output|std|result)[\w-]+>[^\n]{1,120}</[\w-]+>\Z")
_ANY_NOTE = re.compile(r"\n(?:<[\w-]+>.{1,120}</[\w-]+>|\[.{1,120}\]|\(.{1,120}\))\Z")
_LONGEST_NOTE = 200


class Wrapped(NamedTuple):
    wrapper: str
    output: str

    @property
    def seconds(self) -> int:
        """How long the wrapper says that the call took, or 0."""
        took = _SECONDS.search(self.wrapper)
        return int(took[1]) if took else 0


def without_reminders(text: str) -> str:
    """`text` without the blocks that a client has put at either end, to remind the model."""
    start, stop = 0, len(text.rstrip())
    while tag := _REMINDER.match(text, start):
        closing = f"</{tag[1]}>"
        end = text.find(closing, tag.end())
        if end < 0:
            break
        start = end + len(closing)
    while text.endswith(">", start, stop):
        name = text[max(start, stop - 40) : stop].rpartition("</")[2]
        opening = text.rfind(f"<{name}", start, stop) if _REMINDER.fullmatch(f"<{name}") else -1
        if opening < 0:
            break
        stop = opening
        while stop > start and text[stop - 1].isspace():
            stop -= 1
    return text[start:stop].strip()


def closing_note(text: str, *, any_brackets: bool) -> str:
    """The last line of a plain text, if it is in a tag after a blank line, or in any brackets."""
    if not text.endswith((">", "]", ")")) or (text.startswith("<") and not any_brackets):
        return ""
    pattern = _ANY_NOTE if any_brackets else _TAGGED_NOTE
    note = pattern.search(text, max(0, len(text) - _LONGEST_NOTE))
    return note[0] if note else ""


def envelope_of(text: str) -> dict[str, Any] | None:
    """The JSON object that `text` is, if it is one."""
    if not text.startswith("{") or len(text) > LARGEST_ENVELOPE:
        return None
    try:
        envelope: dict[str, Any] = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    return envelope


def unwrap(text: str) -> Wrapped:
    """Separates what a program printed from what the shell that ran it says about it."""
    wrapper = ""
    if heading := _OUTPUT_HEADING.search(text, 0, _LONGEST_HEADER):
        wrapper = text[: heading.start()]
        text = text[heading.end() :].removesuffix("</output>").removesuffix("</stdout>").strip()
    envelope = envelope_of(text) or {}
    for name in _OUTPUT_FIELDS:
        if isinstance(output := envelope.get(name), str):
            # A plain `repr` overflows the stack on deep nesting.
            spelt = {k: v if isinstance(v, str) else reprlib.repr(v) for k, v in envelope.items()}
            rest = ", ".join(f"{key}: {value}" for key, value in spelt.items() if key != name)
            return Wrapped(f"{wrapper}{rest},", output.strip())
    return Wrapped(wrapper, text)
