"""A message's content, which every dialect spells as a string or as a list of parts."""

from typing import Any

from xxhash import xxh3_64_intdigest

from loopwarden.dialects.bodies import as_text, dump_quickly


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
    return f"[attachment {xxh3_64_intdigest(dump_quickly(data))}]"
