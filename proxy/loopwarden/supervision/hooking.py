"""Puts a proposed call to a policy's hooks."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from loopwarden.dialects.bodies import Json, Unreadable, dump, parse_exactly
from loopwarden.supervision.supervisor import OnCrash
from loopwarden.supervision.verdict import Finding
from loopwarden.trajectory.messages import Call
from loopwarden.trajectory.text import encode, excerpt
from loopwarden.watchers.base import Action
from loopwarden.watchers.evidence import Evidence, named
from loopwarden.watchers.hooks import Block, HookSettings, ProposedCall, Rewrite
from loopwarden.watchers.installed import LONGEST_ADVICE
from loopwarden.watchers.table import INSTALLED


@dataclass(frozen=True, slots=True)
class Blocked(Evidence):
    tool: str
    hook: str
    guidance: str

    def observation(self) -> str:
        return f"This call of {named(self.tool)} was blocked by `{self.hook}`"

    def remedy(self) -> str:
        return self.guidance


@dataclass(frozen=True, slots=True)
class Amendment:
    """`hook` is the last that changed the arguments."""

    tool: str
    hook: str
    arguments: Json

    def as_veto(self) -> Finding:
        """Where the call cannot be rewritten, the model is asked to write it so itself."""
        guidance = f"It is allowed with these arguments instead: {dump(self.arguments).decode()}"
        return Finding(self.hook, Action.VETO, Blocked(self.tool, self.hook, guidance))


def put_to_hooks(
    hooks: Mapping[str, HookSettings],
    call: Call,
    *,
    shown_as: str,
    key: str,
    run: str,
    on_crash: OnCrash,
) -> Finding | Amendment | None:
    """Each hook sees what the one before it has made of the call. The first block is final."""
    text, change = call.arguments, None
    for name, settings in hooks.items():
        try:
            proposed = ProposedCall(call.tool, arguments_in(text), text, key, run)
            match INSTALLED.hooks[name](settings).check(proposed):
                case Block(message):
                    blocked = Blocked(shown_as, name, excerpt(message, LONGEST_ADVICE))
                    return Finding(name, Action.VETO, blocked)
                case Rewrite(dict() as given):
                    arguments = json.loads(json.dumps(given, allow_nan=False))
                    if arguments != arguments_in(text):
                        text, change = (
                            dump(arguments).decode(),
                            Amendment(shown_as, name, arguments),
                        )
                case None:
                    pass
                case _:
                    raise TypeError("a hook returns Block, Rewrite with a dict, or None")
        except (Exception, SystemExit) as error:
            on_crash(name, error)
    return change if change and change.arguments != arguments_in(call.arguments) else None


def arguments_in(text: str) -> Json | None:
    with suppress(Unreadable):
        return parse_exactly(encode(text or "{}"))
    return None
