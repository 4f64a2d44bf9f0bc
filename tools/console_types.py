"""Prints the console API's Python types as TypeScript declarations, for `make lint`."""

import json
import re
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from msgspec import Struct
from pydantic import BaseModel

from loopwarden.console.api import findings, report, schema

# What each route returns, for the routes that the console calls. `Any` is a reply it never reads.
ROUTES: dict[str, dict[str, Any]] = {
    "Get": {
        "session": schema.Session,
        "status": schema.Status,
        "holds": schema.HoldList,
        "holds/{id}": schema.HoldWithTask,
        "runs?{query}": schema.RunList,
        "runs/{id}": schema.RunDetail,
        "runs/{id}/tree": schema.RunTree,
        "runs/{id}/timeline/{at}": schema.EntryView,
        "runs/{id}/findings/{finding}/excuses": findings.ExcuseList,
        "report?{query}": report.Report,
        "groups": dict[Literal["keys"], list[schema.KeyGroups]],
        "policies": schema.PolicyList,
    },
    "Post": {
        "holds/{id}": schema.Decided,
        "holds/{id}/result": schema.HoldWithTask,
        "holds/{id}/preview": schema.Previewed,
        "runs/{id}/why": schema.OpinionView,
        "runs/{id}/review": schema.OpinionView,
        "runs/{id}/commands": dict[Literal["effect"], str],
        "runs/{id}/settings": Any,
        "runs/{id}/findings/{finding}": Any,
    },
}

SCALARS = {
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    NoneType: "null",
    Any: "any",
}


class Declarations:
    """Collects an interface for each struct or settings model that it meets."""

    def __init__(self) -> None:
        self.interfaces: dict[str, str] = {}
        self._classes: dict[str, type] = {}

    def declare(self, name: str, fields: dict[str, Any]) -> None:
        lines = [f'  "{field}": {self.type_of(kind)};\n' for field, kind in fields.items()]
        self.interfaces[name] = f"interface {name} {{\n{''.join(lines)}}}"

    def type_of(self, kind: Any) -> str:
        origin, arguments = get_origin(kind), get_args(kind)
        if origin in (Union, UnionType):
            return " | ".join(map(self.type_of, arguments))
        if origin is Literal:
            return " | ".join(map(json.dumps, arguments))
        if origin in (list, tuple):
            return f"Array<{self.type_of(arguments[0])}>"
        if origin is dict:
            return f"Record<{self.type_of(arguments[0])}, {self.type_of(arguments[1])}>"
        if origin is re.Pattern:
            return "string"
        if kind in SCALARS:
            return SCALARS[kind]
        if isinstance(kind, type) and issubclass(kind, Enum):
            return " | ".join(json.dumps(member.value) for member in kind)
        if isinstance(kind, type) and issubclass(kind, (Struct, BaseModel)):
            return self._interface_of(kind)
        return "unknown"

    def _interface_of(self, kind: type) -> str:
        name = kind.__name__
        if name not in self._classes:
            self._classes[name] = kind
            self.declare(name, fields_of(kind))
        elif self._classes[name] is not kind:
            raise TypeError(f"Two of the API's types are named {name}.")
        return name


def fields_of(kind: type) -> dict[str, Any]:
    if issubclass(kind, BaseModel):
        return {name: field.annotation for name, field in kind.model_fields.items()}
    return get_type_hints(kind)


def main() -> None:
    declarations = Declarations()
    for method, routes in ROUTES.items():
        declarations.declare(method, routes)
    print("declare namespace Api {", *declarations.interfaces.values(), "}", sep="\n")


if __name__ == "__main__":
    main()
