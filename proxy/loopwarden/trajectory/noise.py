"""Masks what differs between two runs of the same thing: clocks, durations, ids and addresses.

Noise is recognised by meaning. Masking every digit would also hide progress bars, cursors and
record numbers.

Patterns run over a *shape* of the text, of the same length, in which letters are in lower case and
every digit is 0. That lets each begin with a literal, or be skipped when its trigger is absent,
which is what makes them cheap. Every repetition is bounded or possessive, so time is linear.
"""

import re
import string
from collections.abc import Iterator

MASKED_AT_EACH_END = 16_384
"""The middle of a longer text is compared as it is, which can only make it look new."""

EDGE = 256

_SHAPE = bytes.maketrans(
    (string.ascii_uppercase + string.digits).encode(), (string.ascii_lowercase + "0" * 10).encode()
)
_HEX_SHAPE = bytes(ord("x" if chr(byte) in string.hexdigits + "-" else ".") for byte in range(256))

_IS = rb"""[\\"']{0,2}[:= ]{1,3}[\\"']{0,2}"""  # between a label and its value, in prose or JSON
_NUMBER = rb"0[0.]*+(?:e-?0++)?"
_DURATION = _NUMBER + rb" ?(?:m0[0.]*+s|[mnu]?s|\xc2\xb5s|sec(?:ond)?s?|min(?:ute)?s?)\b"
_ID = rb"(?=[a-z_-]{0,40}0)[\w-]++"
_ID_OWNERS = (
    b"request req trace span correlation chunk call message msg process invocation ray".split()
)
_DURATION_LABELS = b"time duration elapsed took latency".split()

# Each pattern's first group is the noise.
_PATTERNS: tuple[tuple[bytes, bytes], ...] = (
    (b"-00-00", rb"(0000-00-00[t ]00:00)"),
    (b":00:00", rb"(0:00:00(?:[.,]0++)?)"),
    (b"00:00:00", rb"(00:00:00)"),
    (b"in 0", rb"in (" + _DURATION + rb")"),
    (b"after 0", rb"after (" + _DURATION + rb")"),
    (b"for 0", rb"for (0++\.0++ ?m?s)\b"),
    (b"0s", rb"\s(0++\.0++s)\b"),
    (b"0ms", rb"\s(0[0.]*+ms)\b"),
    (b"0 tokens", rb"(?<![0,.])(0[0,.]*+) tokens"),
    (b"ms", rb"ms(?<=_ms)" + _IS + rb"(" + _NUMBER + rb")"),
    (b"s]", rb"\[(" + _DURATION + rb")\]"),
    (b"s)", rb"\((" + _DURATION + rb")\)"),
    (b"\t0m0", rb"\t(0m0[0.]*+s)"),
    *(
        (label, label + rb"[a-z_]{0,12}" + _IS + rb"(" + _NUMBER + rb")")
        for label in _DURATION_LABELS
    ),
    (b"0000000000", rb"(?:_at|ts|created|updated|now)" + _IS + rb"(0{10}[0.]*+)"),
    (b"pid", rb"pid" + _IS + rb"(0++)"),
    (
        b"id",
        rb"id(?:"
        + b"|".join(rb"(?<=%b[ _-]id)|(?<=%bid)" % (owner, owner) for owner in _ID_OWNERS)
        + rb")"
        + _IS
        + rb"([\w-]++)",
    ),
    (b"req_", rb"req_(" + _ID + rb")"),
    (b"attempt", rb"attempts?" + _IS + rb"#?(0++)"),
    (b"retry", rb"retry #?(0++)(?: of |/)0"),
    (b"/tmp", rb"/tmp[._-]?(\w{6,}+)"),
    (b"/tmp/", rb"/tmp/[a-z]{0,20}[._-]?(" + _ID + rb")/"),
    (b"/pytest-0", rb"/pytest-(0++)"),
    (b"0x", rb"0x([0a-f]{8,}+)"),
    (b".0:00000", rb"\.0:(00000)"),
    (b"sh: line 0", rb"sh: line (0++)"),
)

# A log has these on any line. Other kinds describe a whole result, and show at its edges.
_ANYWHERE = frozenset((b"-00-00", b":00:00", b"00:00:00", b"in 0", b"s)", b"/tmp", b"0x"))
_MASKS = tuple(
    (trigger.decode(), trigger in _ANYWHERE, re.compile(pattern)) for trigger, pattern in _PATTERNS
)

_SHORTEST_HEX = b"x" * 16
_LONG_HEX = re.compile(_SHORTEST_HEX + b"x*+")
_MEANINGFUL_HEX = re.compile(rb"cursor|token|next|after|page|offset|sha|hash|commit|digest|etag")
_LABEL_REACH = 24


def mask(data: bytes) -> bytes:
    """`data` with each piece of noise replaced by `#`."""
    end = MASKED_AT_EACH_END
    if len(data) > 2 * end:
        return mask(data[:end]) + data[end:-end] + mask(data[-end:])
    kept: list[bytes] = []
    position = 0
    for start, stop in sorted(_noise(data)):
        if start > position or not kept:
            kept.append(data[position:start])
        if stop > position:
            position = stop
    kept.append(data[position:])
    return b"#".join(kept)


def _noise(data: bytes) -> Iterator[tuple[int, int]]:
    shape = data.translate(_SHAPE)
    whole = shape.decode("latin-1")  # `in` costs a str a fraction of what it costs bytes.
    if "0" not in whole and "/tmp" not in whole:
        return
    edges = whole[:EDGE] + whole[-EDGE:] if len(whole) > 2 * EDGE else whole
    for trigger, anywhere, pattern in _MASKS:
        if trigger in (whole if anywhere else edges):
            for match in pattern.finditer(shape):
                yield match.span(1)
    hexes = data.translate(_HEX_SHAPE)
    for match in _LONG_HEX.finditer(hexes) if _SHORTEST_HEX in hexes else ():
        start, stop = match.span()
        value = shape[start:stop]
        is_random = b"0" in value and value.strip(b"0-")
        if is_random and not _MEANINGFUL_HEX.search(shape, max(0, start - _LABEL_REACH), start):
            yield start, stop
