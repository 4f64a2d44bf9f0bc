"""Carries a run across compaction. A lap is the part of a run between two compactions.

A lap's first request quotes a summary that we relayed to the run. All that it carries over, such as
the task, the summary and a few steps, becomes one entry. What follows is numbered on from there.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from loopwarden.supervision.runs import Match, Run, advanced
from loopwarden.supervision.summaries import Phrases, quotation
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.history import History
from loopwarden.trajectory.prompts import Author


class Lap(Match, frozen=True):
    """A match by a quoted summary. `known` counts the entries that the request carries over."""


def may_begin_lap(found: Match | None, entries: Sequence[Entry]) -> bool:
    """Whether a quoted summary could say more about a request's run than its links and marks do."""
    if found is None:
        return True
    if found.exact:  # Another agent may have just opened with the task that this one has kept.
        return not found.run.steps and found.known < len(entries)
    return bool(found.run.summary)


def match_lap(runs: Iterable[Run], history: History, phrases: Phrases) -> Lap | None:
    """The run whose summary the request quotes best, unless another's is quoted as well."""
    quoted = [(found, run) for run in runs if (found := quotation(run.summary, phrases))]
    quoted.sort(key=lambda pair: pair[0], reverse=True)
    if not quoted or (len(quoted) > 1 and quoted[0][0] == quoted[1][0]):
        return None
    found, run = quoted[0]
    entries, places = history.entries, history.places
    through_summary = sum(place is None or place.last <= found.at for place in places)
    if through_summary and entries[through_summary - 1].outcome == run.opening != 0:
        return None  # It is the task itself, so this is a rerun.
    kept = (at + 1 for at, one in enumerate(entries) if not one.part and one.mark == run.tip_mark)
    lap = Lap(run, max(through_summary, max(kept, default=0)), exact=False)
    return lap if lap.trimmed(entries) >= 0 else None


def begin_lap(
    lap: Lap, entries: Sequence[Entry], earlier: Sequence[Entry], now: float
) -> tuple[Run, Sequence[Entry]]:
    """The run at a lap's first request, and the entries that it gains after `earlier`, its own."""
    run = replace(lap.run, quoted=lap.run.summary)
    # After the model's answer it takes a person to go on, whose words may be joined to the summary.
    if not _has_answered(earlier):
        run = _without_asking(run)
        entries = [*entries[: lap.known], *_unsaid_again(entries[lap.known :], earlier)]
    carried = Entry(
        step=run.steps,
        part=run.tip_part + 1,
        link=entries[lap.known - 1].link if lap.known else run.tip,
        mark=run.tip_mark,
        author=Author.COMPACTION,
    )
    run, gained = advanced(Match(run, lap.known, exact=False), entries, now)
    return replace(run, length=run.length + 1, summary=b""), [carried, *gained]


def as_folded(entries: Sequence[Entry], run: Run, lost: int) -> Sequence[Entry]:
    """A run's entries from position `lost` on, in which asking for a summary starts no turn."""
    if not run.summary_prompts:
        return entries
    folded = list(entries)
    for position in run.summary_prompts:
        if 0 <= position - lost < len(folded):
            folded[position - lost] = replace(folded[position - lost], author=Author.COMPACTION)
    return folded


def _has_answered(entries: Sequence[Entry]) -> bool:
    """Whether the latest step did nothing but speak. A halt is no answer."""
    for entry in reversed(entries):
        if entry.attempts or not entry.part:
            return not (entry.attempts or entry.ours)
    return False


def _without_asking(run: Run) -> Run:
    """Takes back the turn that the prompt for the summary has started."""
    if not run.summary_was_prompted:
        return run
    started, before = run.previous_turn or (run.turn_started, run.before_turn)
    prompts = (*run.summary_prompts, run.length - 1)
    return replace(run, summary_prompts=prompts, turn_started=started, before_turn=before)


def _unsaid_again(entries: Sequence[Entry], earlier: Sequence[Entry]) -> Iterable[Entry]:
    """Up to the next reply, a prompt that the run has had before is carried over too."""
    said = {entry.outcome for entry in earlier if entry.author}
    is_opening = True
    for entry in entries:
        is_opening = is_opening and entry.part > 0
        is_carried = is_opening and entry.author is Author.PERSON and entry.outcome in said
        yield replace(entry, author=Author.COMPACTION) if is_carried else entry
