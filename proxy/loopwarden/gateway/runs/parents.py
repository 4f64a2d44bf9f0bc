"""Links a sub-agent's run to its parent's, where a header or the client's own ids say so."""

from collections.abc import Sequence
from contextlib import suppress

from multidict import CIMultiDictProxy

from loopwarden.gateway.request import Request
from loopwarden.gateway.runs.sides import Sides, is_agent
from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.chains import Chains
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError
from loopwarden.ledger.tracking import named_id
from loopwarden.supervision import slots
from loopwarden.supervision.links import Link
from loopwarden.supervision.records import Child
from loopwarden.supervision.runs import Probe
from loopwarden.trajectory.messages import Message

PARENT = "x-loopwarden-parent"

# Each client's header for an agent's own id, and the one for its parent's.
_IDS = (("thread-id", "x-codex-parent-thread-id"), ("x-session-id", "x-parent-session-id"))
_CLAUDE = "x-claude-code-"


class Parents:
    def __init__(self, ledger: Ledger, chains: Chains) -> None:
        self._ledger = ledger
        self._chains = chains
        self._sides = Sides(ledger, chains)

    async def trace(self, request: Request, task: str, messages: Sequence[Message]) -> None:
        """`task` is given with a run's first request, whose `messages` these are."""
        opened, headers = request.opened, request.http.headers
        if opened.run.beside and opened.run.steps:  # It has turned out to be a conversation.
            self._ledger.update(opened, beside="")
        if opened.traced or not request.is_step:
            return
        own, parent = _client_ids(headers)
        acts, is_side = is_agent(request), False
        if own and not (acts or headers.get(PARENT)):
            is_side = await self._sides.join_session(request, own)
        elif task and not (own or headers.get(PARENT)):
            self._sides.compare(request, task, messages)
        if not (opened.run.depth or is_side) and (parent or headers.get(PARENT)):
            with suppress(StoreError):
                self._adopt(opened, await self._parent(request, parent))
        if own and acts:
            await self._chains.put(request.caller.owner, {own: Link(opened.run.id)}, opened)
            await self._sides.gather(request, own)
        opened.traced = not own or (acts and opened.accepted)

    async def _parent(self, request: Request, alias: str) -> OpenRun | None:
        owner = request.caller.owner
        if given := request.http.headers.get(PARENT):
            ids = [given, named_id(owner, given)] if given.isprintable() else []
        else:
            link = await self._chains.get(owner, alias)
            ids = [link.run] if link else []
        probe = Probe(owner, ids=ids)
        if not self._ledger.cache.find(probe):
            await self._ledger.refresh(probe)
        return next(iter(self._ledger.cache.find(probe).values()), None)

    def _adopt(self, child: OpenRun, parent: OpenRun | None) -> None:
        """A parent that we have not seen still makes its child a sub-agent."""
        if parent is None or parent.run.started > child.run.started:
            self._ledger.update(child, depth=1)
        elif parent is not child:
            self._ledger.update(child, parent=parent.run.id, depth=parent.run.depth + 1)
            self._ledger.note(parent, slots.child(child.run.id), Child(child.run.id))


def _client_ids(headers: CIMultiDictProxy[str]) -> tuple[str, str]:
    """The names by which the client knows this agent and its parent, or empty ones."""
    if session := headers.get(f"{_CLAUDE}session-id"):
        agent = headers.get(f"{_CLAUDE}agent-id", "")
        parent = f"agent {session} {headers.get(f'{_CLAUDE}parent-agent-id', '')}"
        return f"agent {session} {agent}", parent if agent else ""
    for own, of_parent in _IDS:
        if own in headers:
            parent = headers.get(of_parent, "")
            return f"agent {headers[own]}", parent and f"agent {parent}"
    return "", ""
