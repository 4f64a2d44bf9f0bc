"""A tally is the little that reports need of one run. Stores keep them as an index.

They are packed as arrays, since a report decodes every one in its period. A new field goes last,
with a default.
"""

from msgspec import Struct

from loopwarden.supervision import ratings, steering
from loopwarden.supervision.episodes import Episode, episodes_of
from loopwarden.supervision.records import Ending, Intervention
from loopwarden.supervision.runs import StoredRun
from loopwarden.trajectory.usage import Spend
from loopwarden.watchers.base import Action


class Amount(Struct, frozen=True, array_like=True, gc=False):
    """A part of a run's spend."""

    tokens: int
    usd: float
    is_apportioned: bool = False
    """The spend was not noted at the time, so this is the run's average for so many steps."""


class StallTally(Struct, frozen=True, array_like=True, gc=False):
    watcher: str
    step: int
    shadow: bool
    ending: Ending
    cost: Amount
    """From its first finding to its end."""
    after_would_halt: Amount | None
    """From its would-be halt to its end, if it had one."""
    was_halted: bool
    """Whether a stall watcher really halted it."""


class Findings(Struct, frozen=True, array_like=True, gc=False):
    would: tuple[Action, ...]
    """What shadow mode would have done, the weakest first."""
    stalls: tuple[StallTally, ...]
    after_would_halt: Amount | None
    """All that the run has spent since its first would-be halt."""
    count: int
    right: int
    wrong: int


class Tally(Struct, frozen=True, array_like=True, gc=False):
    id: str
    owner: str
    key: str
    labels: dict[str, str]
    started: float
    is_side_request: bool
    requests: int
    tokens: int
    usd: float
    review_usd: float
    unpriced: int
    estimated: int
    findings: Findings | None


def tally_of(stored: StoredRun) -> Tally:
    run, spend = stored.run, stored.spend
    return Tally(
        id=run.id,
        owner=run.owner,
        key=run.key,
        labels=run.facts.labels,
        started=run.started,
        is_side_request=bool(run.beside),
        requests=spend.requests,
        tokens=spend.tokens,
        usd=spend.usd,
        review_usd=spend.review_usd,
        unpriced=spend.unpriced,
        estimated=spend.estimated,
        findings=findings_in(stored),
    )


def findings_in(stored: StoredRun) -> Findings | None:
    found = steering.by_time(stored.records, Intervention)
    if not found:
        return None
    would = {one.action for one in found if one.shadow}
    halt = _would_be_halt(found)
    marks = [rating.mark for rating in ratings.standing(stored.records).values()]
    return Findings(
        would=tuple(sorted(would, key=lambda action: action.strength)),
        stalls=tuple(_stall(stored, episode) for episode in episodes_of(stored.records)),
        after_would_halt=_spent_since(stored, halt, stored.spend, None) if halt else None,
        count=sum(map(ratings.can_be_rated, found)),
        right=marks.count("right"),
        wrong=marks.count("wrong"),
    )


def _stall(stored: StoredRun, episode: Episode) -> StallTally:
    spent = episode.spent_by_its_end(stored.spend)
    last_step: int | None
    if episode.halt:
        last_step = episode.halt.step - 1
    else:
        last_step = episode.last.step if episode.end else None
    halt = _would_be_halt(episode.findings)
    return StallTally(
        watcher=episode.first.watcher,
        step=episode.first.step,
        shadow=episode.first.shadow,
        ending=episode.ending,
        cost=_spent_since(stored, episode.first, spent, last_step),
        after_would_halt=_spent_since(stored, halt, spent, last_step) if halt else None,
        was_halted=episode.halt in episode.findings,
    )


def _would_be_halt(findings: list[Intervention]) -> Intervention | None:
    return next((one for one in findings if one.shadow and one.action is Action.HALT), None)


def _spent_since(
    stored: StoredRun, finding: Intervention, until: Spend | None, last_step: int | None
) -> Amount:
    """From a finding's own request on. Older ledgers did not note the spend, but have the steps."""
    if finding.spent is not None and until is not None:
        spent = until.at_least(finding.spent) - finding.spent
        return Amount(spent.tokens, spent.usd)
    spend = stored.spend
    requests = (stored.run.steps if last_step is None else last_step) + 1 - finding.step
    share = min(1.0, max(0, requests) / max(1, spend.requests))
    return Amount(round(share * spend.tokens), share * spend.usd, is_apportioned=True)
