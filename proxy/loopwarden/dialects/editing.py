"""The one function that applies our edits to a request."""

from collections.abc import Sequence

from loopwarden.dialects.base import Dialect, Items
from loopwarden.dialects.bodies import Json, dump, parse_exactly
from loopwarden.trajectory.edits import Edit, Nudge, Rewrite, Veto
from loopwarden.trajectory.history import Place

Placed = tuple[Edit, Place]


def apply_edits(dialect: Dialect, body: Json, edits: Sequence[Placed]) -> Json:
    """A copy of `body` with `edits`, which are in the order in which they were made."""
    items = list(dialect.items(body))
    ordered = sorted(edits, key=_position)
    for edit, place in ordered:
        if isinstance(edit, Rewrite):
            dialect.replace_result(items, place, edit.call, edit.text)
        elif isinstance(edit, Veto):
            dialect.unsay(items, place.last + 1, unpack_items(edit.shown))
    # From the end backward, so that each place still means what it did.
    for edit, place in reversed(ordered):
        if isinstance(edit, Nudge):
            dialect.nudge(items, place, edit.text, edit.placement)
        elif isinstance(edit, Veto):
            items[place.last + 1 : place.last + 1] = unpack_items(edit.exchange)
    return {**body, dialect.history_field: [item for item in items if item is not None]}


def pack_items(items: Items) -> bytes:
    return dump({"items": items})


def unpack_items(packed: bytes) -> Items:
    items: Items = parse_exactly(packed)["items"]
    return items


def _position(placed: Placed) -> tuple[int, int, int, bool]:
    edit, place = placed
    return place.last, edit.anchor.step, edit.anchor.part, isinstance(edit, Veto)
