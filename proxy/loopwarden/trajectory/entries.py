"""Entries: what is remembered of each reply and each prompt.

They hold fingerprints and a few short excerpts, never whole texts. The ledger stores them as they
are, so a change here is a change of its format.
"""

from msgspec import Struct
from msgspec.structs import replace

from loopwarden.trajectory.failures import Cause
from loopwarden.trajectory.prompts import Author
from loopwarden.trajectory.status import Status


class Failure(Struct, frozen=True, omit_defaults=True, gc=False):
    cause: Cause
    headline: str
    withheld: bool = False
    """It had a headline, which was not to be stored."""


class Result(Struct, frozen=True, omit_defaults=True, gc=False):
    fingerprint: int
    """Of the text, with its noise masked."""
    size: int
    lines: bytes = b""
    """32-bit hashes of its distinct lines and fields."""
    failure: Failure | None = None
    status: Status = Status.SILENT
    hits: bool = False
    """It lists the hits of a search, and `lines` leaves out their ranks and scores."""


class Attempt(Struct, frozen=True, omit_defaults=True, gc=False):
    """A call and what came of it. `tool` is empty for an action that was written as text."""

    tool: str
    call: int
    size: int
    result: Result | None = None
    target: int = 0
    """The tool, with those of its arguments that name a thing: ids, paths and numbers."""
    error: int = 0
    """The failure without the call's own arguments, which errors often echo."""
    words: bytes = b""
    """Sorted 32-bit hashes of the words of short arguments."""
    pause: bool = False
    """The call only lets time pass."""


class Speech(Struct, frozen=True, omit_defaults=True, gc=False):
    """The text of a reply that makes no call. A `fingerprint` of 0 is an empty reply."""

    fingerprint: int
    opening: int = 0
    """A hash of its first words."""
    chants: int = 0
    """How often it repeats one passage, if that is most of what it does."""
    unfinished: bool = False
    """It is long, and stops in the middle of a sentence."""


class Entry(Struct, frozen=True, omit_defaults=True, gc=False):
    step: int
    """The number of replies up to here. The opening prompts are in step 0."""
    part: int
    """0 for a reply with its results, then 1, 2… for each prompt that follows it."""
    link: int
    """A hash of the whole conversation up to here."""
    mark: int
    """A hash of this step's reply alone, so it survives a trimmed head and a stubbed result."""
    outcome: int = 0
    """A hash of this entry's results or prompt."""
    author: Author | None = None
    """Who wrote the prompt; None for a reply."""
    attempts: tuple[Attempt, ...] = ()
    speech: Speech | None = None
    ours: bool = False
    """It is a halt of ours, or a framework's reaction to one."""
    cut_off: bool = False
    """The prompt says that the last reply ran into the output limit."""
    asked_times: int = 0
    """The person has asked for something to be done this many times."""
    unseen: int = 0
    """The results of the steps up to this one had left the model's sight by now."""

    @property
    def stubbed(self) -> bool:
        return any(one.result and one.result.status is Status.STUB for one in self.attempts)

    def without_quotes(self) -> "Entry":
        """The same to every watcher, with none of a tool's words."""
        return replace(self, attempts=tuple(map(_without_quote, self.attempts)))


def _without_quote(attempt: Attempt) -> Attempt:
    result = attempt.result
    if not (result and result.failure and result.failure.headline):
        return attempt
    failure = Failure(result.failure.cause, "", withheld=True)
    return replace(attempt, result=replace(result, failure=failure))
