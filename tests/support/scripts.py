"""What a scripted model does, in no dialect: a script maps the history so far to a move."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

PREFIX = "[loopwarden]"
ERROR = "Error: permission denied for /srv/app"

LADDER = ["nudge", "nudge", "withhold", "withhold", "halt"]
"""What the default policy does to a hopeless loop."""
LADDER_NOTES = 8
"""What its model reads from us: two nudges, and a note and two refusals at each withheld step."""


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict | str = field(default_factory=dict)
    """Free text makes it a custom tool's call, in Responses."""


@dataclass(frozen=True)
class Move:
    text: str = ""
    calls: tuple[Call, ...] = ()
    thinking: str = ""
    """It is signed, and so binds the history before it."""


@dataclass(frozen=True)
class Seen:
    """A history as the model sees it."""

    steps: int
    texts: tuple[str, ...]
    """Every prompt and every result, in order."""
    may_call: bool = True
    tools: tuple[str, ...] = ()
    """Those that the request lets it call."""
    model: str = ""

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
    topics = [asked.arguments] if isinstance(asked.arguments, str) else asked.arguments.values()
    return f"The {asked.tool} tool found notes on {' and '.join(map(str, topics))}."


def answers(seen):
    return Move("Done.")


def stuck(seen):
    return call("deploy", target="production")


def healthy(steps):
    def script(seen):
        return call("read", path=f"chapter-{seen.steps}") if seen.steps < steps else Move("Done.")

    return script


def thoughtful(script, text=""):
    """`script`, with signed reasoning in every move, and `text` before its calls."""

    def think_first(seen):
        move = script(seen)
        return replace(move, thinking=f"Step {seen.steps}, then.", text=move.text or text)

    return think_first


def heeds_a_nudge(then=answers):
    return lambda seen: then(seen) if seen.nudges else stuck(seen)
