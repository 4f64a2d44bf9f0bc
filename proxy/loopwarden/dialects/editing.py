"""The one function that applies our edits to a request."""

from collections.abc import Sequence

from msgspec.structs import replace

from loopwarden.dialects.base import Dialect, Items
from loopwarden.dialects.bodies import Json, dump, parse_exactly
from loopwarden.dialects.mending import mend
from loopwarden.trajectory.edits import Edit, Mend, Nudge, Placement, Rewrite, Veto
from loopwarden.trajectory.history import Place
from loopwarden.trajectory.messages import Instructions, Output, signed
from loopwarden.trajectory.text import fingerprint

Placed = tuple[Edit, Place]


def apply_edits(dialect: Dialect, body: Json, edits: Sequence[Placed]) -> Json:
    """A copy of `body` with `edits`, which are in the order in which they were made."""
    items = list(dialect.items(body))
    ordered = []
    for edit, place in sorted(_joined(edits), key=_position):
        if isinstance(edit, Rewrite):
            if not dialect.replace_result(items, place, edit.call, edit.text):
                edit = Nudge(edit.anchor, signed(edit.text), Placement.USER)
        elif isinstance(edit, Veto):
            dialect.unsay(items, place.last + 1, unpack_items(edit.shown))
        ordered.append((edit, place))
    ordered = _mended(dialect, items, ordered)
    # From the end backward, so that each place still means what it did.
    for edit, place in reversed(ordered):
        if isinstance(edit, Nudge):
            dialect.nudge(items, place, _words(dialect, items, place, edit), edit.placement)
        elif isinstance(edit, Veto) and edit.exchange:
            at = _where_the_model_spoke(dialect, items, place)
            if edit.container and dialect.next_reply(items, at) is None:
                body = dialect.in_container(body, edit.container)
            items[at:at] = unpack_items(edit.exchange)
    return {**body, dialect.history_field: [item for item in items if item is not None]}


def _words(dialect: Dialect, items: Items, place: Place, nudge: Nudge) -> str:
    """A nudge quotes a tool only if it lands inside a result. Not every result can take text."""
    if nudge.unquoted in ("", nudge.text):
        return nudge.text
    trial = list(items)
    dialect.nudge(trial, place, nudge.text, nudge.placement)
    there = dialect.read(trial, place.last, place.last + 1)
    is_inside = any(isinstance(one, Output) and nudge.text in one.text for one in there)
    return nudge.text if is_inside else nudge.unquoted


def _where_the_model_spoke(dialect: Dialect, items: Items, place: Place) -> int:
    """Find the index after an entry and the instructions that follow it, which a reply has seen."""
    for at in range(place.last + 1, len(items)):
        if items[at] is None or dialect.starts_reply(items, at):
            return at
        is_entry = any(not isinstance(one, Instructions) for one in dialect.read(items, at, at + 1))
        if is_entry or dialect.only_compacts({dialect.history_field: [items[at]]}):
            return at
    return len(items)


def _joined(edits: Sequence[Placed]) -> list[Placed]:
    """Makes one nudge of all that people have said at an entry, so that it keeps its order."""
    others: list[Placed] = []
    said: dict[tuple[int, int], list[tuple[Nudge, Place]]] = {}
    for edit, place in edits:
        if isinstance(edit, Nudge) and edit.number:
            said.setdefault((edit.anchor.step, edit.anchor.part), []).append((edit, place))
        else:
            others.append((edit, place))
    for nudges in said.values():
        nudges.sort(key=lambda pair: pair[0].number)
        last, place = nudges[-1]
        others.append((replace(last, text="\n\n".join(one.text for one, _ in nudges)), place))
    return others


def _mended(dialect: Dialect, items: Items, edits: list[Placed]) -> list[Placed]:
    """Mends `items` before anything is put after a step. Returns the edits in their new places."""
    growth: dict[int, int] = {}
    for edit, place in reversed(edits):
        if isinstance(edit, Mend) and edit.dialect == dialect.name:
            added = growth.get(place.last, 0)
            now, results = Place(place.first, place.last + added), unpack_items(edit.results)
            growth[place.last] = added + mend(dialect, items, now, results, edit.orphans)

    def moved(place: Place) -> Place:
        first = place.first + sum(added for last, added in growth.items() if last < place.first)
        last = place.last + sum(added for last, added in growth.items() if last <= place.last)
        return Place(first, last, place.cut)

    return [(edit, moved(place)) for edit, place in edits] if growth else edits


def pack_items(items: Items) -> bytes:
    return dump({"items": items})


def unpack_items(packed: bytes) -> Items:
    items: Items = parse_exactly(packed)["items"] if packed else []
    return items


def _position(placed: Placed) -> tuple[int, int, int, bool]:
    edit, place = placed
    return place.last, edit.anchor.step, edit.anchor.part, isinstance(edit, Veto)


def mark_of(items: Items) -> tuple[int, int]:
    """How many items there are, and their fingerprint."""
    return len(items), fingerprint(pack_items(items).decode())


def has_results(dialect: Dialect, items: Items) -> bool:
    return any(isinstance(one, Output) for one in dialect.read(items, 0, len(items)))
