"""Which run a request belongs to.

Equal messages prove nothing, since fleets, samples and customers open alike. What ties a request to
a run is a reply that we gave to that run. In order:

1. A request goes on with the run whose latest request it extends, and whose reply it holds.
2. It asks again for a run whose latest request it repeats. At a run's opening there is no reply to
   show that, so the body must be the same, and the earlier try unanswered and gone.
3. If its client has trimmed or changed the history, it rejoins the one run whose latest steps it
   holds, or begins a new lap of one: see `laps.py`.

Otherwise it is a new run. Runs with wholly identical histories are interchangeable.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

from msgspec.structs import replace

from loopwarden.supervision import slots
from loopwarden.supervision.runs import (
    RECENT_STEPS,
    Digests,
    Match,
    Probe,
    Run,
    State,
    head_of,
    opening_of,
    previous_length,
)
from loopwarden.supervision.slots import Records
from loopwarden.trajectory.edits import Veto
from loopwarden.trajectory.entries import Entry

LOOK_BACK = 8
"""How many entries a request may be ahead of what we know of its run."""

RESEND_WINDOW_S = 1800.0
"""After this many seconds, an opening request is a rerun even if it was never answered."""


@dataclass(slots=True)
class Clues:
    """What a request shows of its run."""

    entries: Sequence[Entry]
    now: float
    digests: Callable[[], Digests]
    is_connected: Callable[[Run], bool]
    retry: bool = False
    """The client's own word that it has sent this request before."""
    chain: str = ""
    """The run that made the stored reply which the request goes on from."""
    references: Callable[[], Collection[int]] = tuple
    """Hashes of the ids that the request holds in place of replies."""


class _Holds(IntEnum):
    """Whether a history holds the reply that we gave to a run."""

    ANOTHER = 0
    UNKNOWN = 1
    IT = 2


def probe(owner: str, clues: Clues) -> Probe:
    """What to look up. It mirrors `Run.index`."""
    entries = clues.entries
    latest, previous = entries[-LOOK_BACK:], previous_length(entries)
    tips = [entry.link for entry in latest]
    marks = {entry.mark if entry.step else entry.link for entry in latest if entry.step or previous}
    marks.update(entry.raw_mark for entry in latest if entry.raw_mark)
    if previous:
        said = entries[previous].said
        tips += [said ^ entries[previous - 1].link, said ^ opening_of(entries)]
    if clues.retry or not entries[-1].step:
        tips.append(clues.digests().body)
    return Probe(owner, tips, list(marks), ids=[clues.chain] if clues.chain else ())


def match(runs: Sequence[Run], records: Mapping[str, Records], clues: Clues) -> Match | None:
    """`records` holds those of each run, by its id."""
    entries = clues.entries
    start = max(0, len(entries) - LOOK_BACK)
    known = {entry.link: count for count, entry in enumerate(entries[start:], start + 1)}
    exact = [Match(run, known[run.tip]) for run in runs if run.tip in known]
    going_on = _best_to_go_on([one for one in exact if one.known < len(entries)], records, clues)
    again = _best_to_ask_again([one for one in exact if one.known == len(entries)], clues)
    if going_on and again:
        return going_on if _outranks_asking_again(going_on, again.run, clues) else again
    if again or (going_on and going_on.sure and going_on.known >= previous_length(entries)):
        return again or going_on
    rejoined = _best_to_rejoin([run for run in runs if run.tip not in known], records, clues)
    if rejoined and going_on:
        return max(rejoined, going_on, key=lambda one: (one.sure, one.known, one.exact))
    return rejoined or going_on


def _outranks_asking_again(going_on: Match, repeated: Run, clues: Clues) -> bool:
    """A rerun that catches up with the run that it repeats goes on as itself: it is no resend."""
    run = going_on.run
    is_waiting = (run.answered or not run.first) and going_on.known >= previous_length(
        clues.entries
    )
    if not is_waiting or (run.is_at_opening and not going_on.sure):
        return False
    is_abandoned = not (repeated.answered or clues.is_connected(repeated))
    return not (is_abandoned and (clues.retry or not going_on.sure))


def match_named(run: Run, entries: Sequence[Entry]) -> Match:
    """A run that its client names goes on, even with a history that it has never seen."""
    for count in range(len(entries), max(0, len(entries) - LOOK_BACK), -1):
        if entries[count - 1].link == run.tip:
            return Match(run, count)
    return _rejoin(run, entries) or Match(run, 0, exact=False)


