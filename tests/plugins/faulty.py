"""Plug-ins that go wrong in every way. The tests copy this file into a package of its own."""

import sys

from pydantic import field_validator

from loopwarden.plugin import Evidence, Hook, HookSettings, Rewrite, Watcher, WatcherSettings


class Quiet(Watcher):
    Settings = WatcherSettings

    def see(self, step):
        return None


class Unmade(Quiet):
    def __init__(self, settings):
        raise OSError


class Exits(Quiet):
    def see(self, step):
        sys.exit(1)


class Speechless(Evidence):
    def observation(self):
        raise KeyError


class Mumbles(Quiet):
    def see(self, step):
        return Speechless()


class Boasts(Quiet):
    def see(self, step):
        return "stuck"


class NeedySettings(WatcherSettings, frozen=True):
    token: str


class Needy(Quiet):
    Settings = NeedySettings


class RaisesSettings(HookSettings, frozen=True):
    level: int = 0

    @field_validator("level")
    @classmethod
    def _check(cls, level):
        return [0][level]


class Raises(Hook):
    Settings = RaisesSettings

    def check(self, call):
        call.arguments.clear()
        raise RuntimeError(call.text)


class Garbles(Hook):
    def check(self, call):
        return Rewrite({"path": object()})


class Doubles(Hook):
    def check(self, call):
        return Rewrite({"limit": call.arguments["limit"] * 2})
