"""The one function that applies our edits to a request."""

from collections.abc import Sequence

from loopwarden.dialects.base import Dialect
from loopwarden.dialects.bodies import Json
from loopwarden.trajectory.edits import Edit
from loopwarden.trajectory.history import Place

Placed = tuple[Edit, Place]


def apply_edits(dialect: Dialect, body: Json, edits: Sequence[Placed]) -> Json:
    """A copy of `body` with `edits`, which are in the order in which they were made."""
    items = list(dialect.items(body))
    # From the end backward, so that each place still means what it did.
    for edit, place in sorted(edits, key=_position)[::-1]:
        dialect.nudge(items, place, edit.text, edit.placement)
    return {**body, dialect.history_field: items}


def _position(placed: Placed) -> tuple[int, int, int]:
    edit, place = placed
    return place.last, edit.anchor.step, edit.anchor.part
