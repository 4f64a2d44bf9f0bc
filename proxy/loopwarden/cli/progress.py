"""Shows how far long work has come, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LINE_EVERY_S = 5.0
"""Where there is no terminal to draw a bar on."""


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes each further amount that is done."""
    if not (total and sys.stderr.isatty()):
        yield _Lines(title, total).advance
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True, soft_wrap=True)
    with Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(title, total=total)
        yield lambda amount: bar.advance(task, amount)


class _Lines:
    def __init__(self, title: str, total: int) -> None:
        self._title, self._total, self._done = title, total, 0
        self._shown = time.monotonic()

    def advance(self, amount: int) -> None:
        self._done += amount
        if self._total and time.monotonic() - self._shown >= LINE_EVERY_S:
            self._shown = time.monotonic()
            print(f"{self._title}: {min(1, self._done / self._total):.0%}", file=sys.stderr)
