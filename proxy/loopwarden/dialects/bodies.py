"""JSON bodies, to and from bytes."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec
import orjson

Json = dict[str, Any]
Changes = Mapping[str, Json]
"""New arguments, by the id of the call."""

HUGE = 4 << 20
"""A larger body is parsed in a slower way that takes less memory, and only one at a time."""

MOST_TEXT = 16 << 20
"""Bytes that are not images or files. One emoji makes a text take four times its size in memory."""

_SEPARATOR = re.compile(rb"\s*,\s*")
_split_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Unreadable(ValueError):
    """A body is not what its route calls for. The message quotes none of it."""


class _Float(float):
    """A float that orjson refuses, so that `json` writes it. orjson would turn NaN into null."""


def parse(raw: bytes) -> Json:
    """Parse a body to read it. Huge integers become floats, so an edit uses `parse_exactly`."""
    if len(raw) > HUGE:  # orjson reserves twelve times a body's size, and crashes if it cannot.
        return _parse_frugally(raw)
    try:
        return _object(orjson.loads(raw))
    except orjson.JSONDecodeError:
        # orjson refuses lone surrogates and NaN, which clients send and providers accept.
        # Numbers must come out the same, or one of those would change earlier steps' hashes.
        return _parse_leniently(raw, parse_int=_as_orjson_reads)


def parse_exactly(raw: bytes) -> Json:
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return _object(msgspec.json.decode(raw))
    return _parse_leniently(raw, parse_float=_Float)


def _parse_frugally(raw: bytes) -> Json:
    try:
        body = _object(msgspec.json.decode(raw))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return _parse_leniently(raw, parse_int=_as_orjson_reads)
    waiting: list[Any] = [body]
    for holder in waiting:
        for place, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
            if isinstance(value, dict | list):
                waiting.append(value)
            elif type(value) is int:
                holder[place] = _as_orjson_reads(str(value))
    return body


def _as_orjson_reads(digits: str) -> int | float:
    return number if -(1 << 63) <= (number := int(digits)) < 1 << 64 else float(digits)


def _parse_leniently(raw: bytes, **numbers: Any) -> Json:
    if len(raw) > MOST_TEXT:  # This parser makes one text of the whole, images and all.
        raise Unreadable(f"the body is not strict JSON, and has more than {MOST_TEXT >> 20} MiB")
    try:
        body = json.loads(raw, parse_constant=_Float, **numbers)
    except RecursionError:
        raise Unreadable("the body is nested too deeply") from None
    except ValueError:
        raise Unreadable("the body is not valid JSON") from None
    return _object(body)


def dump(value: object) -> bytes:
    """Write JSON, keeping the order of keys and every value that `parse_exactly` can give."""
    with suppress(TypeError, UnicodeError, RecursionError):
        # orjson spells what is hashed. But it reserves eight times a text's size, or crashes.
        if len(frugal := msgspec.json.encode(value)) > HUGE:
            return frugal
        # orjson's own result keeps its buffer, of 4 KiB or more, which no cache would count.
        return bytes(memoryview(orjson.dumps(value)))
    try:
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    except RecursionError:  # Just how deep a value may be depends on how deep the stack is.
        raise Unreadable("a value is nested too deeply") from None
    return text.encode("utf-8", "backslashreplace")


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    spelt = dump(value)
    check_text(len(spelt))
    return spelt.decode()


def check_text(size: int) -> None:
    if size > MOST_TEXT:
        raise Unreadable(f"the body has more than {MOST_TEXT >> 20} MiB of text")


def model_of(body: Json) -> str:
    model = body.get("model")
    return model if isinstance(model, str) else ""


def as_count(value: object) -> int:
    return value if isinstance(value, int) and 0 <= value < 1 << 40 else 0


def _object(body: object) -> Json:
    if not isinstance(body, dict):
        raise Unreadable("the body is not a JSON object")
    return body


def raw_fields(raw: bytes) -> dict[str, memoryview]:
    """The bytes of each of a body's fields, unparsed. Empty if they cannot be told apart."""
    try:
        return {name: memoryview(value) for name, value in _split_fields(raw).items()}
    except (msgspec.DecodeError, ValueError, RecursionError):
        return {}


def item_spans(raw: bytes, field: str) -> list[tuple[int, int]]:
    """Where each item of a body's list begins and ends. Empty if that cannot be told."""
    try:
        items = [memoryview(item) for item in _list_splitter(field)(raw).items]
    except (msgspec.DecodeError, ValueError, RecursionError):
        return []
    spans = []
    start = raw.find(items[0]) if items else 0
    for item in items:
        if not raw.startswith(item, start):  # Another field holds a copy of the first item.
            return []
        spans.append((start, start + len(item)))
        separator = _SEPARATOR.match(raw, start + len(item))
        start = separator.end() if separator else len(raw)
    return spans


@cache
def _list_splitter(field: str) -> Callable[[bytes], Any]:
    holder = msgspec.defstruct("Holder", [("items", list[msgspec.Raw])], rename={"items": field})
    return msgspec.json.Decoder(holder).decode
