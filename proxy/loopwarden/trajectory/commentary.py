"""Learns which of a run's arguments are commentary: the model thinking aloud.

Prose that every call takes beside its other arguments, and on which results do not depend, is
commentary.
"""

from dataclasses import dataclass, field

from loopwarden.trajectory.entries import Attempt

FEWEST_CALLS = 3
LEAST_SHARE = 0.75
"""Of the run's distinct calls. A model sometimes leaves its commentary out, or cuts it short."""

DEPENDED = 2
"""So many times, nothing but this prose changed from one call to the next, and the result did."""


@dataclass(slots=True)
class _Field:
    """What is known of the calls in which one field held prose. Each set stops growing at two."""

    calls: int = 0
    tools: set[str] = field(default_factory=set)
    other_arguments: set[int] = field(default_factory=set)
    results: set[int] = field(default_factory=set)
    depended: int = 0


class Commentary:
    def __init__(self) -> None:
        self._fields: dict[int, _Field] = {}
        self._calls: set[int] = set()
        self._previous = (0, 0)

    def learn(self, attempt: Attempt) -> None:
        if attempt.result is None or attempt.free_text or attempt.call in self._calls:
            return
        self._calls.add(attempt.call)
        gist = attempt.result.gist
        previous_bare, previous_gist = self._previous
        self._previous = (attempt.bare, gist)
        for prose in attempt.prose:
            known = self._fields.setdefault(prose.field, _Field())
            known.calls += 1
            known.depended += attempt.bare == previous_bare and gist != previous_gist
            if len(known.tools) < 2:
                known.tools.add(attempt.tool)
            if len(known.other_arguments) < 2 and attempt.has_more_than_prose:
                known.other_arguments.add(attempt.bare)
            if len(known.results) < 2:
                known.results.add(gist)

    def learn_late_result(self, attempt: Attempt, gist: int) -> None:
        """Takes in the part of a result that came in a message of its own."""
        for prose in attempt.prose:
            known = self._fields.get(prose.field)
            if known and len(known.results) < 2:
                known.results.add(gist)

    def is_commentary(self, name: int) -> bool:
        known = self._fields.get(name)
        if known is None or known.calls < max(FEWEST_CALLS, LEAST_SHARE * len(self._calls)):
            return False
        # What is sent or stored always gets one acknowledgement, and is no commentary.
        if len(known.other_arguments) < 2 or len(known.results) < 2:
            return False
        return len(known.tools) > 1 or known.depended < DEPENDED
