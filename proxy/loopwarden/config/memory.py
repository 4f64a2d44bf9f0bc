"""How the `memory_mb` setting is shared out. All sizes are in bytes."""

from dataclasses import dataclass

DEFAULT_MB = 512
LEAST_MB = 160

PROGRAM = 96 << 20
"""The interpreter, the libraries and the small caches."""


@dataclass(frozen=True, slots=True)
class Shares:
    runs: int
    """The cache of runs."""
    open_bodies: int
    """The bodies of all open supervised requests together."""
    largest_body: int
    """One supervised body, after decompression. Other routes are streamed and have no limit."""


def shares_of(memory_mb: float) -> Shares:
    total = int(memory_mb * (1 << 20))
    open_bodies = total // 4
    return Shares(total - PROGRAM - open_bodies, open_bodies, open_bodies * 3 // 8)
