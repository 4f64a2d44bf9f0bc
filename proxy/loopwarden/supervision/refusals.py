"""What to try when an upstream refuses a request that we have edited, and what follows from it.

A *try* gives some of the request's edits another form. Only the try that the upstream accepts is
recorded, as a `Revision` of each edit that it changed.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from loopwarden.supervision import slots, steering
from loopwarden.supervision.slots import Records
from loopwarden.trajectory.edits import Anchor, Edit, Form, Mend, Nudge, Placement, Revision, Veto
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.prompts import Author

EDIT_REFUSALS = (400, 422)
"""The statuses for which an edit may be to blame."""
MOST_TRIES = 10
"""After the first. The last two are always the client's own request, with our halts and without."""


class Kind(StrEnum):
    NUDGE = "nudge"
    VETO = "veto"
    RESULT = "result"
    MEND = "mend"
    HIDING = "hide_denied"
    WITHHOLD = "withhold"
    HAND_OFF = "hand_off"
    REASONING = "reasoning"
    HALT = "halt"
    WRAP_UP = "wrap_up"


Try = Mapping[str, Form]
"""The other form of each edit that is to have one, by its slot."""
Lesson = tuple[Kind, Form]
"""A form of an edit that a model's upstream refuses."""

REASONING_FORMS = (Form.KEPT, Form.FITTED, Form.WITHDRAWN, Form.BARE)
"""From the one that gives up the least."""
REVISED_FORMS = {
    Kind.NUDGE: (Form.RESULT, Form.USER, Form.WITHDRAWN),
    Kind.VETO: (Form.UNHEARD, Form.WITHDRAWN),
    Kind.RESULT: (Form.WITHDRAWN,),
    Kind.MEND: (Form.WITHDRAWN,),
    Kind.HIDING: (Form.KEPT, Form.WITHDRAWN),
    Kind.WITHHOLD: (Form.REMOVED, Form.WITHDRAWN),
    Kind.HAND_OFF: (Form.WITHDRAWN,),
    Kind.REASONING: REASONING_FORMS,
    Kind.HALT: (Form.KEPT, Form.WITHDRAWN),
}
"""The forms that a revision can give to each kind of edit."""

_NAMES = {
    Kind.NUDGE: "nudge",
    Kind.VETO: "refusal of a call",
    Kind.RESULT: "result that a person edited",
    Kind.MEND: "repair of the history",
    Kind.HIDING: "list of tools without the denied ones",
    Kind.WITHHOLD: "narrower choice of tools",
    Kind.REASONING: "removal of another model's reasoning",
    Kind.HALT: "halt in the history",
}
_FATES = {
    Form.KEPT: "restored",
    Form.RESULT: "moved into the tool's result",
    Form.USER: "moved to a user message",
    Form.REMOVED: "made by removing the tool",
    Form.FITTED: "made with placeholders",
    Form.BARE: "extended to all reasoning",
}


class Suspect(NamedTuple):
    """An edit of a request, which may be why it is refused."""

    slot: str
    kind: Kind
    anchor: Anchor
    forms: tuple[Form, ...]
    """Its present form, and then the others that it may take, the best first."""
    is_new: bool = True
    """No reply of the model's follows it."""
    guards: bool = False
    """The run must not go on without it."""


def suspect(slot: str, edit: Edit, entries: Sequence[Entry], trimmed: int) -> Suspect:
    """Describes an edit, in its present form, of a request that holds `entries`."""
    anchor = edit.anchor
    later = [one for one in entries if (one.step + trimmed, one.part) > (anchor.step, anchor.part)]
    is_new = all(one.author or one.ours for one in later)
    plain = (Form.KEPT, Form.WITHDRAWN)
    if isinstance(edit, Nudge):
        # An older ledger has no words without quotes, so its nudges cannot leave a result.
        may_move = edit.placement is not Placement.RESULT or bool(edit.unquoted)
        forms = placements(edit.placement) if may_move else (Form.RESULT,)
        return Suspect(slot, Kind.NUDGE, anchor, (*forms, Form.WITHDRAWN), is_new)
    if isinstance(edit, Mend):
        return Suspect(slot, Kind.MEND, anchor, plain, is_new)
    if not isinstance(edit, Veto):
        return Suspect(slot, Kind.RESULT, anchor, plain, is_new, guards=True)
    if not edit.exchange:
        return Suspect(slot, Kind.MEND, anchor, (Form.UNHEARD, Form.WITHDRAWN), is_new=False)
    # Once the model or a person has gone on, a veto is only history. Its call never ran.
    has_gone_on = not is_new or any(one.author is Author.PERSON for one in later)
    guards = not (has_gone_on or edit.is_advice)
    forms = (Form.KEPT, Form.UNHEARD, Form.WITHDRAWN)
    return Suspect(slot, Kind.VETO, anchor, forms, is_new, guards)


def placements(first: Placement) -> tuple[Form, ...]:
    """Where our words may go, in order. They never move up to a developer's authority."""
    return tuple(dict.fromkeys((Form(first), Form.RESULT, Form.USER)))


