"""Finds the history that one session has copied from another, as a resumed session does."""

from dataclasses import replace

from cachetools import FIFOCache

from loopwarden.replay.recordings import Recording

REMEMBERED_STEPS = 200_000


class Copies:
    def __init__(self) -> None:
        self._was_last: FIFOCache[int, bool] = FIFOCache(REMEMBERED_STEPS)

    def without_known(self, recording: Recording) -> Recording | None:
        """Marks as copied the steps whose history and time an earlier recording has had.

        Returns None if it is only the start of one. The same log twice is judged twice.
        """
        times = {step: asked.time for step, asked in recording.asked.items() if asked.time}
        keys = {
            entry.step: hash((entry.link, times[entry.step]))
            for entry in recording.entries
            if entry.step in times and not entry.part
        }
        known = max((step for step, key in keys.items() if key in self._was_last), default=0)
        if known and known == recording.steps:
            return recording if self._was_last[keys[known]] else None
        self._was_last.update((key, step == recording.steps) for step, key in keys.items())
        return replace(recording, copied=max(recording.copied, known))
