"""The form of a halt that will end this client's loop, and stay honest."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from loopwarden.dialects.base import Expectation
from loopwarden.dialects.bodies import Json, as_object
from loopwarden.supervision import slots
from loopwarden.supervision.budgets import needs_a_grant, needs_a_price
from loopwarden.supervision.ceiling import CEILING
from loopwarden.supervision.situation import Situation
from loopwarden.supervision.verdict import Finding
from loopwarden.supervision.wording import render
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.halts import CODE_STOP
from loopwarden.watchers.evidence import Stated

# Tools that only hand text to the user. One that submits work would report a success.
FINISH_TOOLS = ("final_answer", "finish", "respond")
_PLAIN_STRING = {"type", "description", "title", "nullable"}


class Form(Enum):
    TEXT = auto()
    FINISH_TOOL = auto()
    CODE = auto()
    ERROR = auto()


class Halt(NamedTuple):
    form: Form
    text: str
    wraps_up: bool
    """The model is first asked to sum up."""


def plan(situation: Situation, finding: Finding, expects: Expectation) -> Halt:
    policy, since = situation.policy, situation.at - _first_halted_at(situation, finding)
    again = False
    if since > 0:
        # A halt after vetoes may follow the model's own text, and so not read as ours.
        is_recorded = isinstance(finding.evidence, Stated)
        again = is_recorded or _was_prompted_again(situation.entries[-since:])
    form = _form_for(expects, policy.halt.form, again)
    if policy.halt.message:  # A model's summary could quote a tool, so there is no wrap-up.
        return Halt(form, policy.halt.message, wraps_up=False)
    template = policy.wording.halt_until_granted if needs_a_grant(finding) else policy.wording.halt
    if needs_a_price(finding):
        template = policy.wording.halt_until_priced
    elif finding.watcher == CEILING:
        template = policy.wording.halt_for_good
    text = render(template, finding.evidence, quote=form is not Form.CODE)
    has_work = not since and situation.at > situation.supervisor.turn_began
    may_spend = finding.watcher != CEILING and not needs_a_price(finding)
    wraps_up = policy.wraps_up(finding.watcher) and may_spend
    return Halt(form, text, form is Form.TEXT and has_work and wraps_up)


def _first_halted_at(situation: Situation, finding: Finding) -> int:
    """How many entries the first request to meet this halt had.

    Prompts may have come with the step that drew it, and those are no answer to the halt.
    """
    if finding.since < situation.step_began or isinstance(finding.evidence, Stated):
        return finding.since
    told = slots.halt_told(finding.since).read(situation.records)
    return told.at if told else situation.at


def _form_for(expects: Expectation, setting: str, prompted_again: bool) -> Form:
    if setting in ("text", "error"):
        return Form[setting.upper()]
    if prompted_again or expects.json:  # Filling in a schema would invent values.
        return Form.ERROR
    if expects.call:
        return Form.FINISH_TOOL if finish_tool(expects) else Form.ERROR
    return Form.CODE if CODE_STOP in expects.stops else Form.TEXT


def _was_prompted_again(since_halt: Sequence[Entry]) -> bool:
    """Whether a client has had the halt, and has gone on with no word from a person or a model."""
    if any(entry.ours for entry in since_halt[-1:]):
        return True
    return bool(since_halt) and all(entry.author or entry.ours for entry in since_halt)


def finish_tool(expects: Expectation) -> tuple[str, str] | None:
    """A tool that ends the loop with free text, and the argument that takes it."""
    for name in FINISH_TOOLS:
        if name in expects.tools and (argument := _free_text(expects.tools[name])):
            return name, argument
    return None


def _free_text(schema: Json) -> str | None:
    properties = as_object(schema.get("properties"))
    needed = schema.get("required") or list(properties)
    if not isinstance(needed, list) or len(needed) != 1:
        return None
    field = as_object(properties.get(str(needed[0])))
    is_free = field.get("type", "string") in ("string", "any") and field.keys() <= _PLAIN_STRING
    return str(needed[0]) if is_free else None
