"""The watchers and hooks that other packages add, found once as the process starts."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, entry_points
from typing import Any, ClassVar

from loopwarden.trajectory.entries import Attempt, Failure
from loopwarden.trajectory.steps import Step
from loopwarden.trajectory.text import excerpt
from loopwarden.watchers.base import Action, Section, Watcher, WatcherSettings
from loopwarden.watchers.evidence import LONGEST_SENTENCE, Evidence
from loopwarden.watchers.hooks import Hook, HookSettings

WATCHER_GROUP = "loopwarden.watchers"
HOOK_GROUP = "loopwarden.hooks"
LONGEST_ADVICE = 2_000

# What a finding's source may be called, besides a watcher.
_RESERVED = ("tools", "tool", "person", "reviewer", "stall", "pause", "breakpoint")
_NAME = re.compile(r"(?!model_)[a-z][a-z0-9_]{0,39}")


class SkippedWatcher(WatcherSettings, frozen=True, extra="allow"):
    """A policy that names a broken plug-in still loads."""


class SkippedHook(HookSettings, frozen=True, extra="allow"):
    """A policy that names a broken plug-in still loads."""


@dataclass(slots=True)
class Installed:
    watchers: dict[str, type[Watcher[Any]]] = field(default_factory=dict)
    hooks: dict[str, type[Hook[Any]]] = field(default_factory=dict)
    skipped_watchers: list[str] = field(default_factory=list)
    skipped_hooks: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def discover(ours: Collection[str]) -> Installed:
    found, taken = Installed(), {*ours, *_RESERVED}
    try:
        points = entry_points()
    except Exception as error:  # Any package's malformed list ends the search.
        return Installed(faults=[f"No plug-in was loaded: {_described(error)}"])
    for point in (*points.select(group=WATCHER_GROUP), *points.select(group=HOOK_GROUP)):
        name, is_hook = point.name, point.group == HOOK_GROUP
        subject = f"The plug-in `{name}` ({point.value})"
        if name in taken or hasattr(Section, name):
            found.faults.append(f"{subject} was refused: that name is taken.")
            continue
        if not _NAME.fullmatch(name):
            found.faults.append(f"{subject} was refused: a name has the form of `my_watcher`.")
            continue
        taken.add(name)
        try:
            if is_hook:
                found.hooks[name] = _load(point, Hook, HookSettings)
            else:
                found.watchers[name] = _contained(_load(point, Watcher, WatcherSettings))
        except (Exception, SystemExit) as error:
            found.faults.append(f"{subject} did not load, and is skipped: {_described(error)}")
            (found.skipped_hooks if is_hook else found.skipped_watchers).append(name)
    return found


def _load(point: EntryPoint, base: type[Any], settings: type[Section]) -> Any:
    kind = point.load()
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise TypeError(f"it is not a subclass of {base.__name__}")
    own: Any = getattr(kind, "Settings", None)
    if not (isinstance(own, type) and issubclass(own, settings)):
        raise TypeError(f"its Settings are not a subclass of {settings.__name__}")
    # Each layer of a policy is checked by itself, and a run's own settings are laid over its JSON.
    if any(one.is_required() for one in own.model_fields.values()):
        raise TypeError("each of its settings needs a default")
    defaults = own.model_validate(own().model_dump(mode="json"))
    if isinstance(defaults, WatcherSettings):
        Action(defaults.verdict)
    return kind


def _described(error: BaseException) -> str:
    return excerpt(f"{type(error).__name__}: {error}", LONGEST_SENTENCE)


@dataclass(frozen=True, slots=True)
class Reported(Evidence):
    """A plug-in's evidence in plain words, so that none of its code runs later."""

    is_untrusted = True

    words: str
    counsel: str

    def observation(self) -> str:
        return self.words

    def advice(self) -> str:
        return self.counsel


def _reported(evidence: object) -> Evidence | None:
    if evidence is None:
        return None
    if not isinstance(evidence, Evidence):
        raise TypeError("a watcher returns Evidence or None")
    return Reported(
        excerpt(evidence.observation(), LONGEST_SENTENCE).rstrip("."),
        excerpt(evidence.advice(), LONGEST_ADVICE),
        failure=evidence.failure if isinstance(evidence.failure, Failure) else None,
    )


def _without_exit(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except SystemExit as error:
        raise RuntimeError("a plug-in may not exit").with_traceback(error.__traceback__) from None


def _contained(kind: type[Watcher[Any]]) -> type[Watcher[Any]]:
    """Whatever goes wrong in it is an ordinary exception, raised while it is being consulted."""

    class Contained(Watcher[Any]):
        Settings: ClassVar[type[WatcherSettings]] = kind.Settings
        on_by_default = False
        finds_stalls = bool(kind.finds_stalls)

        def __init__(self, settings: WatcherSettings) -> None:
            super().__init__(settings)
            self._inner: Watcher[Any] = _without_exit(lambda: kind(settings))

        def see(self, step: Step) -> Evidence | None:
            return self._ask(lambda: self._inner.see(step))

        def vet(self, proposed: Attempt, copies: int) -> Evidence | None:
            return self._ask(lambda: self._inner.vet(proposed, copies))

        def begin_turn(self) -> Evidence | None:
            return self._ask(self._inner.begin_turn)

        def answered(self) -> None:
            _without_exit(self._inner.answered)

        def approved(self) -> None:
            _without_exit(self._inner.approved)

        def adjusted(self) -> None:
            _without_exit(self._inner.adjusted)

        def _ask(self, question: Callable[[], object]) -> Evidence | None:
            evidence: Evidence | None = _without_exit(lambda: _reported(question()))
            return evidence

    return Contained
