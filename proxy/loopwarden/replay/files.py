"""Reads recorded runs, one at a time: JSON Lines, plain or gzipped, or one request body."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from loopwarden.dialects.bodies import Json, Unreadable, parse

LONGEST_RUN = 256 << 20
"""In characters: one line of a file, or one indented body."""

_GZIP = b"\x1f\x8b"
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_TOO_LONG = f"the run is longer than {LONGEST_RUN >> 20} MiB"


@dataclass(frozen=True, slots=True)
class Recorded:
    line: int
    body: Json


@dataclass(frozen=True, slots=True)
class BadLine:
    line: int
    cause: str


def read_runs(file: io.BufferedReader) -> Iterator[Recorded | BadLine]:
    number = 0
    try:
        text = _text(file)
        first = True
        for number, line in enumerate(_lines(text), 1):
            if line is None:
                first = False
                yield BadLine(number, _TOO_LONG)
            elif first and line.strip() in ("{", "["):
                yield _parsed(number, line + text.read(LONGEST_RUN))
                return
            elif line.strip():
                first = False
                # Files that were joined keep each one's byte order mark.
                yield _parsed(number, line.removeprefix("\ufeff"))
        if first:
            yield BadLine(1, "the file holds no runs")
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        yield BadLine(number + 1, f"the file cannot be read from here on ({error})")


def _text(file: io.BufferedReader) -> IO[str]:
    data = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
    # PowerShell's `>` writes UTF-16.
    encoding = "utf-16" if data.peek(2).startswith(_UTF_16) else "utf-8-sig"
    return io.TextIOWrapper(data, encoding, "surrogateescape")


def _lines(text: IO[str]) -> Iterator[str | None]:
    """None stands for a line that is too long to hold."""
    while line := text.readline(LONGEST_RUN):
        if len(line) < LONGEST_RUN:
            yield line
            continue
        while line and not line.endswith("\n"):
            line = text.readline(1 << 20)
        yield None


def _parsed(number: int, text: str) -> Recorded | BadLine:
    try:
        return Recorded(number, parse(text.encode("utf-8", "surrogateescape")))
    except Unreadable as error:
        return BadLine(number, str(error))
