"""Pages through the runs that match a search, the latest first."""

import asyncio
import math
from collections.abc import Collection
from functools import partial
from typing import Annotated

from multidict import MultiMapping
from pydantic import Field, StringConstraints

from loopwarden.console.http import validate
from loopwarden.console.scope import Scope
from loopwarden.ledger import index, reports, sieve
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision.records import Ending
from loopwarden.supervision.runs import Run, State
from loopwarden.supervision.tallies import Findings
from loopwarden.watchers.base import Action, Section

BATCH = 500
MOST_SCANNED = 20_000
"""How many runs one page unpacks. Past this it ends short, with a cursor to go on from."""
MOST_PAIRS = 16

Text = Annotated[str, StringConstraints(max_length=400)]


class RunQuery(Section, frozen=True):
    key: str | None = None
    state: State | None = None
    watcher: str | None = None
    would: Action | None = None
    """What shadow mode would have done."""
    ending: Ending | None = None
    """How one of its stalls has ended."""
    q: Text = ""
    """Words, each of which is in the task, the run's name or its facts."""
    name: Text = ""
    model: Text = ""
    client: Text = ""
    user: Text = ""
    trace: Text = ""
    label: tuple[Text, ...] = Field(default=(), max_length=MOST_PAIRS)
    metadata: tuple[Text, ...] = Field(default=(), max_length=MOST_PAIRS)
    limit: int = Field(default=50, ge=1, le=BATCH)
    cursor: float = Field(default=math.inf, gt=0)

    @classmethod
    def of(cls, query: MultiMapping[str]) -> "RunQuery":
        """Reads a URL's query, in which an empty value counts as none."""
        given: dict[str, object] = {name: value for name, value in query.items() if value}
        for name in ("label", "metadata"):
            given[name] = [value for value in query.getall(name, ()) if value]
        return validate(given, cls)

    @property
    def is_filtered(self) -> bool:
        return bool(self.model_dump(exclude={"limit", "cursor"}, exclude_defaults=True))

    def matches(self, run: Run, owners: Collection[str]) -> bool:
        """`owners` has the digest of the key that is now named `key`, which may be renamed."""
        facts = run.facts
        return (
            (self.key in (None, run.key) or run.owner in owners)
            and self.state in (None, run.state)
            and self.watcher in (None, *run.watchers)
            and self.name in ("", run.name)
            and self.model in ("", facts.model)
            and self.client in ("", facts.client)
            and self.user in ("", facts.user)
            and self.trace in ("", facts.trace)
            and all(map(facts.has_label, self.label))
            and all(map(facts.has_metadata, self.metadata))
        )

    def has_findings(self, found: Findings | None) -> bool:
        would = found.would if found else ()
        endings = [stall.ending for stall in found.stalls] if found else []
        return self.would in (None, *would) and self.ending in (None, *endings)

    def has_words(self, run: Run, task: str) -> bool:
        text = " ".join((task, run.id, run.name, *run.facts.words())).casefold()
        return all(word in text for word in self.q.casefold().split())


async def page(
    ledger: Ledger, query: RunQuery, owners: Collection[str], scope: Scope
) -> tuple[list[Run], float | None]:
    """Return a page and the next cursor. A cursor is a time, so runs of one time share a page."""
    found: list[Run] = []
    before, scanned = query.cursor, 0
    mesh = _sieve(query, owners, scope)
    size = BATCH if query.is_filtered or scope.keys else query.limit + 1
    while scanned < MOST_SCANNED:
        batch, edge = await ledger.attempt(partial(ledger.store.sift, mesh, before, size))
        runs = [run for run in batch if scope.has_run(run) and query.matches(run, owners)]
        if query.would or query.ending:
            findings = await index.findings_of(ledger, runs)
            runs = [run for run in runs if query.has_findings(findings.get(run.id))]
        if query.q and runs:
            tasks = await reports.tasks_of(ledger, runs)
            runs = [run for run in runs if query.has_words(run, tasks.get(run.id, ""))]
        for run in runs:
            if len(found) >= query.limit and run.updated < found[-1].updated:
                return found, found[-1].updated
            found.append(run)
        if edge is None:
            return found, None
        before, scanned = edge, scanned + len(batch)
        await asyncio.sleep(0)  # Agents' requests share this loop.
    return found, before


def _sieve(query: RunQuery, owners: Collection[str], scope: Scope) -> sieve.Sieve:
    fields = query.model_dump(include={"name", "model", "client", "user", "trace"})
    parts: list[sieve.AnyOf] = [(sieve.field(name, one),) for name, one in fields.items() if one]
    parts += map(sieve.pair, (*query.label, *query.metadata))
    if query.would or query.ending:
        parts.append(sieve.pair("watchers"))  # A run with no finding is packed without this field.
    if query.key:
        parts.append(_any_key([query.key], owners))
    if scope.keys:
        parts.append(_any_key(scope.keys, scope.owners))
    return sieve.Sieve(tuple(parts), tuple(sieve.words(query.q)))


def _any_key(names: Collection[str], digests: Collection[str]) -> sieve.AnyOf:
    by_name = (sieve.field("key", name) for name in names)
    return (*by_name, *(sieve.field("owner", digest) for digest in digests))
