"""JSON bodies, to and from bytes."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
import orjson

Json = dict[str, Any]
Changes = Mapping[str, Json]
"""New arguments, by the id of the call."""

_split_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Unreadable(ValueError):
    """A body is not what its route calls for. The message quotes none of it."""


class _Float(float):
    """A float that orjson refuses, so that `json` writes it. orjson would turn NaN into null."""


def parse(raw: bytes) -> Json:
    """Parse a body to read it. Huge integers become floats, so an edit uses `parse_exactly`."""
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


def _as_orjson_reads(digits: str) -> int | float:
    return number if -(1 << 63) <= (number := int(digits)) < 1 << 64 else float(digits)


def _parse_leniently(raw: bytes, **numbers: Any) -> Json:
    try:
        body = json.loads(raw, parse_constant=_Float, **numbers)
    except RecursionError:
        raise Unreadable("the body is nested too deeply") from None
    except ValueError:
        raise Unreadable("the body is not valid JSON") from None
    return _object(body)


def dump(value: object) -> bytes:
    """Write JSON, keeping the order of keys and every value that `parse_exactly` can give."""
    with suppress(orjson.JSONEncodeError):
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
    return "" if value is None else dump(value).decode()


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
