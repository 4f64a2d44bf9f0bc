"""Patterns in settings: for names, and for the wording of messages."""

import re
from collections.abc import Callable, Sequence
from fnmatch import translate
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from loopwarden.trajectory.expressions import Expression

Matcher = Callable[[str], bool]

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def _expression(value: object) -> Expression:
    if isinstance(value, Expression):
        return value
    if not isinstance(value, str):
        raise ValueError("must be a regular expression, in single quotes")
    return Expression(value)


Regex = Annotated[
    Expression,
    PlainValidator(_expression),
    PlainSerializer(lambda expression: expression.pattern, return_type=str),
    WithJsonSchema({"format": "regex", "type": "string"}),
]
"""A setting that holds a regular expression."""


def matcher(patterns: Sequence[str]) -> Matcher:
    """Whether a name matches any of these shell-style patterns."""
    if not patterns:
        return lambda name: False
    pattern = re.compile("|".join(map(translate, patterns)))
    return lambda name: pattern.match(name) is not None


def tool_matcher(patterns: Sequence[str]) -> Matcher:
    """A tool in a namespace matches as `namespace.name` and as `name`."""
    matches = matcher(patterns)
    return (lambda tool: matches(tool) or matches(tool.rpartition(".")[2])) if patterns else matches


def check_placeholders(template: str, *allowed: str) -> str:
    for name in _PLACEHOLDER.findall(template):
        if name not in allowed:
            choices = " or ".join(f"{{{choice}}}" for choice in allowed)
            raise ValueError(f"{{{name}}} is not a placeholder; use {choices}")
    return template


def fill(template: str, **values: object) -> str:
    return _PLACEHOLDER.sub(lambda name: str(values.get(name[1], name[0])), template)
