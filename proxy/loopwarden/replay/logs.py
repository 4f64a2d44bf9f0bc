"""Finds the logs among files and folders, and reads the runs in them."""

import os
import sqlite3
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from io import BufferedReader
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, cast

from loopwarden.replay.conversations import Conversation, LoggedRequest
from loopwarden.replay.doubts import doubt_about
from loopwarden.replay.files import BadLine, Recorded, read_runs
from loopwarden.replay.formats.table import BODIES, FORMATS, Format
from loopwarden.replay.joining import Joiner

STDIN = Path("-")
RECORDS_TO_RECOGNISE = 1_000
"""A session may open with many lines of bookkeeping."""
ERRORS_OF_A_KIND = 5
"""Of one file's errors with one cause, the rest are only counted."""

KNOWN = f"The formats are {', '.join(one.name for one in FORMATS[:-1])} and {BODIES.name}."

_SUFFIXES = {".json", ".jsonl", ".ndjson", ".log", ".gz"}

Advance = Callable[[int], None]
Progress = Callable[[str, int], AbstractContextManager[Advance]]
"""Given a title and a total, it is then told each further amount that is done."""


class Logged(NamedTuple):
    conversation: Conversation
    where: str
    """Its file and line, for an error."""
    is_session: bool = True
    """False for a request body, which is judged just as it is."""


class _File(NamedTuple):
    path: Path
    size: int
    is_named: bool


class _Errors:
    def __init__(self, on_fault: Callable[[str], None]) -> None:
        self.causes: Counter[str] = Counter()
        self._on_fault = on_fault

    def tell(self, where: str, cause: str) -> None:
        self.causes[cause] += 1
        if self.causes[cause] <= ERRORS_OF_A_KIND:
            self._on_fault(f"{where}: {cause}")

    def tell_the_rest(self, where: str) -> None:
        for cause, times in self.causes.items():
            if times > ERRORS_OF_A_KIND:
                self._on_fault(f"{where}: {times - ERRORS_OF_A_KIND} more times: {cause}")


