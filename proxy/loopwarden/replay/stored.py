"""Tries a policy on the runs in a ledger, and compares it with what was recorded of them."""

import math
import re
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from loopwarden.config.settings import DEFAULT, Settings
from loopwarden.ledger.store import Store
from loopwarden.replay.judging import Replayer, Report
from loopwarden.replay.recordings import Asked, Recording
from loopwarden.supervision import laps, steering
from loopwarden.supervision.adjustments import adjusted
from loopwarden.supervision.gaps import gap_at
from loopwarden.supervision.policy import Policy
from loopwarden.supervision.records import Adjustment, HoldKind, Intervention, Stop
from loopwarden.supervision.runs import Run, StoredRun
from loopwarden.supervision.supervisor import OnCrash
from loopwarden.supervision.tool_rules import TOOLS
from loopwarden.trajectory.entries import Attempt, Entry
from loopwarden.trajectory.messages import Call, Reply
from loopwarden.trajectory.transcript import Passage
from loopwarden.watchers.base import Action
from loopwarden.watchers.budget import BUDGET
from loopwarden.watchers.table import INFORMED, WATCHERS

_BATCH = 200
_COUNTED_BUDGET = re.compile(r"budget of \S+ (?:rounds|tool calls) for this (?:turn|run)")


class Done(NamedTuple):
    step: int
    action: Action
    watcher: str
    reason: str


def done_in(report: Report) -> list[Done]:
    """A halt that still holds at later requests is given once."""
    return [
        Done(one.step, one.finding.action, one.finding.watcher, one.finding.reason)
        for one in report.verdicts
        if not one.again
    ]


@dataclass(frozen=True, slots=True)
class Compared:
    run: Run
    policy: str
    report: Report
    before: Sequence[Done]
    """What was done, or in shadow would have been, as far as a replay could find it again."""

    @property
    def after(self) -> list[Done]:
        return done_in(self.report)

    @property
    def added(self) -> list[Done]:
        return _without(self.after, self.before)

    @property
    def removed(self) -> list[Done]:
        return _without(self.before, self.after)


class Trial:
    def __init__(self, settings: Settings, policy: str | None, on_crash: OnCrash) -> None:
        """With no `policy`, each run is tried under the one that its key and labels choose."""
        self.incomplete = 0
        """Runs that the store holds only a part of."""
        self.untried: set[str] = set()
        """What the policies have that the ledger keeps too little to try."""
        self._policies = settings.policies
        self._chosen = policy
        self._keys = {key.name: key for key in settings.keys}
        self._on_crash = on_crash

    async def compare(self, store: Store, since: float) -> AsyncIterator[Compared]:
        """The runs with a request since that time, the latest first. Raises `StoreError`."""
        async for run in _runs_since(store, since):
            stored, entries = await store.get(run.id), await store.entries(run.id)
            if stored is None or any(at not in entries for at in range(stored.run.length)):
                self.incomplete += 1
                continue
            key = self._keys.get(run.key)
            name = self._chosen or (key.policy_for(run.facts.labels) if key else DEFAULT)
            changes = steering.by_time(stored.records, Adjustment)
            policy = adjusted(self._policies[name], changes) if changes else self._policies[name]
            self.untried.update(_beyond_the_ledger(policy))
            ordered = [entries[at] for at in range(stored.run.length)]
            recording = self._recording(stored, ordered, await store.passages(run.id), policy)
            report = Replayer(policy, self._on_crash).replay(recording)
            yield Compared(stored.run, name, report, _recorded(stored))

    def _recording(
        self,
        stored: StoredRun,
        entries: Sequence[Entry],
        passages: Mapping[int, Passage],
        policy: Policy,
    ) -> Recording:
        run, tuned, asked = stored.run, [], {}
        for at, entry in enumerate(laps.as_folded(entries, run, lost=0)):
            if entry.part == 0 and entry.author is None and entry.attempts and not entry.ours:
                calls = _whole_calls(entry, passages.get(at))
                if None in calls and _reads_arguments(policy):
                    self.untried.add("checks of arguments that the transcript has cut or dropped")
                pairs = list(enumerate(zip(entry.attempts, calls, strict=True)))
                entry = replace(entry, attempts=tuple(_tuned(*pair, policy) for _, pair in pairs))
                offered = (call or _stand_in(number, one) for number, (one, call) in pairs)
                asked[entry.step] = Asked(Reply(0, "", tuple(offered)))
            tuned.append(entry)
        return Recording(
            entries=tuned,
            gaps=[gap_at(run.gaps, at) for at in range(len(entries))],
            asked=asked,
            copied=entries[run.first - 1].step if 0 < run.first <= len(entries) else 0,
            approvals=steering.approvals(stored.records, None),
        )


