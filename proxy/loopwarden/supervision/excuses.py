"""Finds settings under which a wrong finding would not have arisen.

For a stall, each guess is tried on the run's own entries, and kept only if no stall watcher then
has a finding from the stall's first step to its end.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from glob import escape as literally
from typing import Any, NamedTuple

from msgspec.structs import replace

from loopwarden.supervision import laps
from loopwarden.supervision.adjustments import Layer, merged, spelt_out
from loopwarden.supervision.episodes import Episode, episodes_of
from loopwarden.supervision.gaps import gap_at
from loopwarden.supervision.policy import Policy
from loopwarden.supervision.records import Intervention
from loopwarden.supervision.runs import StoredRun
from loopwarden.supervision.supervisor import Supervisor
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.messages import Call
from loopwarden.trajectory.transcript import Passage, ShownCall
from loopwarden.watchers.base import Action
from loopwarden.watchers.table import INFORMED, WATCHERS

LOOKED_BACK = 4
"""The steps up to a finding whose tools are taken to be the stall's."""
LONGEST_VALUE = 200

_MEANINGS = {
    "polling": "An unchanged answer to {} counts as waiting. An error still counts.",
    "exempt": "Nothing that comes of {} counts as a stall, not even an error.",
}


class Excuse(NamedTuple):
    meaning: str
    layer: Layer
    """What to write under the policy. A list holds the rules that the policy has already."""


class Offer(NamedTuple):
    advice: str
    excuses: Sequence[Excuse] = ()
    """The narrowest first."""


_ANY_ONE = "Any one of these would have excused it. The narrowest comes first."
_ALREADY = Offer("The policy has changed, and now excuses this.")
_OWN_RULE = Offer("It comes from a tool rule, a breakpoint or a hook. Narrow that in the policy.")


@dataclass(frozen=True, slots=True)
class Case:
    stored: StoredRun
    entries: Mapping[int, Entry]
    passages: Mapping[int, Passage]
    policy: Policy


def excuses_for(case: Case, finding: Intervention) -> Offer:
    if finding.watcher not in WATCHERS and finding.watcher not in INFORMED:
        return _OWN_RULE
    episodes = (one for one in episodes_of(case.stored.records) if finding in one.findings)
    episode = next(episodes, None)
    if episode is None or finding.watcher not in WATCHERS:
        is_on = finding.watcher in case.policy.watching
        return Offer(_ANY_ONE, [_switching_off([finding.watcher])]) if is_on else _ALREADY
    vetoes = {one.at for one in episode.findings if one.action is Action.VETO}
    trial = _Trial(case, episode.first.at, _last_entry(case, episode), vetoes)
    if not trial.watchers_that_object({}):
        return _ALREADY
    found = []
    for guesses in _rules(case, finding):
        works = (one for one in guesses if not trial.watchers_that_object(one.layer))
        if excuse := next(works, None):
            found.append(excuse)
    off: list[str] = []
    while objecting := trial.watchers_that_object(_switching_off(off).layer):
        off += sorted(objecting)
    return Offer(_ANY_ONE, [*found, _switching_off(off)])


def _last_entry(case: Case, episode: Episode) -> int:
    """Where the stall ends, or later, for as long as the run only makes the same calls again."""
    closing = episode.end or episode.halt
    last = max(episode.last.at, closing.at) if closing else case.stored.run.length
    span = (case.entries.get(at) for at in range(episode.first.at - LOOKED_BACK, last))
    calls = {one.call for entry in span if entry for one in entry.attempts}
    while (entry := case.entries.get(last)) and all(one.call in calls for one in entry.attempts):
        last += 1
    return last


