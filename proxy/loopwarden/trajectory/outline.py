"""Outlines a text, so that it can be compared later without the lines that prove to be frame.

A client puts its own lines at the start or the end of a result. A line's *shape* is the line with
every number or id left out.
"""

import re
from array import array
from collections.abc import Container, Iterator
from zlib import crc32

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from loopwarden.trajectory.messages import ATTACHMENT

FIRST_LINES = 6
LAST_LINES = 12
LONGEST_LINE = 200

_FIGURE = re.compile(rb"\b[a-zA-Z_]*+\d[\w.,]*+")
_NEXT_FIELD = re.compile(rb', ?(?=")|\\n')
_OPENS_WITH_A_NOTE = re.compile(rb"\A([\[(][^\])\n]{1,80}[\])]) ")
_ENDS_WITH_A_NOTE = re.compile(rb" ([\[(][^\[(\n]{1,80}[\])])\Z")
_LONGEST_NOTE = 84
_LONGEST_RECORD = 4_096
_ATTACHMENT = ATTACHMENT.encode()


class Line(Struct, frozen=True, gc=False):
    shape: int
    exact: int
    size: int


class Outline(Struct, frozen=True, array_like=True, gc=False):
    core: int
    """A hash of the text, with the shapes of its first and last lines in place of those lines."""
    edges: bytes
    """Those lines, each as the three 32-bit numbers of a `Line`."""

    def lines(self) -> Iterator[Line]:
        numbers = iter(array("I", self.edges))
        return map(Line, numbers, numbers, numbers)

    def shapes(self) -> list[int]:
        return array("I", self.edges)[::3].tolist()

    def fingerprint(self, frame: Container[int]) -> int:
        """A hash of the text, without the numbers in lines of these shapes."""
        content = array("I", [line.exact for line in self.lines() if line.shape not in frame])
        return xxh3_64_intdigest(content.tobytes(), self.core)


def shape_of(text: bytes) -> bytes:
    return _FIGURE.sub(b"0", text)


def figures_in(text: bytes) -> int:
    """A hash of the numbers and ids in `text`, or 0 if it has none."""
    return crc32(b" ".join(_FIGURE.findall(text)))


def outline_of(text: bytes) -> Outline:
    *first, rest = _one_part_a_line(text).split(b"\n", FIRST_LINES)
    middle, *last = (b"\n" + rest).rsplit(b"\n", LAST_LINES)
    core = xxh3_64_intdigest(middle)
    lines = []
    for line in (*first, *last):
        if len(line) > LONGEST_LINE or _ATTACHMENT in line:
            core = xxh3_64_intdigest(line, core)
        elif line:
            lines.append(line)
    shapes = shape_of(b"\n".join(lines))
    edges = array("I")
    for line, shape in zip(lines, shapes.split(b"\n"), strict=False):
        edges.extend((crc32(shape), crc32(line), len(line) + 1))
    return Outline(xxh3_64_intdigest(shapes, core), edges.tobytes())


def _one_part_a_line(text: bytes) -> bytes:
    """Sets apart the fields of a JSON object, or a note in brackets at either end."""
    if text.startswith(b"{") and len(text) <= _LONGEST_RECORD:
        return _NEXT_FIELD.sub(b"\n", text)
    if _ATTACHMENT in text:
        return text
    if note := _ENDS_WITH_A_NOTE.search(text, max(0, len(text) - _LONGEST_NOTE)):
        text = text[: note.start()] + b"\n" + note[1]
    return _OPENS_WITH_A_NOTE.sub(rb"\1\n", text) if text.startswith((b"[", b"(")) else text
