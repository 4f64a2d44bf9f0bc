"""Learns which lines of a run's results are the client's frame, and which are content.

A line whose shape recurs in the results of unlike calls is the client's, whatever its numbers say:
a token count, a cost, a clock, a cell's counter.
"""

from collections import defaultdict
from typing import NamedTuple

from loopwarden.trajectory.outline import Line, Outline

LIKELY = 3
"""In so many unlike results in a row, a shape is frame. Under two tools, one fewer will do."""

CERTAIN = 6
"""One tool may well print a line of its own in all that it says, so it takes more to be sure."""

MISSED = 2
"""What a shape loses by a result that lacks it."""


class Frame(NamedTuple):
    lines: list[Line]
    is_certain: bool


class _Tally:
    """How steadily each shape has come back, among the results of one tool or of all."""

    def __init__(self) -> None:
        self.scores: dict[int, int] = {}

    def add(self, shapes: set[int]) -> None:
        before = self.scores
        self.scores = {shape: score - MISSED for shape, score in before.items() if score > MISSED}
        for shape in shapes:
            self.scores[shape] = min(before.get(shape, 0) + 1, CERTAIN + MISSED)


class Frames:
    def __init__(self) -> None:
        self._of_all = _Tally()
        self._of_tool: defaultdict[str, _Tally] = defaultdict(_Tally)
        self._tools_with: dict[int, set[str]] = {}
        self._calls: set[int] = set()
        self._gists: set[int] = set()

    def learn(self, tool: str, call: int, gist: int, outline: Outline) -> None:
        """Counts a result's shapes, if it and its call are new: a loop must teach nothing."""
        if call in self._calls or gist in self._gists:
            return
        self._calls.add(call)
        self._gists.add(gist)
        listed = outline.shapes()
        # Several lines of one shape are the rows of a table or a log.
        shapes = {shape for shape in listed if listed.count(shape) == 1}
        self._of_all.add(shapes)
        self._of_tool[tool].add(shapes)
        known = self._tools_with
        self._tools_with = {shape: known.get(shape) or set() for shape in self._of_all.scores}
        for shape in shapes:
            self._tools_with[shape].add(tool)

    def frame_of(self, tool: str, outline: Outline) -> Frame:
        of_all = self._of_all.scores
        of_tool = self._of_tool[tool].scores if tool in self._of_tool else {}
        lines, is_certain = [], True
        for line in outline.lines():
            score = max(of_all.get(line.shape, 0), of_tool.get(line.shape, 0))
            is_shared = len(self._tools_with.get(line.shape, ())) > 1
            if score + is_shared >= LIKELY:
                lines.append(line)
                has_figures = line.shape != line.exact
                if has_figures and not is_shared and score < CERTAIN:
                    is_certain = False
        return Frame(lines, is_certain)