def edited_alike(run: Run, its_entries: Sequence[Entry], entries: Sequence[Entry]) -> set[int]:
    """The links of the entries after which a history holds the very reply that a run got there."""
    got, given = {}, Entry(0, 0, 0, 0, said=run.given)
    for entry in reversed(its_entries):
        got[entry.link] = given
        given = entry if entry.part == 0 else given
    alike, reply = set(), None
    for entry in reversed(entries):
        theirs = got.get(entry.link)
        if reply and theirs and (0 != reply.said == theirs.said or reply.mark == theirs.mark):
            alike.add(entry.link)
        reply = entry if entry.part == 0 else reply
    return alike


def may_be_in_flight(runs: Iterable[Run], clues: Clues) -> bool:
    """Whether a retry may have come before the news that its first try has hung up."""
    return clues.retry and any(
        run.is_at_opening and clues.is_connected(run) and run.body == clues.digests().body
        for run in runs
    )


def is_taken(run: Run, records: Records) -> bool:
    """Whether a request has claimed the run's next step."""
    return slots.next_request(run.length) in records


def _best_to_go_on(
    matches: Sequence[Match], records: Mapping[str, Records], clues: Clues
) -> Match | None:
    """The run that is most surely waiting for this request."""
    ranked = []
    for one in matches:
        run, holds = one.run, _holds(one, clues)
        if run.is_at_opening and _is_another_agents(run, records[run.id], holds, clues):
            continue
        is_free = not is_taken(run, records[run.id])
        ranked.append(((holds is not _Holds.ANOTHER, one.known, holds, is_free), one))
    if not ranked:
        return None
    best = max(rank for rank, _ in ranked)
    tied = [one for rank, one in ranked if rank == best]
    is_sure, _, _, is_free = best
    chosen = _among_twins(tied, clues)
    return replace(chosen, sure=is_sure, contested=len(tied) > 1 and is_free)


def _is_another_agents(run: Run, records: Records, holds: _Holds, clues: Clues) -> bool:
    """Clients rewrite replies, so another reply rules a run out only where it has secrets."""
    if run.state is State.HELD and clues.is_connected(run):
        return True
    return holds is _Holds.ANOTHER and any(isinstance(one, Veto) for one in records.values())


def _among_twins(twins: Sequence[Match], clues: Clues) -> Match:
    """Picks the last to be answered. A replica that has seen fewer of them picks an earlier one."""
    if len(twins) == 1:
        return twins[0]
    setting = clues.digests().setting

    def rank(one: Match) -> tuple[bool, bool, float, float]:
        run = one.run
        return run.setting == setting, run.state is not State.HELD, run.answered, run.updated

    return max(twins, key=rank)


def _holds(found: Match, clues: Clues) -> _Holds:
    run, rest = found.run, clues.entries[found.known :]
    if clues.chain == run.id:
        return _Holds.IT
    if clues.chain:
        return _Holds.ANOTHER
    reply = next((entry for entry in rest if entry.part == 0), None)
    if reply and reply.ours and run.state is State.HALTED and reply.said != run.given:
        return _Holds.UNKNOWN  # A client may send a halt back as a reference, or in a wrapper.
    if not run.given or not rest:
        has_had_no_reply = reply and run.is_at_opening and not (run.answered or run.unjudged)
        return _Holds.ANOTHER if has_had_no_reply else _Holds.UNKNOWN
    if reply is None:  # A later request may ask for a summary, and leave our reply out.
        return _Holds.ANOTHER if run.is_at_opening else _Holds.UNKNOWN
    if not reply.said and run.given_items and (references := clues.references()):
        return _Holds.IT if any(one in references for one in run.given_items) else _Holds.ANOTHER
    if reply.author or not reply.said:  # The client has kept only an error, or nothing.
        return _Holds.UNKNOWN
    return _Holds.IT if run.was_given(reply.said) else _Holds.ANOTHER


def _best_to_ask_again(matches: Sequence[Match], clues: Clues) -> Match | None:
    possible = [one for one in matches if _may_ask_again(one.run, clues)]
    if len(possible) < 2:
        return possible[0] if possible else None
    setting = clues.digests().setting

    def rank(one: Match) -> tuple[bool, bool, bool, bool, float]:
        run = one.run
        is_own, is_gone = run.id == clues.chain, not clues.is_connected(run)
        return is_own, run.setting == setting, not run.answered, is_gone, run.updated

    return max(possible, key=rank)


