"""Reasoning that is streamed as lists: OpenRouter's details, and Mistral's parts of content."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from loopwarden.dialects.bodies import Json, as_count, as_objects, as_text
from loopwarden.dialects.content import text_of

_GROWING = ("text", "summary", "data")


def joined_details(fragments: object) -> list[Json]:
    """Make one block of each index's fragments, since its signature covers the whole text."""
    groups: dict[tuple[str, int], list[Json]] = {}
    for number, one in enumerate(as_objects(fragments)):
        # Encrypted blocks come whole, and may share an index.
        is_whole = "index" not in one or one.get("type") == "reasoning.encrypted"
        key = as_text(one.get("type")), ~number if is_whole else as_count(one["index"])
        groups.setdefault(key, []).append(one)
    return [_joined(group) for group in groups.values()]


def moved(details: object, by: int) -> list[Json]:
    return [
        {**one, "index": max(0, as_count(one["index"]) + by)} if "index" in one else one
        for one in as_objects(details)
    ]


def next_index(details: object) -> int:
    indexes = (as_count(one["index"]) for one in as_objects(details) if "index" in one)
    return max(indexes, default=-1) + 1


def without_details(details: object, shown: object) -> object:
    """`details` without the blocks of `shown`, if that is how they begin."""
    blocks, opening = joined_details(details), joined_details(shown)
    if list(map(_words, blocks[: len(opening)])) != list(map(_words, opening)):
        return details
    return moved(blocks[len(opening) :], -next_index(opening))


def joined_parts(deltas: Iterable[object]) -> list[Json]:
    """Build content from deltas of which some are lists of parts, and the others strings."""
    joined: list[Json] = []
    parts = (part for delta in deltas for part in _parts(delta))
    for kind, group in groupby(parts, lambda part: part.get("type")):
        run = list(group)
        if kind == "text":
            joined.append(_joined(run))
        elif kind == "thinking":
            thoughts = joined_parts(part.get("thinking") for part in run)
            joined.append(_joined(run) | {"thinking": thoughts})
        else:
            joined += run
    return joined


def without_parts(content: Any, shown: list[Json]) -> Any:
    """`content` without what `shown` says, as far as it begins with that."""
    parts = _parts(content)
    for one in shown:
        kind = one.get("type")
        if not parts or parts[0].get("type") != kind:
            continue
        if kind in ("text", "thinking"):
            rest = text_of(parts[0].get(kind)).removeprefix(text_of(one.get(kind)))
            parts[:1] = (
                [{**parts[0], kind: rest if kind == "text" else _parts(rest)}] if rest else []
            )
        elif parts[0] == one:
            del parts[0]
    return parts if isinstance(content, list) else text_of(parts)


def _parts(content: object) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return as_objects(content)


def _joined(fragments: list[Json]) -> Json:
    whole: Json = {}
    for one in fragments:
        whole |= {name: value for name, value in one.items() if value or name not in whole}
    for name in _GROWING:
        if isinstance(whole.get(name), str):
            whole[name] = "".join(as_text(one.get(name)) for one in fragments)
    return whole


def _words(block: Json) -> list[str]:
    return [as_text(block.get(name)) for name in _GROWING]
