"""Notes a few of the ids and signatures that we relay, for a refreshed token to show."""

from loopwarden.dialects.bodies import Json, as_text, dump
from loopwarden.dialects.metering import Edges
from loopwarden.dialects.proofs import chain_proofs, proofs_in, values_in
from loopwarden.gateway.request import Request
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.tokens import Tokens

MOST_PER_REPLY = 4

MOST_UNUSED = 3
"""After this many replies whose proofs never came back, the run's client is taken to drop them."""


class Proofs:
    def __init__(self, ledger: Ledger) -> None:
        self._tokens = Tokens(ledger)

    def given(self, request: Request) -> bytes | None:
        """What the client has said itself, and so is no proof. None if its run needs no more."""
        if not _needs_proofs(request):
            return None
        # A stream must not keep the request's bytes in memory.
        return " ".join(values_in(request.raw)).encode() if request.streamed else request.raw

    def of_edges(self, request: Request, edges: Edges, given: bytes) -> None:
        """Takes a reply that was relayed as bytes."""
        self._note(request, edges.head + edges.tail(), given, edges.called)

    def of_reply(self, request: Request, reply: Json, shown_id: str) -> None:
        """Takes a reply that was read whole, or a halt of ours."""
        dialect, reply_id = request.dialect, as_text(reply.get("id"))
        if not _may_be_refreshed(request):
            return
        # A chain shows only its latest id. That is written along with the chain's own link.
        chained = chain_proofs(dialect, request.body, {reply_id, shown_id})
        self._tokens.relayed(request.opened, chained)
        if not (chained and dialect.parent(request.body)) and _needs_proofs(request):
            said = dump({"said": dialect.said(reply)})
            self._note(request, said, request.raw, dialect.call_marker in said)

    def _note(self, request: Request, reply: bytes, given: bytes, calls: bool) -> None:
        opened = request.opened
        # The ids of plain answers seldom come back, which says nothing about those of calls.
        if opened.unused_proofs[calls] >= MOST_UNUSED:
            return
        proofs = [proof for proof in proofs_in(reply) if proof.encode() not in given]
        if proofs := proofs[:MOST_PER_REPLY]:
            opened.proofs = tuple(proof.encode() for proof in proofs)
            opened.unused_proofs[calls] += 1
            self._tokens.relayed(opened, proofs)


def _may_be_refreshed(request: Request) -> bool:
    return bool(request.caller.key) and not request.caller.listed and request.opened.accepted


def _needs_proofs(request: Request) -> bool:
    """A whole history keeps its first proofs. Only one that loses its head needs later ones."""
    if not _may_be_refreshed(request):
        return False
    opened = request.opened
    if not opened.is_proved_by(request.raw):
        return True
    opened.unused_proofs = [0, 0]
    return request.position.trimmed > 0 or request.link is not None
