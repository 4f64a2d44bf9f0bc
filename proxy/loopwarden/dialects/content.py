"""A message's content, which every dialect spells as a string or as a list of parts."""

from typing import Any

from xxhash import xxh3_64_intdigest

from loopwarden.dialects.bodies import Unreadable, as_object, as_text, dump, parse
from loopwarden.trajectory.messages import ATTACHMENT, PREFIX
from loopwarden.trajectory.text import encode


def text_of(content: object) -> str:
    if not isinstance(content, list):
        return as_text(content)
    return "\n".join(map(_text_of_part, content))


def with_text(content: Any, text: str, cut: int | None = None, part_type: str = "text") -> Any:
    """`content` with `text` added at its end, or at offset `cut` of what `text_of` gives."""
    if not isinstance(content, list):
        whole = as_text(content)
        return _inserted(whole, text, len(whole) if cut is None else cut)
    for index, part in enumerate(content):
        own = _text_of_part(part)
        is_text = isinstance(part, dict) and part.get("text") == own
        # A framework that appends to its last part does so behind the nudge, so go inside it.
        is_here = index == len(content) - 1 if cut is None else cut <= len(own)
        if is_text and is_here:
            edited = {**part, "text": _inserted(own, text, len(own) if cut is None else cut)}
            return [*content[:index], edited, *content[index + 1 :]]
        cut = None if cut is None else max(0, cut - len(own) - 1)
    return [*content, {"type": part_type, "text": text}]


def _inserted(whole: str, text: str, offset: int) -> str:
    return f"{whole[:offset]}\n\n{text}{whole[offset:]}" if whole else text


def _text_of_part(part: object) -> str:
    if not isinstance(part, dict):
        return as_text(part)
    text = part.get("text", part.get("refusal"))
    if isinstance(text, str):
        return text
    # An image or a file counts by its content, so that a new screenshot is a new result.
    data = {name: value for name, value in part.items() if name != "cache_control"}
    return f"{ATTACHMENT}{xxh3_64_intdigest(dump(data))}]"


def without_text(content: Any, opening: str) -> Any:
    """`content` without `opening`, if that is how its text begins."""
    if isinstance(content, str):
        return content.removeprefix(opening)
    first = as_object(content[0]) if isinstance(content, list) and content else {}
    if not isinstance(first.get("text"), str):
        return content
    rest = first["text"].removeprefix(opening)
    return [{**first, "text": rest}, *content[1:]] if rest else content[1:]


def halt_in(arguments: str) -> str:
    """The text of a halt that we sent as a call."""
    try:
        return as_text(next(iter(parse(encode(arguments)).values()), PREFIX))
    except Unreadable:
        return PREFIX
