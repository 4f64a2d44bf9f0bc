"""Decodes a call's arguments into named fields, for a person who has to approve them.

Nothing is rounded or merged: a number keeps its digits, and a name given twice is shown twice.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from loopwarden.console.api.schema import ArgumentField
from loopwarden.trajectory.text import storable

MOST_FIELDS = 200
LONGEST_NAME = 200


@dataclass(frozen=True, slots=True)
class _Number:
    digits: str


def fields_of(arguments: str) -> list[ArgumentField]:
    """Return no fields unless the arguments are an object that can be laid out whole."""
    try:
        pairs = json.loads(
            arguments, object_pairs_hook=tuple, parse_int=_Number, parse_float=_Number
        )
        if not (pairs and isinstance(pairs, tuple)):
            return []
        fields = list(islice(_flattened("", pairs), MOST_FIELDS + 1))
    except (ValueError, RecursionError):
        return []
    return fields if len(fields) <= MOST_FIELDS else []


def _flattened(name: str, value: object) -> Iterator[ArgumentField]:
    if len(name) > LONGEST_NAME:
        raise ValueError("the name is too long to lay out")
    if isinstance(value, tuple) and value:
        for key, member in value:
            part = key if key.replace("-", "_").isidentifier() else json.dumps(key)
            yield from _flattened(f"{name}.{part}" if name else part, member)
    elif isinstance(value, list) and value:
        for index, member in enumerate(value):
            yield from _flattened(f"{name}[{index}]", member)
    elif isinstance(value, str) and value:
        yield ArgumentField(name, storable(value, ""), is_text=True)
    elif isinstance(value, _Number):
        yield ArgumentField(name, value.digits, is_text=False)
    else:
        yield ArgumentField(name, "{}" if value == () else json.dumps(value), is_text=False)