async def _runs_since(store: Store, since: float) -> AsyncIterator[Run]:
    before, seen = math.inf, set[str]()
    while page := await store.latest(before, _BATCH):
        fresh = [run for run in page if run.id not in seen]
        for run in fresh:
            if run.updated < since:
                return
            yield run
        # The next page begins at this one's last time, which more runs may share.
        last, seen = page[-1].updated, {run.id for run in page}
        before = math.nextafter(last, math.inf) if fresh else last


def _whole_calls(entry: Entry, passage: Passage | None) -> list[Call | None]:
    """An entry's calls, where the transcript has kept all of their arguments."""
    shown = passage.calls if passage else ()
    if len(shown) != len(entry.attempts):
        return [None] * len(entry.attempts)
    return [
        Call(str(number), call.tool, call.arguments) if len(call.arguments) == one.size else None
        for number, (call, one) in enumerate(zip(shown, entry.attempts, strict=True))
    ]


def _stand_in(number: int, attempt: Attempt) -> Call:
    """Its arguments are equal where the real ones were."""
    return Call(str(number), attempt.tool, f'{{"hash": {attempt.call >> 16}}}')


def _tuned(attempt: Attempt, call: Call | None, policy: Policy) -> Attempt:
    if call is None:
        return attempt
    tuning = policy.tuning
    return replace(attempt, exempt=tuning.is_exempt(call), polling=tuning.is_polling(call))


def _reads_arguments(policy: Policy) -> bool:
    vetoes = any(settings.verdict is Action.VETO for settings in policy.watching.values())
    return vetoes or '"matches":"' in policy.tools.model_dump_json()


def _beyond_the_ledger(policy: Policy) -> Iterable[str]:
    if policy.metered:
        yield "budgets of tokens, money, time or a day"
    for name in ("noise", "automatic_prompts"):
        if getattr(policy, name):
            yield f"a change of `{name}`"
    yield from (f"`{name}`" for name in INFORMED if name in policy.watching)


def _recorded(stored: StoredRun) -> list[Done]:
    """The strongest finding of each step."""
    stops = {stop.at for stop in steering.each(stored.records, Stop)}
    found = sorted(steering.each(stored.records, Intervention), key=lambda one: one.action.strength)
    # A reply that was vetoed is in no history, and nor is the one to the run's last request.
    vetoed = {one.step for one in found if one.action is Action.VETO and not one.shadow}
    by_step = {}
    for one in found:
        is_of_reply = one.action is Action.VETO or one.watcher == TOOLS
        is_gone = is_of_reply and one.step in (*vetoed, stored.run.steps)
        is_stop = one.action is Action.HALT and one.at in stops
        if _is_replayed(one) and not (is_gone or is_stop):
            by_step[one.step] = Done(one.step, one.action, one.watcher, one.reason)
    return sorted(by_step.values())


def _is_replayed(one: Intervention) -> bool:
    """No person, reviewer or hook is asked again, and the ledger has no spend by step."""
    if one.watcher == BUDGET:
        return _COUNTED_BUDGET.search(one.reason) is not None
    return one.watcher in (*WATCHERS, TOOLS, HoldKind.BREAKPOINT)


def _without(these: Sequence[Done], others: Sequence[Done]) -> list[Done]:
    known = {(one.step, one.action, one.watcher) for one in others}
    return [one for one in these if (one.step, one.action, one.watcher) not in known]