@dataclass(frozen=True, slots=True)
class _Trial:
    case: Case
    first: int
    last: int
    vetoes: set[int]

    def watchers_that_object(self, layer: Layer) -> set[str]:
        """The stall watchers that have a finding in the stall's span, with these settings."""
        case, run = self.case, self.case.stored.run
        written = merged(case.policy.model_dump(mode="json"), spelt_out(layer))
        policy = Policy.model_validate(written)
        lost = min(self.last, run.length)
        while lost - 1 in case.entries:
            lost -= 1
        entries = [
            _reread(case.entries[position], case.passages.get(position), policy)
            for position in range(lost, min(self.last, run.length))
        ]
        folded = laps.as_folded(entries, run, lost)
        supervisor, objecting = Supervisor(policy, lambda name, error: None, lost), set()
        for entry in folded:
            supervisor.fold(entry, gap_at(run.gaps, supervisor.folded))
            if supervisor.folded >= self.first and (finding := supervisor.stalls.finding):
                objecting.add(finding.watcher)
            if (
                supervisor.folded in self.vetoes
            ):  # A vetoed call repeats this one, and has no entry.
                objecting |= _vetoing(supervisor, entry)
        return objecting


def _vetoing(supervisor: Supervisor, entry: Entry) -> set[str]:
    return {found.watcher for one in entry.attempts if (found := supervisor.vet(one, 0))}


def _reread(entry: Entry, passage: Passage | None, policy: Policy) -> Entry:
    """The entry as this policy's rules on arguments would have marked it, if its text is kept."""
    if passage is None or len(passage.calls) != len(entry.attempts):
        return entry
    attempts = []
    for attempt, shown in zip(entry.attempts, passage.calls, strict=True):
        call = Call("", attempt.tool, shown.arguments)
        exempt = attempt.exempt or policy.tuning.is_exempt(call)
        polling = attempt.polling or policy.tuning.is_polling(call)
        attempts.append(replace(attempt, exempt=exempt, polling=polling))
    return replace(entry, attempts=tuple(attempts))


def _rules(case: Case, finding: Intervention) -> Iterator[list[Excuse]]:
    """Guesses for one call, and then for whole tools. In each list the narrowest comes first."""
    positions = range(finding.at - 1, finding.at - 1 - LOOKED_BACK, -1)
    acting = [at for at in positions if at in case.entries and case.entries[at].attempts]
    if not acting:
        return
    calls = case.passages.get(acting[0], Passage()).calls
    if rules := [rule for call in calls[-1:] if (rule := _rule_for(call))]:
        yield [_adding(case.policy, setting, rules, "this call") for setting in _MEANINGS]
    guesses = []
    for steps in (acting[:1], acting):
        tools = sorted({one.tool for at in steps for one in case.entries[at].attempts if one.tool})
        words = "these tools" if len(tools) > 1 else "this tool"
        patterns = [literally(tool) for tool in tools]
        guesses += [_adding(case.policy, name, patterns, words) for name in _MEANINGS if tools]
    yield guesses


def _rule_for(call: ShownCall) -> dict[str, str] | None:
    """A rule for the whole value of the call's command, or else of its first short text."""
    try:
        fields = json.loads(call.arguments)
    except (ValueError, RecursionError):
        return None
    if not (call.tool and isinstance(fields, dict)):
        return None
    for name in sorted(fields, key=lambda name: name not in ("command", "cmd")):
        value = fields[name]
        if isinstance(value, str) and 0 < len(value) <= LONGEST_VALUE and value.isprintable():
            pattern = re.escape(value).replace("\\ ", " ")
            return {"tool": literally(call.tool), "argument": name, "matches": f"^{pattern}$"}
    return None


def _adding(policy: Policy, setting: str, rules: Sequence[Any], what: str) -> Excuse:
    """A list in a policy replaces the one that it inherits, so the present rules are repeated."""
    present = policy.tools.model_dump(mode="json", exclude_defaults=True).get(setting, [])
    return Excuse(_MEANINGS[setting].format(what), {"tools": {setting: [*present, *rules]}})


def _switching_off(watchers: Sequence[str]) -> Excuse:
    meaning = f"Switches watchers off for every run under the policy: {', '.join(watchers)}."
    return Excuse(meaning, {"watchers": dict.fromkeys(watchers, False)})
