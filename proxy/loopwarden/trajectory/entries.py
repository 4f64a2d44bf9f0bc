"""Entries: what is remembered of each reply and each prompt.

They hold fingerprints and a few short excerpts, never whole texts. The ledger stores them as they
are, so a new field needs a default, and any other change is a change of its format.
"""

from msgspec import Struct
from msgspec.structs import replace

from loopwarden.trajectory.failures import Cause
from loopwarden.trajectory.outline import Outline
from loopwarden.trajectory.prompts import Author
from loopwarden.trajectory.status import Status


class Failure(Struct, frozen=True, omit_defaults=True, gc=False):
    cause: Cause
    headline: str
    withheld: bool = False
    """It had a headline, which was not to be stored."""
    exit_status: int = 0
    gist: int = 0
    """A hash of the headline, or 0 if there is none."""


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
    outline: Outline | None = None
    gist: int = 0
    """The same for results of one kind: a hash without their numbers, or the call's arguments."""
    handle: int = 0
    """A hash of the name that it gives to work which it has started. The other hashes omit it."""
    image: bool = False
    frame: tuple[int, ...] = ()
    """Set by `Conventions`: hashes of the client's lines with numbers, which no longer count."""
    doubtful: bool = False
    """Set by `Conventions`: those lines could still prove to be content."""


class Prose(Struct, frozen=True, array_like=True, gc=False):
    """An argument made of sentences, which may be commentary. All but `size` are hashes."""

    field: int
    text: int
    size: int
    words: bytes


class Attempt(Struct, frozen=True, omit_defaults=True, weakref=True):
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
    """The call lets time pass: it sleeps or blocks."""
    error_outline: Outline | None = None
    writes: bool = False
    visits: bool = False
    """It names a web address."""
    prose: tuple[Prose, ...] = ()
    point: tuple[int, int] | None = None
    """Where on a screen it aims."""
    bare: int = 0
    """A hash of the call without its `prose` and its `point`, if it has either."""
    free_text: bool = False
    """Its arguments have no names."""
    has_more_than_prose: bool = False
    exempt: bool = False
    polling: bool = False
    """This and `exempt` say that a policy's rule on arguments has matched."""
    subject: str = ""
    """The start of its arguments, to say what a wait was for."""
    runs_a_command: bool = False

    @property
    def is_idle(self) -> bool:
        """Its result only gives the call back, so the two were given one hash."""
        return self.result is not None and self.result.fingerprint == self.call


class Speech(Struct, frozen=True, omit_defaults=True, gc=False):
    """The text of a reply that makes no call. A `fingerprint` of 0 is an empty reply."""

    fingerprint: int
    opening: int = 0
    """A hash of its first words."""
    chants: int = 0
    """How often it repeats one passage, if that is most of what it does."""
    unfinished: bool = False
    """It is long, and stops in the middle of a sentence."""
    brief: bool = False
    figures: int = 0
    """A hash of its numbers, if it is brief."""


class Template(Struct, frozen=True, omit_defaults=True, gc=False):
    """Hashes of the parts of a user message that a machine keeps, and a person does not."""

    stencil: int
    """All of it, without its numbers."""
    opening: int
    closing: int
    """Its last line."""
    label: int = 0
    """A heading of several words, in brackets or before a colon."""
    figures: int = 0
    brief: bool = False
    blank: bool = False
    follows_results: bool = False


class Asked(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a person has said of something that is to be repeated."""

    words: bytes = b""
    until: bool = False
    """It is to go on until something happens."""
    needs_naming: bool = False
    """The number may well count something other than calls, as "500 iterations" does."""


class Entry(Struct, frozen=True, omit_defaults=True, gc=False):
    step: int
    """The number of replies up to here. The opening prompts are in step 0."""
    part: int
    """0 for a reply with its results, then 1, 2… for each prompt that follows it."""
    link: int
    """A hash of the whole conversation up to here."""
    mark: int
    """A hash of this step's reply without its reasoning, so it survives a trimmed head, a stubbed
    result and stripped reasoning."""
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
    raw_mark: int = 0
    """The mark with the reasoning left in, if that differs. Older ledgers hold this one."""
    said: int = 0
    """A hash of the reply's calls, or else of its words, however the client has spelt them."""
    asked: Asked | None = None
    template: Template | None = None
    recurs: bool = False
    """It has the words of the two prompts before it, so a quick one is a machine's."""
    caption: Result | None = None
    """The prompt, if a machine sent it straight after a step's results."""
    reports_pause: bool = False
    """Such a prompt tells of a call that let time pass, as another agent's may."""

    @property
    def stubbed(self) -> bool:
        return any(one.result and one.result.status is Status.STUB for one in self.attempts)

    def without_quotes(self) -> "Entry":
        """The same to every watcher, with none of a tool's words or a call's arguments."""
        return replace(self, attempts=tuple(map(_without_quote, self.attempts)))


def _without_quote(attempt: Attempt) -> Attempt:
    result = attempt.result
    if result and result.failure and result.failure.headline:
        result = replace(result, failure=replace(result.failure, headline="", withheld=True))
    return replace(attempt, result=result, subject="")
