"""Reads a run's stalls from its records: each from its first finding to its end."""

from dataclasses import dataclass

from loopwarden.supervision import slots, steering
from loopwarden.supervision.records import Ending, Intervention, Record, StallEnded
from loopwarden.supervision.slots import Records
from loopwarden.trajectory.usage import Spend
from loopwarden.watchers.base import Action
from loopwarden.watchers.table import finds_stalls


@dataclass(slots=True)
class Episode:
    findings: list[Intervention]
    """Those of the stall watchers, in order."""
    end: StallEnded | None = None
    halt: Intervention | None = None
    """What stopped it, which may be a budget or a person."""

    @property
    def ending(self) -> Ending:
        if self.end:
            return self.end.ending
        return Ending.STOPPED if self.halt else Ending.STUCK

    @property
    def first(self) -> Intervention:
        return self.findings[0]

    @property
    def last(self) -> Intervention:
        return self.findings[-1]

    @property
    def last_nudge(self) -> Intervention | None:
        return next((one for one in reversed(self.findings) if one.action is Action.NUDGE), None)

    @property
    def credited(self) -> Intervention:
        """The finding that a recovery is put down to."""
        return self.last_nudge or self.last

    def spent_by_its_end(self, now: Spend) -> Spend | None:
        """What the run had spent by then, if that was noted. `now` is its spend so far."""
        closing = self.end or self.halt
        return closing.spent if closing else now


def episodes_of(records: Records) -> list[Episode]:
    episodes: list[Episode] = []
    findings = sorted(steering.each(records, Intervention), key=lambda one: (one.at, one.time))
    for one in findings:
        current = episodes[-1] if episodes and _goes_on_at(episodes[-1], one) else None
        if finds_stalls(one.watcher) and not one.is_repeat:
            if current is None:
                current = Episode([], end=slots.stall_ended(one.at).read(records))
                episodes.append(current)
            current.findings.append(one)
            current.end = current.end or _unjudged_end(records, one)
        if current and not current.end and one.action is Action.HALT and not one.shadow:
            current.halt = one
    return episodes


def open_episode(records: Records) -> Episode | None:
    episodes = episodes_of(records)
    return episodes[-1] if episodes and episodes[-1].ending is Ending.STUCK else None


def is_stalled(records: Records) -> bool:
    return bool(records) and open_episode(records) is not None


def ended_by(records: Records, record: Record) -> Episode | None:
    """The stall that this one of a run's records has ended, if any."""
    if not isinstance(record, Intervention | StallEnded):
        return None
    return next((one for one in episodes_of(records) if record in (one.end, one.halt)), None)


def _goes_on_at(episode: Episode, finding: Intervention) -> bool:
    if end := episode.end:
        return finding.time <= end.time if end.ending is Ending.UNJUDGED else finding.at <= end.at
    return episode.halt is None


def _unjudged_end(records: Records, finding: Intervention) -> StallEnded | None:
    old = slots.recovery(finding.at).read(records)
    return StallEnded(old.at, old.time, Ending.UNJUDGED) if old else None
