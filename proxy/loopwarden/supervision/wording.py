"""The words of a nudge and of a halt."""

import re

from pydantic import Field, field_validator

from loopwarden.trajectory.messages import signed
from loopwarden.watchers.base import Section
from loopwarden.watchers.evidence import Evidence

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def check_placeholders(template: str, *allowed: str) -> str:
    for name in _PLACEHOLDER.findall(template):
        if name not in allowed:
            choices = " or ".join(f"{{{choice}}}" for choice in allowed)
            raise ValueError(f"{{{name}}} is not a placeholder; use {choices}")
    return template


def fill(template: str, **values: object) -> str:
    return _PLACEHOLDER.sub(lambda name: str(values.get(name[1], name[0])), template)


class Wording(Section, frozen=True):
    """`{evidence}` is what was seen, and `{advice}` what would help. The prefix is always added."""

    nudge: str = Field(
        default="{evidence} {advice} Try another approach, or stop and report honestly what "
        "blocks you. If you are rightly waiting for something, carry on.",
        description="The first nudge.",
    )
    firm_nudge: str = Field(
        default="{evidence} {advice} This is the second warning, and the run will be stopped if "
        "nothing changes. Do something different now, or report honestly what blocks you.",
        description="The second nudge.",
    )
    halt: str = Field(
        default="This run was stopped before its task was finished. {evidence} "
        "Send a new instruction to resume.",
        description="The reply that ends a run.",
    )
    veto: str = Field(
        default="This call was refused, and did not run. {evidence} {advice} Do not send it again: "
        "find another way, or report honestly what blocks you.",
        description="The result that a vetoed call is given.",
    )
    wrap_up: str = Field(
        default="{evidence} This run is ending now, and you can call no more tools. Say briefly "
        "what you have found, and what is left to do. Claim nothing that is not done.",
        description="What the model is asked in a wrap-up.",
    )

    @field_validator("*")
    @classmethod
    def _check(cls, template: str) -> str:
        return check_placeholders(template, "evidence", "advice")


def render(template: str, evidence: Evidence, *, quote: bool) -> str:
    """`quote` allows a tool's own words, which must not gain authority by passing through us."""
    advice = evidence.advice()
    template = template if advice else template.replace(" {advice}", "")
    return signed(fill(template, evidence=evidence.sentence(quote=quote), advice=advice))
