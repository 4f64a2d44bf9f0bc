"""Logs in which each record names its parent, so that a rewind leaves a dead branch."""

from collections.abc import Mapping


def path_to(last: str | None, parents: Mapping[str, str | None]) -> list[str]:
    """The ids from the root down to `last`."""
    path: dict[str, None] = {}
    while last is not None and last in parents and last not in path:
        path[last] = None
        last = parents[last]
    return list(reversed(path))
