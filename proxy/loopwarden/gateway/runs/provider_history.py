"""Supervises a request that holds only what is new, because its provider keeps the rest."""

from contextlib import suppress

from msgspec.structs import replace

from loopwarden.dialects.base import Dialect, Items
from loopwarden.dialects.bodies import Json, as_text, dump, parse_exactly
from loopwarden.dialects.editing import pack_items, unpack_items
from loopwarden.dialects.errors import NotStored, Overloaded
from loopwarden.dialects.sizes import read_link
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.inbound.auth import Caller
from loopwarden.ledger.chains import Chains
from loopwarden.ledger.store import StoreError
from loopwarden.supervision.records import Link
from loopwarden.trajectory.history import History, Reading, extend
from loopwarden.trajectory.messages import Message, Output, Reply, is_synthetic
from loopwarden.trajectory.text import fingerprint

NOT_IN_REQUEST = -1


class Chaining:
    def __init__(self, chains: Chains) -> None:
        self._chains = chains

    async def rebuild(
        self, caller: Caller, dialect: Dialect, raw: bytes, body: Json, reading: Reading
    ) -> tuple[bytes, History, list[Message], Link | None]:
        """The request, its whole history and its link. An unknown chain is supervised from here."""
        parent, items, link = dialect.parent(body) or "", dialect.items(body), None
        with suppress(StoreError):
            link = await self._chains.get(caller.owner, parent)
        if link is None and is_synthetic(parent):
            raise NotStored("The reply that this request goes on from is no longer in the ledger.")
        if link and link.before and _mark(items[: link.halted[0]]) == link.halted:
            link = link.before
        if link and (link.taken or link.unsent):
            exact = parse_exactly(raw)
            items = _still_to_send(caller, dialect, dialect.items(exact), link)
            raw = dump({**exact, dialect.history_field: items})
        messages = _kept(dialect, link.taken if link else b"")
        messages += read_link(dialect, items)
        before = History(link=fingerprint(parent))
        if link and link.run:
            if entries := tuple(await self._chains.entries(caller.owner, link)):
                places = (None,) * len(entries)
                before = History(entries, places, entries[-1].link, native=True)
            messages[:0] = _said(dialect, link)
        return raw, extend(before, messages, reading), messages, link

    async def link_reply(self, exchange: Exchange, reply: Json, shown_id: str) -> None:
        """`shown_id` is the id that a spliced stream began with, which the client keeps."""
        dialect, reply_id = exchange.dialect, as_text(reply.get("id"))
        kept_as = dialect.kept_as(exchange.body, reply_id)
        if not kept_as:
            return
        said = next(iter(dialect.said(reply)), [])
        link = self._link(exchange, said)
        links = {kept_as: link}
        if kept_as == reply_id and shown_id not in ("", reply_id):
            links[shown_id] = replace(link, parent=reply_id)
        if exchange.caller.upstream.has_key:
            made = [reply_id, *(as_text(item.get("id")) for item in said)]
            links = dict.fromkeys(filter(None, made), Link()) | links
        await self._chains.put(exchange.caller.owner, links, exchange.position.opened)

    async def link_halt(self, exchange: Exchange, reply: Json, shown_id: str) -> None:
        """The provider has had neither this request nor our halt, so the next must bring both."""
        dialect = exchange.dialect
        names = {dialect.kept_as(exchange.body, one) for one in (reply["id"], shown_id) if one}
        if names <= {None}:
            return
        pending, said = exchange.outgoing_body(), dialect.said(reply)[0]
        withheld = {**pending, dialect.history_field: dialect.items(pending) + dialect.scrub(said)}
        link = replace(
            self._link(exchange, said), withheld=exchange.caller.redacted(dump(withheld))
        )
        items = dialect.items(exchange.body)
        # Words may rightly come twice. Results that do are a resend: the halt made no such call.
        if dialect.parent(exchange.body) in names - {None} and _has_results(dialect, items):
            await self.link_veto(exchange)  # A wrap-up's input has been taken in, as a veto's is.
            link = replace(link, halted=_mark(items), before=_alone(exchange.link))
        links = dict.fromkeys(filter(None, names), link)
        await self._chains.put(exchange.caller.owner, links, exchange.position.opened)

    async def link_veto(self, exchange: Exchange) -> None:
        """A conversation keeps a vetoed reply and its input, even if this request then fails."""
        dialect, follow_up = exchange.dialect, exchange.follow_up
        parent = dialect.parent(exchange.body)
        if not (parent and follow_up and dialect.parent(follow_up) == parent):
            return
        link, exact = exchange.link or Link(), parse_exactly(exchange.raw)
        taken = pack_items(_unpacked(link.taken) + dialect.items(exact))
        redacted = exchange.caller.redacted
        link = replace(link, taken=redacted(taken), withheld=redacted(dump(follow_up)), unsent=b"")
        exchange.link, exchange.raw = link, dump({**exact, dialect.history_field: []})
        await self._chains.put(exchange.caller.owner, {parent: link}, exchange.position.opened)

    async def link_refusal(self, exchange: Exchange) -> None:
        """After a 403 the client has no new id, and goes on from the one that it had."""
        if parent := exchange.dialect.parent(exchange.body):
            unsent = pack_items(exchange.dialect.items(parse_exactly(exchange.raw)))
            link = replace(exchange.link or Link(), unsent=exchange.caller.redacted(unsent))
            await self._chains.put(exchange.caller.owner, {parent: link}, exchange.position.opened)

    async def check_owner(self, caller: Caller, names: list[str]) -> None:
        """Behind an upstream's own key, all callers are one account to the provider."""
        for name in names:
            try:
                link = await self._chains.get(caller.owner, name)
            except StoreError:
                raise Overloaded("The ledger is down, so access cannot be checked.") from None
            if link is None:
                raise NotStored("This key has made no stored response or item with that id.")

    async def claim(self, caller: Caller, name: str) -> None:
        await self._chains.put(caller.owner, {name: Link()}, None)

    def _link(self, exchange: Exchange, said: Items) -> Link:
        position = exchange.position
        return Link(position.opened.run.id, position.at, exchange.caller.redacted(pack_items(said)))


def _still_to_send(caller: Caller, dialect: Dialect, items: Items, link: Link) -> Items:
    """After a request that failed, one client sends its input again and another does not."""

    def without(packed: bytes, items: Items) -> Items:
        count = len(_unpacked(packed))
        return items[count:] if caller.redacted(pack_items(items[:count])) == packed else items

    items = without(link.taken, items)
    if _has_results(dialect, items):
        return items
    # The results in a refused request must still reach the calls that they answer.
    return _unpacked(link.unsent) + without(link.unsent, items)


def _has_results(dialect: Dialect, items: Items) -> bool:
    return any(isinstance(one, Output) for one in dialect.read(items, 0, len(items)))


def _mark(items: Items) -> tuple[int, int]:
    return len(items), fingerprint(pack_items(items).decode())


def _alone(link: Link | None) -> Link:
    return replace(link, halted=(0, 0), before=None) if link else Link()


def _unpacked(packed: bytes) -> Items:
    return unpack_items(packed) if packed else []


def _kept(dialect: Dialect, packed: bytes) -> list[Message]:
    items = _unpacked(packed)
    return [replace(one, at=NOT_IN_REQUEST) for one in dialect.read(items, 0, len(items))]


def _said(dialect: Dialect, link: Link) -> list[Message]:
    replies: list[Message] = [one for one in _kept(dialect, link.said) if isinstance(one, Reply)]
    return replies or [Reply(NOT_IN_REQUEST, "")]
