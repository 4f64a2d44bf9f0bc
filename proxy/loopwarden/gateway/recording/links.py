"""Records what each id at a provider stands for, so that a request can go on from it."""

import dataclasses

from msgspec.structs import replace

from loopwarden.dialects.base import Items
from loopwarden.dialects.bodies import Json, as_text, dump, parse_exactly
from loopwarden.dialects.editing import has_results, mark_of, pack_items, unpack_items
from loopwarden.gateway import reasoning
from loopwarden.gateway.outgoing import with_all_reasoning
from loopwarden.gateway.request import Request
from loopwarden.ledger.chains import Chains
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision.links import Link


class Links:
    def __init__(self, ledger: Ledger) -> None:
        self._chains = Chains(ledger)

    async def of_reply(self, request: Request, reply: Json, shown_id: str) -> None:
        """`shown_id` is the id that a spliced stream began with, which the client keeps."""
        dialect, reply_id = request.dialect, as_text(reply.get("id"))
        kept_as = dialect.kept_as(request.body, reply_id)
        if not kept_as:
            return
        said = next(iter(dialect.said(reply)), [])
        link = _link(request, said)
        links = {kept_as: link}
        if reasoning.is_kept_apart(request, reply):
            link = replace(link, withheld=_withheld(request, said))
            links = dict.fromkeys(filter(None, (reply_id, shown_id)), link)
        elif kept_as == reply_id and shown_id not in ("", reply_id):
            links[shown_id] = replace(link, parent=reply_id)
        if request.caller.upstream.has_key:
            made = [reply_id, *(as_text(item.get("id")) for item in said)]
            links = dict.fromkeys(filter(None, made), Link()) | links
        await self._put(request, links)

    async def of_halt(self, request: Request, reply: Json, shown_id: str) -> None:
        """The provider has had neither this request nor our halt, so the next must bring both."""
        dialect = request.dialect
        names = {dialect.kept_as(request.body, one) for one in (reply["id"], shown_id) if one}
        if names <= {None}:
            return
        said = dialect.said(reply)[0]
        link = replace(_link(request, said), withheld=_withheld(request, dialect.scrub(said)))
        items = dialect.items(request.body)
        # Words may rightly come twice. Results that do are a resend: the halt made no such call.
        if dialect.parent(request.body) in names - {None} and has_results(dialect, items):
            # A wrap-up's input has been taken in, as a veto's is.
            request = await self.of_veto(request)
            link = replace(link, halted=mark_of(items), before=_alone(request.link))
        links = dict.fromkeys(filter(None, names), link)
        await self._put(request, links)

    async def of_veto(self, request: Request) -> Request:
        """A conversation keeps a vetoed reply and its input, even if this request then fails."""
        dialect, follow_up = request.dialect, request.follow_up
        parent = dialect.parent(request.body)
        if not (parent and follow_up and dialect.parent(follow_up) == parent):
            return request
        link, exact = request.link or Link(), parse_exactly(request.raw)
        taken = pack_items(unpack_items(link.taken) + dialect.items(exact))
        redacted = request.caller.redacted
        link = replace(link, taken=redacted(taken), withheld=redacted(dump(follow_up)), unsent=b"")
        await self._put(request, {parent: link})
        emptied = dump({**exact, dialect.history_field: []})
        return dataclasses.replace(request, link=link, raw=emptied)

    async def of_refusal(self, request: Request) -> None:
        """After a 403 the client has no new id, and goes on from the one that it had."""
        if parent := request.dialect.parent(request.body):
            unsent = pack_items(request.dialect.items(parse_exactly(request.raw)))
            link = replace(request.link or Link(), unsent=request.caller.redacted(unsent))
            await self._put(request, {parent: link})

    async def _put(self, request: Request, links: dict[str, Link]) -> None:
        await self._chains.put(request.caller.owner, links, request.opened)


def _link(request: Request, said: Items) -> Link:
    return Link(request.opened.run.id, request.at, request.caller.redacted(pack_items(said)))


def _withheld(request: Request, said: Items) -> bytes:
    """A request and its reply, to go in front of the next."""
    dialect, pending = request.dialect, with_all_reasoning(request)
    withheld = {**pending, dialect.history_field: dialect.items(pending) + said}
    return request.caller.redacted(dump(withheld))


def _alone(link: Link | None) -> Link:
    return replace(link, halted=(0, 0), before=None) if link else Link()
