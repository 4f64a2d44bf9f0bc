"""Replies that take no action and say nothing new, while a framework keeps prompting."""

from dataclasses import dataclass

from pydantic import Field

from loopwarden.trajectory.steps import Step
from loopwarden.watchers.base import Watcher, WatcherSettings
from loopwarden.watchers.evidence import Evidence


class MonologueSettings(WatcherSettings, frozen=True):
    times: int = Field(
        default=3,
        ge=1,
        description="Empty or repeated replies, with no progress between, that make a finding. "
        "Reworded ones take twice as many. One reply that repeats a phrase over and "
        "over is enough.",
    )


@dataclass(frozen=True, slots=True)
class Silent(Evidence):
    times: int

    def observation(self) -> str:
        return f"{self.times} replies were empty"

    def remedy(self) -> str:
        return "Take the next step, or say what is stopping you."


@dataclass(frozen=True, slots=True)
class Restating(Silent):
    def observation(self) -> str:
        return f"The same reply was given {self.times} times to an automatic prompt"

    def remedy(self) -> str:
        return "No person is answering: act, or end the task as blocked."


@dataclass(frozen=True, slots=True)
class Chanting(Silent):
    def observation(self) -> str:
        return f"The last reply repeats one passage at least {self.times} times"

    def remedy(self) -> str:
        return "Do not go on with it: take one concrete step."


@dataclass(frozen=True, slots=True)
class CutOff(Silent):
    def observation(self) -> str:
        return f"{self.times} replies began alike and were cut off by the output limit"

    def remedy(self) -> str:
        return "Do not start again: do the work in smaller pieces."


@dataclass(frozen=True, slots=True)
class Talking(Restating):
    def observation(self) -> str:
        return f"{self.times} short replies to automatic prompts took no action"


class Monologue(Watcher[MonologueSettings]):
    Settings = MonologueSettings

    def __init__(self, settings: MonologueSettings) -> None:
        super().__init__(settings)
        self._times = 0
        self._reworded = 0

    def see(self, step: Step) -> Evidence | None:
        speech = step.speech
        if step.progressed:
            self._times = 1 if speech else 0
            self._reworded = 0
            return None
        if speech is None:
            return None
        if step.reworded:
            self._reworded += 1
            return Talking(self._reworded) if self._reworded >= 2 * self.settings.times else None
        self._times += 1
        if speech.chants:
            return Chanting(speech.chants)
        if self._times < self.settings.times:
            return None
        kind = CutOff if step.cut_off else Restating if speech.fingerprint else Silent
        return kind(self._times)
