"""What a run has shown of its client's and its model's habits, and its attempts without them."""

from collections import deque

from msgspec.structs import replace

from loopwarden.trajectory.commentary import Commentary
from loopwarden.trajectory.entries import Attempt, Result
from loopwarden.trajectory.frames import Frames
from loopwarden.trajectory.outline import Line
from loopwarden.trajectory.results import unpacked
from loopwarden.trajectory.text import fingerprint

PIXELS = 12
"""Points that are no further apart than this, each way, are one."""

_POINTS = 16
_EXIT_LINE = len("Exit code: 1\n")


class Conventions:
    """Learns a run's conventions from its attempts. It is shown each of them once, in order."""

    def __init__(self) -> None:
        self._frames = Frames()
        self._caption_frames = Frames()
        self._commentary = Commentary()
        self._points: deque[tuple[int, int]] = deque(maxlen=_POINTS)
        self._latest: Attempt | None = None

    @property
    def has_acted(self) -> bool:
        return self._latest is not None

    def learn(self, attempt: Attempt) -> Attempt:
        """Takes in an attempt that was made, and returns its `essence`."""
        self._latest = attempt
        self._commentary.learn(attempt)
        if attempt.point and self._nearest(attempt.point) == attempt.point:
            self._points.append(attempt.point)
        attempt = self.essence(attempt)
        result = attempt.result
        if result is None or result.outline is None:
            return attempt
        if not result.hits:  # Searches are meant to find the same lines again.
            self._frames.learn(attempt.tool, attempt.call, result.gist, result.outline)
        frame = self._frames.frame_of(attempt.tool, result.outline)
        if not frame.lines:
            return attempt
        error = attempt.error
        if attempt.error_outline and _has_figures(frame.lines):
            error = attempt.error_outline.fingerprint({line.shape for line in frame.lines})
        result = replace(_unframed(result, frame.lines), doubtful=not frame.is_certain)
        return replace(attempt, result=result, error=error if result.failure else 0)

    def essence(self, attempt: Attempt) -> Attempt:
        """The attempt without its commentary, and at the spot that it aims at."""
        comments = [one for one in attempt.prose if self._commentary.is_commentary(one.field)]
        if not (comments or attempt.point):
            return attempt
        kept = [one.text for one in attempt.prose if one not in comments]
        point = attempt.point and self._nearest(attempt.point)
        call = fingerprint(f"{kept} {point}", attempt.bare)
        size = attempt.size - sum(one.size for one in comments)
        spoken = b"".join(one.words for one in comments)
        words = b"".join(word for word in unpacked(attempt.words) if word not in spoken)
        return replace(attempt, call=call, size=size, words=words)

    def learn_caption(self, caption: Result) -> Result:
        """Takes in a machine's message that follows a result, and returns it without its frame."""
        latest = self._latest
        if caption.outline is None or latest is None or latest.result is None:
            return caption
        self._commentary.learn_late_result(latest, caption.gist)
        if caption.image:  # The picture is the result, however its caption is numbered.
            return replace(caption, fingerprint=caption.gist)
        self._caption_frames.learn(latest.tool, latest.call, latest.result.gist, caption.outline)
        return _unframed(caption, self._caption_frames.frame_of(latest.tool, caption.outline).lines)

    def _nearest(self, point: tuple[int, int]) -> tuple[int, int]:
        for x, y in self._points:
            if abs(x - point[0]) <= PIXELS and abs(y - point[1]) <= PIXELS:
                return x, y
        return point


def _has_figures(lines: list[Line]) -> bool:
    return any(line.shape != line.exact for line in lines)


def _unframed(result: Result, frame: list[Line]) -> Result:
    size = max(0, result.size - sum(line.size for line in frame))
    failure = result.failure
    if failure and failure.exit_status == 1 and size <= _EXIT_LINE:
        failure = None  # Its only words were the client's, so it is a "no", as from `grep`.
    if result.outline is None or not _has_figures(frame):
        return replace(result, size=size, failure=failure)
    content = result.outline.fingerprint({line.shape for line in frame})
    return replace(
        result,
        fingerprint=content + (failure is not None),
        size=size,
        failure=failure,
        frame=tuple(line.exact for line in frame if line.shape != line.exact),
    )
