"""What the dialects share in taking denied or withheld tools out of a request."""

import re
from collections.abc import Callable

from loopwarden.dialects.bodies import Json, as_objects

_SIGNED = re.compile(
    rb'"(?:signature|thought_signature|encrypted_content)"\s*:\s*"[^"]'
    rb'|"(?:redacted_thinking|reasoning\.encrypted)"'
)


def is_signed(raw: bytes) -> bool:
    """Whether a request or a reply holds signed reasoning, which may bind the list of tools."""
    return _SIGNED.search(raw) is not None


def without_fields(body: Json, *names: str) -> Json:
    return {name: value for name, value in body.items() if name not in names}


def with_tools(body: Json, kept: list[Json]) -> Json:
    """`body` with `kept` as its tools. Providers refuse an empty list, and a choice among none."""
    if kept == as_objects(body.get("tools")):
        return body
    if kept:
        return {**body, "tools": kept}
    return without_fields(body, "tools", "tool_choice", "parallel_tool_calls")


def narrowed(allowed: Json, is_hidden: Callable[[Json], bool]) -> Json | None:
    """A choice among listed tools, without the hidden ones. None if that leaves it no tool."""
    kept = [tool for tool in as_objects(allowed.get("tools")) if not is_hidden(tool)]
    return {**allowed, "tools": kept} if kept else None
