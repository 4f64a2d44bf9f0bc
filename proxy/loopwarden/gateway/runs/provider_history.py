"""Rebuilds the history of a request whose provider keeps the earlier part of it."""

from contextlib import suppress

from msgspec.structs import replace

from loopwarden.dialects.base import Dialect, Items
from loopwarden.dialects.bodies import Json, dump, parse_exactly
from loopwarden.dialects.editing import has_results, mark_of, pack_items, unpack_items
from loopwarden.dialects.sizes import read_link
from loopwarden.gateway.inbound.auth import Caller
from loopwarden.ledger.chains import Chains
from loopwarden.ledger.store import StoreError
from loopwarden.supervision.links import Link
from loopwarden.trajectory.history import History, Reading, extend
from loopwarden.trajectory.messages import Message, Reply
from loopwarden.trajectory.text import fingerprint

NOT_IN_REQUEST = -1


async def rebuild(
    chains: Chains, caller: Caller, dialect: Dialect, raw: bytes, body: Json, reading: Reading
) -> tuple[bytes, History, list[Message], Link | None]:
    """The request, its whole history and its link. An unknown chain is supervised from here."""
    parent, items, link = dialect.parent(body) or "", dialect.items(body), None
    with suppress(StoreError):
        link = await chains.get(caller.owner, parent)
    if link and link.before and mark_of(items[: link.halted[0]]) == link.halted:
        link = link.before
    if link and (link.taken or link.unsent):
        exact = parse_exactly(raw)
        items = _still_to_send(caller, dialect, dialect.items(exact), link)
        raw = dump({**exact, dialect.history_field: items})
    messages = _kept(dialect, link.taken if link else b"")
    messages += read_link(dialect, items)
    before = History(link=fingerprint(parent))
    if link and link.run:
        if entries := tuple(await chains.entries(caller.owner, link)):
            places = (None,) * len(entries)
            has_halts = any(entry.ours for entry in entries)
            before = History(entries, places, entries[-1].link, native=True, has_halts=has_halts)
        messages[:0] = _said(dialect, link)
    return raw, extend(before, messages, reading), messages, link


def _still_to_send(caller: Caller, dialect: Dialect, items: Items, link: Link) -> Items:
    """After a request that failed, one client sends its input again and another does not."""

    def without(packed: bytes, items: Items) -> Items:
        count = len(unpack_items(packed))
        return items[count:] if caller.redacted(pack_items(items[:count])) == packed else items

    items = without(link.taken, items)
    if has_results(dialect, items):
        return items
    # The results in a refused request must still reach the calls that they answer.
    return unpack_items(link.unsent) + without(link.unsent, items)


def _kept(dialect: Dialect, packed: bytes) -> list[Message]:
    items = unpack_items(packed)
    return [replace(one, at=NOT_IN_REQUEST) for one in dialect.read(items, 0, len(items))]


def _said(dialect: Dialect, link: Link) -> list[Message]:
    replies: list[Message] = [one for one in _kept(dialect, link.said) if isinstance(one, Reply)]
    return replies or [Reply(NOT_IN_REQUEST, "")]
