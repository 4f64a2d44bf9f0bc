"""The table of formats."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from loopwarden.dialects.bodies import Json, Unreadable
from loopwarden.replay.conversations import Conversation, LoggedRequest
from loopwarden.replay.files import BadLine, Recorded
from loopwarden.replay.formats import (
    atif,
    bodies,
    claude_code,
    codex,
    gemini_cli,
    langfuse,
    litellm,
    opencode,
    opentelemetry,
    pi,
)

Found = tuple[int, Conversation | LoggedRequest] | BadLine
"""What a reader has made of a file, with the number of its line."""

Read = Callable[[Iterable[Recorded], Path], Iterator[Found]]


class Format(NamedTuple):
    name: str
    recognises: Callable[[Json], bool]
    """Whether a record shows that its file has this format."""
    read: Read


def _whole_file(
    read: Callable[[Iterable[Json], Path], Iterable[Conversation]],
    records: Iterable[Recorded],
    path: Path,
) -> Iterator[Found]:
    for conversation in read((record.body for record in records), path):
        yield 0, conversation


def _each_record(
    read: Callable[[Json], Iterable[Conversation | LoggedRequest | Unreadable]],
    records: Iterable[Recorded],
    path: Path,
) -> Iterator[Found]:
    for record in records:
        try:
            for one in read(record.body):
                if isinstance(one, Unreadable):
                    yield BadLine(record.line, str(one))
                else:
                    yield record.line, one
        except Unreadable as error:
            yield BadLine(record.line, str(error))


BODIES = Format("request bodies", bodies.recognises, partial(_each_record, bodies.read))

# The first that recognises a record reads its file.
FORMATS = (
    Format("Claude Code", claude_code.recognises, partial(_whole_file, claude_code.read)),
    Format("Codex", codex.recognises, partial(_whole_file, codex.read)),
    Format("Gemini CLI", gemini_cli.recognises, partial(_whole_file, gemini_cli.read)),
    Format("opencode", opencode.recognises, partial(_each_record, opencode.read)),
    Format("pi", pi.recognises, partial(_whole_file, pi.read)),
    Format("ATIF", atif.recognises, partial(_each_record, atif.read)),
    Format("LiteLLM", litellm.recognises, partial(_each_record, litellm.read)),
    Format("OpenTelemetry", opentelemetry.recognises, partial(_each_record, opentelemetry.read)),
    Format("Langfuse", langfuse.recognises, partial(_each_record, langfuse.read)),
    BODIES,
)