class Logs:
    def __init__(self, on_fault: Callable[[str], None], progress: Progress) -> None:
        self.formats: Counter[str] = Counter()
        """How many files of each have been read."""
        self.skipped: Counter[str] = Counter()
        """How many of the folders' files have not, by cause."""
        self.examples: dict[str, Path] = {}
        self._tell = on_fault
        self._progress = progress

    def read(self, paths: Sequence[Path]) -> Iterator[Logged]:
        files = [file for path in paths for file in self._files(path)]
        try:
            with closing(Joiner()) as joiner:
                with self._progress("Reading", sum(file.size for file in files)) as advance:
                    for file in files:
                        yield from self._read(file, joiner, advance)
                yield from self._joined(joiner)
        except sqlite3.Error as error:
            self._tell(f"Requests could not be joined in the temporary folder: {error}")

    def _files(self, path: Path) -> Iterator[_File]:
        if path == STDIN or not os.path.isdir(path):  # noqa: PTH112 (it raises nothing)
            yield _File(path, _size(path), is_named=True)
            return
        walk = os.walk(path, onerror=lambda error: self._failed(error.filename, error))
        for folder, folders, names in walk:
            folders.sort()
            for file in (Path(folder, name) for name in sorted(names)):
                if file.suffix.lower() not in _SUFFIXES or not os.path.isfile(file):  # noqa: PTH113
                    self._skip("in no known format", file)
                elif _is_copy(file):
                    self._skip("that another log repeats", file)
                else:
                    yield _File(file, _size(file), is_named=False)

    def _read(self, file: _File, joiner: Joiner, advance: Advance) -> Iterator[Logged]:
        try:
            opened = _open(file.path)
        except OSError as error:
            self._failed(file.path, error)
            return
        with opened as data:
            records = _counted(read_runs(data), data, file.size, advance)
            kind, opening = _recognise(records)
            if kind:
                yield from self._runs(file, kind, chain(opening, records), joiner)
            elif file.is_named:
                causes = (f" ({one.cause})" for one in opening[:1] if isinstance(one, BadLine))
                self._tell(f"{file.path}: not understood{next(causes, '')}. {KNOWN}")
            else:
                self._skip("in no known format", file.path)

    def _runs(
        self, file: _File, kind: Format, records: Iterable[Recorded | BadLine], joiner: Joiner
    ) -> Iterator[Logged]:
        path, count, errors = file.path, 0, _Errors(self._tell)

        def tell(bad: BadLine) -> None:
            errors.tell(f"{path}:{bad.line}" if bad.line else str(path), bad.cause)

        for found in kind.read(_readable(records, tell), path):
            if isinstance(found, BadLine):
                tell(found)
                continue
            line, one = found
            if isinstance(one, LoggedRequest):
                joiner.add(replace(one, name=f"{path}:{line} {one.name}".strip()))
            elif kind is BODIES:
                one.name = f"{path.name}:{line}" if one.name == "" else one.name
                yield Logged(one, f"{path}:{line}", is_session=False)
            elif doubt := doubt_about(one):
                tell(BadLine(line, doubt))
                continue
            elif one.replies > one.copied:
                one.name = f"{path} #{count + 1}" if count else str(path)
                yield Logged(one, str(path))
            else:
                continue
            count += 1
        errors.tell_the_rest(str(path))
        if count:
            self.formats[kind.name] += 1
        elif errors.causes:
            return
        elif not file.is_named:
            self._skip("with no reply of a model", path)
        else:
            self._tell(f"{path}: it was read as a log of {kind.name}, and holds no model's reply")

    def _joined(self, joiner: Joiner) -> Iterator[Logged]:
        errors = _Errors(self._tell)
        with self._progress("Joining requests", 2 * joiner.requests) as advance:
            for _ in joiner.join():
                advance(1)
            for conversation, requests in joiner.conversations():
                if doubt := doubt_about(conversation):
                    errors.tell(str(conversation.name), doubt)
                else:
                    yield Logged(conversation, str(conversation.name))
                advance(requests)
        errors.tell_the_rest("The logged requests")

    def _skip(self, cause: str, path: Path) -> None:
        self.skipped[cause] += 1
        if cause not in self.examples or self.examples[cause].suffix not in _SUFFIXES:
            self.examples[cause] = path

    def _failed(self, path: object, error: OSError) -> None:
        self._tell(f"{path}: {error.strerror}")


def _is_copy(path: Path) -> bool:
    """An earlier state of one of pi's sessions, or Harbor's export of a native log beside it."""
    if path.name == "trajectory.json":
        return any(path.parent.glob("sessions/**/*.jsonl"))
    return ".checkpoint." in path.name


def _size(path: Path) -> int:
    try:
        return path.stat().st_size if path.is_file() else 0
    except OSError:  # Opening it will say why.
        return 0


def _open(path: Path) -> AbstractContextManager[BufferedReader]:
    if path == STDIN:
        return nullcontext(cast(BufferedReader, sys.stdin.buffer))
    return path.open("rb")


def _counted(
    records: Iterator[Recorded | BadLine], data: BufferedReader, size: int, advance: Advance
) -> Iterator[Recorded | BadLine]:
    done = 0
    for record in records:
        if size:
            position = data.tell()
            advance(position - done)
            done = position
        yield record


def _recognise(
    records: Iterator[Recorded | BadLine],
) -> tuple[Format | None, list[Recorded | BadLine]]:
    """A file's format, and the records that had to be read to find it."""
    opening = []
    for record in islice(records, RECORDS_TO_RECOGNISE):
        opening.append(record)
        for kind in FORMATS:
            if isinstance(record, Recorded) and kind.recognises(record.body):
                return kind, opening
    return None, opening


def _readable(
    records: Iterable[Recorded | BadLine], tell: Callable[[BadLine], None]
) -> Iterator[Recorded]:
    for record in records:
        if isinstance(record, BadLine):
            tell(record)
        else:
            yield record
