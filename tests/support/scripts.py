"""What a scripted model does, in no dialect: a script maps the history so far to a move."""

from collections.abc import Callable
from dataclasses import dataclass, field

PREFIX = "[loopwarden]"
ERROR = "Error: permission denied for /srv/app"


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Move:
    text: str = ""
    calls: tuple[Call, ...] = ()


@dataclass(frozen=True)
class Seen:
    """A history as the model sees it."""

    steps: int
    texts: tuple[str, ...]
    """Every prompt and every result, in order."""

    @property
    def nudges(self):
        return sum(text.count(PREFIX) for text in self.texts)


Script = Callable[[Seen], Move]


def call(tool, **arguments):
    return Move(calls=(Call(tool, arguments),))


def run_tool(asked):
    """The agent's tools: `deploy` always fails, and the others have something new to say."""
    if asked.tool == "deploy":
        return ERROR
    return (
        f"The {asked.tool} tool found notes on {' and '.join(map(str, asked.arguments.values()))}."
    )


def answers(seen):
    return Move("Done.")


def stuck(seen):
    return call("deploy", target="production")


def healthy(steps):
    def script(seen):
        return call("read", path=f"chapter-{seen.steps}") if seen.steps < steps else Move("Done.")

    return script


def heeds_a_nudge(then=answers):
    return lambda seen: then(seen) if seen.nudges else stuck(seen)