def first_try(suspects: Sequence[Suspect], refused: Container[Lesson]) -> Try:
    """Gives each new edit its best form that the upstream is not known to refuse."""
    changes = {}
    for one in suspects:
        form = next((form for form in one.forms if (one.kind, form) not in refused), one.forms[0])
        if one.is_new and form is not one.forms[0]:
            changes[one.slot] = form
    return changes


def further_tries(suspects: Sequence[Suspect]) -> list[Try]:
    """The tries in order, from the one that gives up the least."""
    tries: list[Try] = []
    for changes in _partial_tries(suspects):
        if changes not in tries:
            tries.append(changes)
    own = own_request(suspects)
    bare = _all_as(Form.WITHDRAWN, suspects)
    # The client's own request holds what a stronger model has signed, which we have brought in.
    bare |= {one.slot: Form.BARE for one in suspects if one.kind is Kind.REASONING}
    return [*tries[: MOST_TRIES - 2], own, bare]


def own_request(suspects: Sequence[Suspect]) -> Try:
    """The try that is the client's own request. The client itself sends our halts."""
    halts = [one for one in suspects if one.kind is Kind.HALT]
    edits = [one for one in suspects if one.kind is not Kind.HALT]
    return _all_as(Form.WITHDRAWN, edits) | _all_as(Form.KEPT, halts)


def _partial_tries(suspects: Sequence[Suspect]) -> Iterator[Try]:
    """New edits go first, since signed reasoning may depend on those that the model has seen."""

    def of(*kinds: Kind) -> list[Suspect]:
        return [one for one in suspects if one.kind in kinds]

    nudges = of(Kind.NUDGE)
    new = [one for one in nudges if one.is_new]
    seen = sorted((one for one in nudges if not one.is_new), key=lambda one: one.anchor.step)
    yield {}
    for form in (Form.REMOVED, Form.WITHDRAWN):
        yield _all_as(form, of(Kind.WITHHOLD))
    for form in (Form.RESULT, Form.USER, Form.WITHDRAWN):
        yield _all_as(form, new)
    for form in REASONING_FORMS:
        yield _all_as(form, of(Kind.REASONING))
    for kind in (Kind.HALT, Kind.HIDING, Kind.MEND):
        yield {one.slot: one.forms[1] for one in of(kind)}
    for form in (Form.RESULT, Form.USER):
        yield _all_as(form, nudges)
    yield _all_as(Form.WITHDRAWN, seen[-1:])
    yield _all_as(Form.WITHDRAWN, nudges)
    yield _all_as(Form.WITHDRAWN, of(Kind.NUDGE, Kind.HALT, Kind.HIDING, Kind.WITHHOLD, Kind.MEND))
    yield {one.slot: one.forms[1] for one in of(Kind.VETO, Kind.RESULT) if one.is_new}


def _all_as(form: Form, suspects: Sequence[Suspect]) -> dict[str, Form]:
    return {one.slot: form for one in suspects if form in one.forms[1:]}


def lessons(suspects: Sequence[Suspect], refused: Sequence[Try], accepted: Try) -> set[Lesson]:
    """What is to blame, where a refused try differs from the accepted one in one kind of edit.

    An edit that the model has seen teaches nothing, nor does a result in a person's own words.
    """
    learnt: set[Lesson] = set()
    for changes in refused:
        differing = [one for one in suspects if changes.get(one.slot) != accepted.get(one.slot)]
        if len({one.kind for one in differing}) == 1 and all(one.is_new for one in differing):
            learnt |= forms_in(differing, changes)
    return {one for one in learnt if one[0] is not Kind.RESULT and one[1] is not Form.WITHDRAWN}


def forms_in(suspects: Sequence[Suspect], changes: Try) -> set[Lesson]:
    return {(one.kind, changes.get(one.slot, one.forms[0])) for one in suspects if one.is_new}


def lost_guard(suspects: Sequence[Suspect], changes: Try) -> Suspect | None:
    """An edit that a try gives up, and without which the run has to halt."""
    return next((one for one in suspects if one.guards and one.slot in changes), None)


def revisions(records: Records, suspects: Sequence[Suspect], accepted: Try) -> dict[str, Revision]:
    """The records that make a try's forms last, by their slots."""
    made: dict[str, Revision] = {}
    for one in suspects:
        if form := accepted.get(one.slot):
            fate = _FATES.get(form, "withdrawn")
            reason = f"The {_NAMES[one.kind]} was {fate}, since the upstream had refused it."
            made |= revision(records, one, form, reason)
    return made


def revision(records: Records, edit: Suspect, form: Form, reason: str) -> dict[str, Revision]:
    number = 1 + sum(old.edit == edit.slot for old in steering.each(records, Revision))
    made = Revision(edit.anchor, str(edit.slot), number, form, edit.kind, reason)
    return {slots.revision(edit.slot, number): made}


class Refused(NamedTuple):
    """A guard that cannot be put to the model."""

    guard: Suspect
    made: Mapping[str, Revision]
    """The revisions that let a new instruction go on."""
