"""Follows the configuration file as it changes."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from loopwarden.config.loading import Overrides, load_to_serve
from loopwarden.config.problems import ConfigError, Problem
from loopwarden.config.settings import Settings

SETTLE_S = 0.5
"""How long a file must have been unchanged. A part of one can be valid, and lack its rules."""
LOOKS = 5
"""How often it is looked at in that time."""


async def follow(
    path: Path,
    overrides: Overrides,
    on_change: Callable[[Settings], None],
    on_error: Callable[[ConfigError], None],
) -> None:
    """Reload the file when it changes. Polling also sees symlinks, bind mounts and network drives.

    An empty file is refused, since an editor may empty it before it writes. No error ends this.
    """
    loaded = seen = _version(path)
    unchanged = 0
    while True:
        await asyncio.sleep(SETTLE_S / LOOKS)
        seen, before = _version(path), seen
        unchanged = unchanged + 1 if seen == before else 0
        if seen == loaded or unchanged < LOOKS:
            continue
        try:
            settings = await asyncio.to_thread(load_to_serve, path, overrides, may_be_empty=False)
            if _version(path) != seen:  # It changed while it was being read.
                continue
            on_change(settings)
        except ConfigError as error:
            on_error(error)
        except Exception as error:  # Its message could quote a key.
            on_error(ConfigError(path, [Problem((), f"cannot be used: {type(error).__name__}")]))
        loaded = seen


def _version(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size
