"""The words of a nudge and of a halt."""

from pydantic import Field, field_validator

from loopwarden.supervision.verdict import Finding
from loopwarden.trajectory.messages import signed
from loopwarden.watchers.base import Action, Section
from loopwarden.watchers.evidence import Evidence
from loopwarden.watchers.patterns import check_placeholders, fill

NOT_RUN = signed("This call was not run, because another in the same reply was refused.")
_TO_RESUME = "Send a new instruction to resume."
_TO_PRICE = "Use another model, or have an operator give this one a price."
_TO_GRANT = "An operator must grant more before it can go on."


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
    withhold: str = Field(
        default="{evidence} That call is not available for your next step. Take a different step, "
        "or stop and report honestly what blocks you.",
        description="What the model is told while a call is withheld.",
    )
    halt: str = Field(
        default="This run was stopped before its task was finished. {evidence} " + _TO_RESUME,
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

    @property
    def halt_until_granted(self) -> str:
        """The halt for a budget that a new instruction does not start again."""
        return f"{self.halt.replace(_TO_RESUME, '').rstrip()} {_TO_GRANT}"

    @property
    def halt_for_good(self) -> str:
        """The halt that nobody can lift."""
        return self.halt.replace(_TO_RESUME, "").rstrip()

    @property
    def halt_until_priced(self) -> str:
        """The halt for a model whose cost a budget could not count."""
        return f"{self.halt.replace(_TO_RESUME, '').rstrip()} {_TO_PRICE}"


def render(template: str, evidence: Evidence, *, quote: bool) -> str:
    """`quote` allows a tool's own words, which must not gain authority by passing through us."""
    advice = evidence.advice()
    template = template if advice else template.replace(" {advice}", "")
    return signed(fill(template, evidence=evidence.sentence(quote=quote), advice=advice))


def nudge_for(finding: Finding, wording: Wording, *, quote: bool) -> str:
    if finding.action is Action.WITHHOLD:
        return render(wording.withhold, finding.evidence, quote=quote)
    template = wording.firm_nudge if finding.firm else wording.nudge
    return signed(finding.evidence.message() or render(template, finding.evidence, quote=quote))
