"""What is wrong with a configuration file, and on which line."""

import typing
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from loopwarden.trajectory.text import excerpt

Location = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class Problem:
    location: Location
    cause: str
    line: int | None = None


class ConfigError(Exception):
    """A bad configuration, one problem a line. It quotes no value, since one may be a key."""

    def __init__(self, path: Path | None, problems: Sequence[Problem], document: Any = None):
        lines = (_describe(path, problem, document) for problem in problems)
        super().__init__("\n".join(dict.fromkeys(lines)))


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    if not choices:
        return f"unknown {kind}; there are none"
    if close := get_close_matches(name, choices, n=1):
        return f"unknown {kind}; did you mean `{close[0]}`?"
    return f"unknown {kind}; the choices are {', '.join(choices)}"


def problems_of(
    error: ValidationError, model: type[BaseModel], within: Location = ()
) -> list[Problem]:
    return [Problem((*within, *one["loc"]), _cause(one, model)) for one in error.errors()]


def _cause(error: ErrorDetails, model: type[BaseModel]) -> str:
    *parents, name = error["loc"] or ("",)
    match error["type"]:
        case "extra_forbidden":
            return unknown("setting", str(name), _model_at(model, parents).model_fields)
        case "missing":
            return "this setting is required"
        case "model_type" | "dict_type":
            return "must be a mapping of settings, such as `{name: value}`"
        case "tuple_type":
            return "must be a list, such as `[one, two]`"
        case "string_pattern_mismatch" if name == "sha256":
            return "must be the key's SHA-256 digest, in 64 hex digits; see `loopwarden keys add`"
        case "string_pattern_mismatch":
            return "must be up to 80 letters, digits, spaces and `_.@:/+-`"
    return error["msg"].removeprefix("Value error, ").replace("Input should", "must")


def _model_at(model: type[BaseModel], location: Sequence[str | int]) -> type[BaseModel]:
    parts = iter(location)
    for part in parts:
        annotation = model.model_fields[str(part)].annotation
        if typing.get_origin(annotation) in (dict, tuple):
            next(parts)
        model = next(
            kind
            for kind in (annotation, *typing.get_args(annotation))
            if isinstance(kind, type) and issubclass(kind, BaseModel)
        )
    return model


def _describe(path: Path | None, problem: Problem, document: Any) -> str:
    line = problem.line or _line_of(document, problem.location)
    source = f"{path}:{line}" if line else str(path or "configuration")
    setting = excerpt(".".join(map(str, problem.location)), 200)
    return ": ".join(filter(None, (source, setting, problem.cause)))


def _line_of(node: Any, location: Location) -> int | None:
    """The line of the deepest part of `location` that the file spells out."""
    line = None
    for part in location:
        if not isinstance(node, CommentedMap | CommentedSeq) or part not in (node.lc.data or {}):
            break
        line = node.lc.data[part][0] + 1
        node = node[part]
    return line
