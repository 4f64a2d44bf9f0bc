"""Files a side request, such as one for a title, under the run that it serves.

That changes only how runs are listed. A side request is a run of its own to every watcher.
"""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from cachetools import LRUCache

from loopwarden.gateway.request import Request
from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.chains import Chains
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError
from loopwarden.supervision.links import Link
from loopwarden.supervision.runs import Run
from loopwarden.trajectory.messages import Message, Prompt

MOMENTS_S = 60.0
"""How close in time a request must be to a run, for quoting its task to count."""

MOST_EARLY = 4
"""Of a session's side requests that come before its run."""

_SHORTEST_TASK = 12
_LONGEST_TASK = 200
_LONGEST_TEXT = 4_000
_MOST_KEYS = 128
_MOST_OPENINGS = 16


class _Opening(NamedTuple):
    run: str
    task: str
    text: str
    """The start of its prompts, if it may be a side request."""

    def quotes(self, main: "_Opening") -> bool:
        """One that sets the same task is another sample of it, and no side request."""
        is_telling = len(main.task) >= _SHORTEST_TASK and not self.task.startswith(main.task)
        return is_telling and not main.text and main.task in self.text


def is_agent(request: Request) -> bool:
    """A side request has no tools and no steps."""
    return request.history.steps > 0 or bool(request.body.get("tools"))


class Sides:
    def __init__(self, ledger: Ledger, chains: Chains) -> None:
        self._ledger = ledger
        self._chains = chains
        self._openings: LRUCache[str, deque[_Opening]] = LRUCache(_MOST_KEYS)

    async def join_session(self, request: Request, session: str) -> bool:
        """Files a side request under the session's run, and says whether there is one yet."""
        owner, opened = request.caller.owner, request.opened
        with suppress(StoreError):
            main = await self._chains.get(owner, session)
            if main is None:
                await self._leave_word(request, session)
                main = await self._chains.get(owner, session)  # It may have come meanwhile.
            if main and main.run != opened.run.id:
                self._ledger.update(opened, beside=main.run)
        return bool(opened.run.beside)

    async def gather(self, request: Request, session: str) -> None:
        """Files under an agent's run the side requests of its session that came before it."""
        ledger = self._ledger
        with suppress(StoreError):
            for number in range(MOST_EARLY):
                link = await self._chains.get(request.caller.owner, f"side {number} {session}")
                if link is None:
                    return
                side = ledger.cache.get(link.run) or await ledger.open_run(link.run)
                self._file(side, request.opened.run)

    def compare(self, request: Request, task: str, messages: Sequence[Message]) -> None:
        """With no session id, takes a run's first request and looks for a quoted task."""
        text = ""
        if not is_agent(request):
            prompts = (one.text[:_LONGEST_TEXT] for one in messages if isinstance(one, Prompt))
            text = "\n".join(prompts)[:_LONGEST_TEXT]
        new = _Opening(request.opened.run.id, task[:_LONGEST_TASK], text)
        earlier = self._openings.setdefault(request.caller.owner, deque(maxlen=_MOST_OPENINGS))
        now = request.opened.run.started
        for side in self._active([one for one in earlier if one.quotes(new)], now):
            self._file(side, request.opened.run)
        mains = [one.run for one in self._active([m for m in earlier if new.quotes(m)], now)]
        # Of runs with one task, it serves the latest only if the others had ended by then.
        if mains and all(0 < run.replied <= mains[-1].started for run in mains[:-1]):
            self._file(request.opened, mains[-1])
        earlier.append(new)

    async def _leave_word(self, request: Request, session: str) -> None:
        owner, opened = request.caller.owner, request.opened
        for number in range(MOST_EARLY):
            name = f"side {number} {session}"
            link = await self._chains.get(owner, name)
            if link is None or link.run == opened.run.id:
                await self._chains.put(owner, {name: Link(opened.run.id)}, opened)
                return

    def _active(self, openings: Sequence[_Opening], now: float) -> list[OpenRun]:
        runs = filter(None, (self._ledger.cache.get(one.run) for one in openings))
        return [one for one in runs if now - max(one.run.updated, one.run.replied) < MOMENTS_S]

    def _file(self, side: OpenRun | None, main: Run) -> None:
        if side and side.run.id != main.id and not (side.run.beside or side.run.steps):
            self._ledger.update(side, beside=main.id)
