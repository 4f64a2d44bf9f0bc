"""Reads a file's JSON objects, one at a time: lines, a list or indented, plain or gzipped."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from loopwarden.dialects.bodies import Json, Unreadable, parse

LONGEST_RUN = 256 << 20
"""In characters: one line of a file, one item of a list, or one indented object."""

_GZIP = b"\x1f\x8b"
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_TOO_LONG = f"the record is longer than {LONGEST_RUN >> 20} MiB"
_CHUNK = 1 << 20
_OPENS_A_DOCUMENT = re.compile(r"\s*(?:\[\s*[{\]]|[\[{]\s*\Z)")
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]\ufeff]*")
_find_end = json.JSONDecoder().raw_decode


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
        while (opening := text.readline(_CHUNK)).isspace():
            number += 1
        if not opening:
            yield BadLine(1, "the file is empty")
            return
        read = _documents if _OPENS_A_DOCUMENT.match(opening) else _lines
        for record in read(opening, text, number + 1):
            number = record.line
            yield record
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        yield BadLine(number + 1, f"the file cannot be read from here on ({error})")


def _text(file: io.BufferedReader) -> IO[str]:
    data = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
    # PowerShell's `>` writes UTF-16.
    encoding = "utf-16" if data.peek(2).startswith(_UTF_16) else "utf-8-sig"
    return io.TextIOWrapper(data, encoding, "surrogateescape")


def _lines(line: str, text: IO[str], number: int) -> Iterator[Recorded | BadLine]:
    """`line` is the start of line `number`, and `text` is the rest of the file."""
    if not line.endswith("\n"):
        line += text.readline(LONGEST_RUN)
    while line:
        if len(line) >= LONGEST_RUN:
            while line and not line.endswith("\n"):
                line = text.readline(_CHUNK)
            yield BadLine(number, _TOO_LONG)
        elif line.strip():
            # Files that were joined keep each one's byte order mark.
            yield _parsed(number, line.removeprefix("\ufeff"))
        line, number = text.readline(LONGEST_RUN), number + 1


def _documents(held: str, text: IO[str], number: int) -> Iterator[Recorded | BadLine]:
    """Objects that span lines, or that are the items of a list. The list is never held whole."""
    end = 0
    while True:
        between = _BETWEEN_OBJECTS.match(held, end)
        start = between.end() if between else end
        number += held.count("\n", end, start)
        try:
            _, end = _find_end(held, start)
        except (ValueError, RecursionError):
            held, end = held[start:], 0
            if len(held) >= LONGEST_RUN:
                yield BadLine(number, f"{_TOO_LONG}, or is not valid JSON")
                return
            if more := text.read(max(_CHUNK, len(held))):
                held += more
                continue
            if held:
                yield _parsed(number, held)
            return
        yield _parsed(number, held[start:end])
        number += held.count("\n", start, end)


def _parsed(number: int, text: str) -> Recorded | BadLine:
    try:
        return Recorded(number, parse(text.encode("utf-8", "surrogateescape")))
    except Unreadable as error:
        return BadLine(number, str(error))
