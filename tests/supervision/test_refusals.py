"""The order of the tries after a refusal, and what they teach."""

from itertools import product

import pytest

from loopwarden.supervision import refusals
from loopwarden.supervision.refusals import Kind, Suspect
from loopwarden.trajectory.edits import Anchor, Form, Nudge, Placement, Rewrite, Veto
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.prompts import Author

ANCHOR = Anchor(1, 0, 0, 0)
PERSON, REPLY = Entry(1, 1, 0, 0, author=Author.PERSON), Entry(2, 0, 0, 0)
VETO, REWRITE = Veto(ANCHOR, b"exchange", b""), Rewrite(ANCHOR, 0, "Fine.")


def suspect(edit, *later, slot="edit"):
    return refusals.suspect(slot, edit, [Entry(1, 0, 0, 0), *later], trimmed=0)


@pytest.mark.parametrize(
    ("placement", "unquoted", "forms"),
    [
        ("developer", "", "developer result user withdrawn"),
        ("user", "", "user result withdrawn"),
        ("result", "No quote.", "result user withdrawn"),
        ("result", "", "result withdrawn"),  # From an older ledger, so it may quote a tool.
    ],
)
def test_a_nudge_gains_no_authority_by_moving(placement, unquoted, forms):
    nudge = Nudge(ANCHOR, "Text.", Placement(placement), unquoted=unquoted)
    assert list(suspect(nudge).forms) == forms.split()


@pytest.mark.parametrize(
    ("edit", "later", "guards"),
    [(VETO, [], True), (VETO, [PERSON], False), (VETO, [REPLY], False), (REWRITE, [REPLY], True)],
)
def test_which_edits_a_run_cannot_go_on_without(edit, later, guards):
    assert suspect(edit, *later).guards is guards


def test_the_tries_are_bounded_and_end_with_the_clients_own_request():
    edits = product([Nudge(ANCHOR, "Text.", Placement.DEVELOPER), VETO], [[], [REPLY], [REPLY]])
    suspects = [suspect(edit, *later, slot=str(n)) for n, (edit, later) in enumerate(edits)]
    for kind in (Kind.MEND, Kind.HIDING, Kind.HALT):
        suspects.append(Suspect(kind, kind, ANCHOR, (Form.KEPT, Form.WITHDRAWN)))
    *partial, own, bare = refusals.further_tries(suspects)
    assert len(partial) == refusals.MOST_TRIES - 2
    assert partial[1] == {"0": Form.RESULT}
    assert bare == {one.slot: Form.WITHDRAWN for one in suspects}
    assert bare.keys() - own.keys() == {Kind.HALT}


def test_only_a_new_edit_that_is_alone_to_blame_teaches_anything():
    nudge = Nudge(ANCHOR, "Text.", Placement.USER)
    accepted = {"edit": Form.WITHDRAWN}
    assert refusals.lessons([suspect(nudge)], [{}], accepted) == {(Kind.NUDGE, Form.USER)}
    assert not refusals.lessons([suspect(nudge, REPLY)], [{}], accepted)
    both = [suspect(nudge), suspect(VETO, slot="veto")]
    assert not refusals.lessons(both, [{}], accepted | {"veto": Form.WITHDRAWN})
