"""Follows the configuration file as it changes."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from loopwarden.config.loading import Overrides, load_to_serve
from loopwarden.config.problems import ConfigError
from loopwarden.config.settings import Settings

POLL_S = 0.25


async def follow(
    path: Path,
    overrides: Overrides,
    on_change: Callable[[Settings], None],
    on_error: Callable[[ConfigError], None],
) -> None:
    """Reload the file when it changes. Polling also sees symlinks, bind mounts and network drives.

    A change counts once the file has held still for one poll. An editor that empties the file
    before it writes would otherwise lift `unknown_keys: reject` for a moment.
    """
    loaded = seen = _version(path)
    while True:
        await asyncio.sleep(POLL_S)
        seen, before = _version(path), seen
        if seen == before and seen != loaded:
            loaded = seen
            try:
                on_change(await asyncio.to_thread(load_to_serve, path, overrides))
            except ConfigError as error:
                on_error(error)


def _version(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