def _may_ask_again(run: Run, clues: Clues) -> bool:
    if not run.first:  # It was stored by a release that kept neither its body nor its connection.
        return run.steps > 0 or run.state is State.HELD
    if not run.is_at_opening or run.unjudged:
        return True
    is_abandoned = not (run.answered or clues.is_connected(run))
    is_recent = clues.now - run.updated < RESEND_WINDOW_S
    return is_abandoned and is_recent and run.body == clues.digests().body


def _best_to_rejoin(
    runs: Sequence[Run], records: Mapping[str, Records], clues: Clues
) -> Match | None:
    entries = clues.entries
    found = [one for run in runs if (one := _rejoin(run, entries) or _rejoin_opening(run, entries))]
    found = [one for one in found if one.known < len(entries)] or found
    best = _best_to_go_on(found, records, clues)
    if best is None:
        return None
    # Two runs with different pasts could both have been trimmed to this history.
    rivals = [one for one in found if _holds(one, clues) >= _holds(best, clues)]
    pasts = {(one.run.opening, one.run.steps, one.run.recent) for one in rivals}
    return best if len(pasts) == 1 else None


def _rejoin_opening(run: Run, entries: Sequence[Entry]) -> Match | None:
    """A run with no step yet is known by its task and our reply, whatever else has changed."""
    previous = previous_length(entries)
    if run.steps or entries[-1].step != 1 or not previous:
        return None
    is_own = run.was_given(entries[previous].said) and run.opening == opening_of(entries)
    return Match(run, previous, exact=False) if is_own else None


def _rejoin(run: Run, entries: Sequence[Entry]) -> Match | None:
    """Aligns the request with the run's latest steps, as late as leaves it a step of its own."""
    replies = [index for index, entry in enumerate(entries) if entry.part == 0]
    for last in range(len(replies) - 2, max(-1, len(replies) - 2 - LOOK_BACK), -1):
        overlap = [entries[index] for index in replies[max(0, last + 1 - RECENT_STEPS) : last + 1]]
        if _holds_latest_steps(run, overlap) and _is_same_conversation(run, entries, overlap):
            known = min(replies[last] + 1 + run.tip_part, replies[last + 1])
            return Match(run, known, exact=False)
    return _rejoin_in_place(run, entries, replies[-RECENT_STEPS:])


def _rejoin_in_place(run: Run, entries: Sequence[Entry], replies: list[int]) -> Match | None:
    """A client may ask again, or ask for a summary, under another system prompt."""
    overlap = [entries[index] for index in replies]
    if not (overlap and overlap[-1].attempts):
        return None
    adds_a_prompt = entries[-1].part > run.tip_part
    asks_again = not run.is_at_opening and overlap[-1].step == run.steps
    if not (adds_a_prompt or asks_again):
        return None
    if _holds_latest_steps(run, overlap) and _is_same_conversation(run, entries, overlap):
        return Match(run, min(replies[-1] + 1 + run.tip_part, len(entries)), exact=False)
    return None


def _holds_latest_steps(run: Run, overlap: Sequence[Entry]) -> bool:
    pairs = list(zip(reversed(overlap), reversed(run.recent), strict=False))
    if len(pairs) > 1 and not (pairs[-1][0].attempts or pairs[-1][0].speech):
        pairs.pop()  # Results whose calls were trimmed away.
    return (
        bool(pairs)
        and overlap[-1].step <= run.steps
        and all(mark in (entry.mark, entry.raw_mark) for entry, (mark, _) in pairs)
        and (pairs[0][0].outcome == run.recent[-1][1] or pairs[0][0].stubbed)
    )


def _is_same_conversation(run: Run, entries: Sequence[Entry], overlap: Sequence[Entry]) -> bool:
    if overlap[-1].step == run.steps:
        # Two whole histories with different tasks are two runs, and a greeting is no proof.
        is_telling = run.steps > 1 or bool(overlap[-1].attempts) or not run.is_at_opening
        return is_telling and opening_of(entries) == run.opening
    # Without call ids, an early request of a loop looks just like a late one that was trimmed.
    repeats = sum(mark == run.tip_mark for mark, _ in run.recent) > 1
    return not (repeats and head_of(entries) == run.head)
