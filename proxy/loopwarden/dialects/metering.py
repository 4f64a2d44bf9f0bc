"""Finds a reply's usage at its edges, so that a stream can be relayed without being decoded."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from loopwarden.dialects.base import Dialect
from loopwarden.dialects.bodies import Json, Unreadable, as_count, as_object, as_objects, parse

HEAD = 4_096
TAIL = 16_384

# Inside a string the quotes are escaped, so a model's own text cannot match.
_USAGE = re.compile(rb'"usage"\s*:\s*(?=\{)')
TIER = "service_tier"
"""OpenAI names it beside a reply's usage. It is carried inside, where Anthropic has it."""
_TIER = re.compile(rb'"service_tier"\s*:\s*"([a-z_]+)"')
_COST_HEADER = "x-litellm-response-cost"
_LARGEST_COST = 1_000_000
_NOT_SAID = {"type", "role", "id", "signature", "stop_reason", "extra_content"}
_STREAM_BYTES_PER_CHARACTER = 50
"""A token of four characters comes in an event of about 200 bytes."""

_LINE_OPENING = 256

_BLOB_STARTS = (b";base64,", b'"data":"', b'"data": "')
_BLOB_WEIGHT = 4_096
_DECODER = json.JSONDecoder()


class Edges:
    """The first and the last bytes of a reply. Until it makes a call, about `keep` of the first."""

    def __init__(self, call_marker: bytes = b"", keep: int = 0) -> None:
        self.kept: list[bytes] = []
        self._keep = keep
        self.size = 0
        self.called = False
        """Whether `call_marker` has gone by."""
        self._call_marker = call_marker
        self.head = b""
        self._tail: deque[bytes] = deque()
        self._tail_size = 0
        self._cut_line = b""
        """The opening of the line in which the tail begins."""

    def add(self, chunk: bytes) -> None:
        self.called = self.called or self._call_marker in chunk
        if not self.called and self.size < self._keep:
            self.kept.append(chunk)
        self.size += len(chunk)
        if len(self.head) < HEAD:
            self.head += chunk[:HEAD]
        self._tail.append(chunk)
        self._tail_size += len(chunk)
        while self._tail_size - len(self._tail[0]) >= TAIL:
            self._drop(self._tail.popleft())

    def _drop(self, chunk: bytes) -> None:
        self._tail_size -= len(chunk)
        _, breaks, rest = chunk.rpartition(b"\n")
        self._cut_line = (rest if breaks else self._cut_line + rest)[:_LINE_OPENING]

    def tail(self) -> bytes:
        return b"".join(self._tail)[-TAIL:]

    def ends_with(self, endings: Sequence[bytes]) -> bool:
        """The last event of Responses repeats the prompt and the reply, so it can be any size."""
        tail = b"".join((self._cut_line, *self._tail))
        self.called = self.called or self._call_marker in tail  # It may have been split.
        return any(ending in tail for ending in endings)

    def usage(self) -> Json:
        """Merge the usage at both ends, as Anthropic reports input first and output last."""
        usage, tail = _usage(self.head, iter), self.tail()
        if self.size > HEAD or self.head.count(b'"usage"') > 1:
            usage |= _usage(tail, reversed)
        # A stream opens with the tier `auto`, and the client's `metadata` may name any other.
        tiers = set(_TIER.findall(tail)) - {b"auto"}
        if usage and len(tiers) == 1:
            usage[TIER] = tiers.pop().decode()
        return usage


def reported_in(dialect: Dialect, reply: Json) -> Json:
    """What `Edges.usage` finds, for a reply that has been read."""
    usage = dialect.usage_in(reply)
    return usage | {TIER: reply[TIER]} if usage and TIER in reply else usage


def _usage(
    data: bytes, order: Callable[[list[re.Match[bytes]]], Iterator[re.Match[bytes]]]
) -> Json:
    for match in order(list(_USAGE.finditer(data))):
        text = data[match.end() : match.end() + TAIL].decode(errors="replace")
        try:
            usage = as_object(_DECODER.raw_decode(text)[0])
        except (ValueError, RecursionError):
            continue
        # A tool's schema or arguments may have a `usage` too, and a zero must not undo a count.
        if _counts_tokens(usage) or any(map(_counts_tokens, as_objects(usage.get("iterations")))):
            return {name: value for name, value in usage.items() if value}
    return {}


def _counts_tokens(usage: Json) -> bool:
    return any(name.endswith("_tokens") and as_count(value) for name, value in usage.items())


def stated_cost(reported: Json, headers: Mapping[str, str]) -> float | None:
    """The dollars that a gateway says a reply has cost. LiteLLM says 0 when it does not know."""
    cost = _dollars(reported.get("cost"))
    if reported.get("is_byok"):  # OpenRouter's `cost` is then only its own fee.
        cost += _dollars(as_object(reported.get("cost_details")).get("upstream_inference_cost"))
    return _dollars(headers.get(_COST_HEADER)) or cost or None


def _dollars(value: object) -> float:
    with suppress(ValueError, OverflowError):
        if isinstance(value, str | int | float) and 0 < float(value) < _LARGEST_COST:
            return float(value)
    return 0.0


def length_of(dialect: Dialect, reply: Json) -> int:
    """The characters of a reply's text and calls."""
    replies = dialect.replies(reply)
    return sum(len(said.text) + sum(len(call.arguments) for call in said.calls) for said in replies)


def said_length(edges: Edges, streamed: bool) -> int:
    """An estimate of `length_of`, for a reply of which only the edges were kept."""
    if not streamed:
        return edges.size
    said = size = 0
    for line in edges.tail().splitlines():
        with suppress(Unreadable):
            event = parse(line.removeprefix(b"data:")) if line.startswith(b"data:") else {}
            parts = (event, *as_objects(event.get("choices")))
            if length := sum(_characters(part.get("delta")) for part in parts):
                said, size = said + length, size + len(line)
    if edges.size <= TAIL:
        return said
    return said * edges.size // size if size else edges.size // _STREAM_BYTES_PER_CHARACTER


def _characters(delta: object) -> int:
    length, pending = 0, [delta]
    while pending:
        match pending.pop():
            case str(text):
                length += len(text)
            case list(values):
                pending += values
            case dict(fields):
                pending += (value for name, value in fields.items() if name not in _NOT_SAID)
    return length


def text_size(request: bytes) -> int:
    """Count a request's bytes, with each image or file as a page of text, whatever its size."""
    return len(request) - blob_bytes(request)


def blob_bytes(request: bytes, first: int = 0, stop: int | None = None) -> int:
    """What `text_size` leaves out of `request[first:stop]`."""
    stop = len(request) if stop is None else stop
    if stop - first <= _BLOB_WEIGHT:
        return 0
    size = 0
    for marker in _BLOB_STARTS:
        end = first
        while (start := request.find(marker, end, stop)) >= 0:
            start += len(marker)
            end = max(start, request.find(b'"', start))
            if not request.startswith(b"data:", start):  # The first marker has had that one.
                size += max(0, end - start - _BLOB_WEIGHT)
    return min(size, stop - first)
