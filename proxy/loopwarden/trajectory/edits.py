"""Our changes to a history. The client never stores them, so they are put back on every request."""

from collections.abc import Iterable, Iterator
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.history import History, Place


class Placement(StrEnum):
    """Where a nudge goes, after a step that made tool calls."""

    RESULT = "result"
    USER = "user"
    DEVELOPER = "developer"


class Anchor(Struct, frozen=True):
    """An entry of the client's unedited messages. `step` counts from the start of the run."""

    step: int
    part: int
    link: int
    mark: int


class Nudge(Struct, frozen=True, tag="nudge"):
    anchor: Anchor
    text: str
    placement: Placement
    number: int = 0
    """People's nudges at one entry are numbered from 1, and given as one text in that order."""
    unquoted: str = ""
    """For a nudge that is meant for a result: its words anywhere else, with no tool's output."""


class Veto(Struct, frozen=True, tag="veto"):
    """A reply that the client was not given, and our answer to its calls, in the dialect's JSON."""

    anchor: Anchor
    exchange: bytes
    """Empty for a reply that was cut off, and asked for again: the model never hears of it."""
    shown: bytes
    """What had already been streamed. The client keeps that as the start of the next reply."""
    dialect: str = ""
    """The same opening in another dialect is the same run, but cannot take this JSON."""
    container: str = ""
    """Where the provider runs the reply's code. The request that answers the reply must name it."""
    is_advice: bool = False
    """Its calls were only withheld, and no rule forbids them."""


class Rewrite(Struct, frozen=True, tag="rewrite"):
    """A person's text in place of a step's `call`th result."""

    anchor: Anchor
    call: int
    text: str


class Mend(Struct, frozen=True, tag="mend"):
    """What makes a step's calls and results pair up."""

    anchor: Anchor
    results: bytes
    """For the calls that have none, in the dialect's JSON."""
    orphans: dict[str, int]
    """For each id that has too many results, how many of them stay."""
    dialect: str


class Handed(Struct, frozen=True, tag="handed", omit_defaults=True):
    """A reply of a stronger model's, whose reasoning no other model is to be given."""

    anchor: Anchor
    model: str
    upstream: str
    marks: tuple[int, ...]
    """Hashes of its ids and its reasoning. They find it, wherever in a history it is."""
    referable: bytes = b""
    """Its items, if the provider has stored them, so that a client may send only their ids."""


Edit = Nudge | Veto | Rewrite | Mend | Handed


class Form(StrEnum):
    """How an edit goes upstream. A nudge's forms are its placements."""

    KEPT = "kept"
    RESULT = "result"
    USER = "user"
    DEVELOPER = "developer"
    REMOVED = "removed"
    """A withheld tool is left out of the request's tools, and not only out of its choice."""
    FITTED = "fitted"
    """Where another model's reasoning has been removed, there are placeholders for it."""
    BARE = "bare"
    """The model's own reasoning is removed along with another's."""
    UNHEARD = "unheard"
    """The model is not told of a vetoed reply. What the client was shown of it still comes off."""
    WITHDRAWN = "withdrawn"
    UNSENT = "unsent"
    """The store did not confirm the edit in time, so its request went without it."""


class Revision(Struct, frozen=True, tag="revision"):
    """Another form for the edit in the slot `edit`. The one with the highest number counts."""

    anchor: Anchor
    edit: str
    number: int
    form: Form
    kind: str
    reason: str


def revised(edit: Edit, form: Form) -> Edit | None:
    if form in (Form.WITHDRAWN, Form.UNSENT):
        return None
    if isinstance(edit, Veto) and form is Form.UNHEARD:
        return replace(edit, exchange=b"")
    if isinstance(edit, Nudge) and form is not Form.KEPT:
        text = edit.text if form is Form.RESULT else edit.unquoted or edit.text
        return replace(edit, text=text, placement=Placement(form), unquoted=edit.unquoted or text)
    return edit


def anchor_of(entry: Entry, trimmed: int) -> Anchor:
    """`trimmed` is the number of the run's steps that the request no longer holds."""
    return Anchor(entry.step + trimmed, entry.part, entry.link, entry.mark)


def locate(
    edits: Iterable[Edit], history: History, trimmed: int
) -> Iterator[tuple[Edit, Entry | None, Place | None]]:
    """Each edit with its entry, None if that has gone, and the entry's place in this request.

    A nudge or a veto that followed a passing message follows what is left of that step.
    """
    by_link = {entry.link: index for index, entry in enumerate(history.entries)}
    by_mark: dict[tuple[int, int], list[int]] | None = None
    for edit in edits:
        anchor = edit.anchor
        index = by_link.get(anchor.link)
        if index is None:
            by_mark = by_mark or _steps(history, trimmed)
            parts = by_mark.get((anchor.step, anchor.mark), [])
            index = next((at for at in parts if history.entries[at].part == anchor.part), None)
            if index is None and parts and isinstance(edit, Nudge | Veto):
                last = parts[-1]
                index = last if history.entries[last].part < anchor.part else None
        if index is None:
            yield edit, None, None
        else:
            yield edit, history.entries[index], history.places[index]


def _steps(history: History, trimmed: int) -> dict[tuple[int, int], list[int]]:
    """The indexes of each step's entries, by its number in the run and its mark."""
    steps: dict[tuple[int, int], list[int]] = {}
    for index, entry in enumerate(history.entries):
        for mark in {entry.mark, entry.raw_mark or entry.mark}:
            steps.setdefault((entry.step + trimmed, mark), []).append(index)
    return steps
