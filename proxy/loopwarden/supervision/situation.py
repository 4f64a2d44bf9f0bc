"""All that a decision may depend on, as values, and the draft in which it collects its records."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec import Struct

from loopwarden.supervision import slots, steering
from loopwarden.supervision.ceiling import CEILING, Ceiling
from loopwarden.supervision.policy import Mode, Policy
from loopwarden.supervision.records import PERSON, Intervention, Record, Stop, Told
from loopwarden.supervision.runs import Group, Position, Run
from loopwarden.supervision.slots import R, Records, Slot
from loopwarden.supervision.supervisor import Supervisor
from loopwarden.supervision.verdict import Finding
from loopwarden.supervision.wording import nudge_for
from loopwarden.trajectory.edits import Anchor, Form, Nudge, Placement, anchor_of
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.messages import signed
from loopwarden.trajectory.text import storable
from loopwarden.trajectory.usage import NOTHING, Spend
from loopwarden.watchers.base import Action
from loopwarden.watchers.reviewer import SECOND_OPINION
from loopwarden.watchers.table import finds_stalls


class Readings(NamedTuple):
    """What the ledger and the price list know, and a history does not show."""

    spend: Spend = NOTHING
    day: Spend = NOTHING
    date: str = ""
    is_priced: bool = True
    context: int = 0
    """An estimate of the request's tokens."""
    window: int | None = None
    ceiling: Ceiling | None = None


class Situation(Struct, frozen=True, kw_only=True):
    supervisor: Supervisor
    """The watchers, which have seen every entry up to this request."""
    run: Run
    records: Records
    entries: Sequence[Entry]
    """The run's latest entries, up to this request."""
    latest: Sequence[Entry]
    """The request's own entries, from its last reply on."""
    position: Position
    now: float
    request_id: str = ""
    """Tells this try of a request from any other."""
    readings: Readings = Readings()
    is_step: bool = True
    """False if the history is only being counted or compacted. It is then edited, and no more."""
    dialect: str = ""
    placement: Placement = Placement.RESULT
    key: str = ""
    """The client's API key, only so that it can be kept out of every record."""
    may_quote: bool = True
    """Whether the ledger may keep a tool's words."""
    may_review: bool = False
    store_is_up: bool = True

    def __repr__(self) -> str:
        return f"<Situation of run {self.run.id} at {self.at}>"

    @property
    def policy(self) -> Policy:
        """The key's policy, with what a person has changed for this run."""
        return self.supervisor.policy

    @property
    def at(self) -> int:
        return self.position.at

    @property
    def step_began(self) -> int:
        """How many entries the run had before the prompts that follow its last reply."""
        return self.at - self.latest[-1].part

    @property
    def anchor(self) -> Anchor:
        return anchor_of(self.latest[-1], self.position.trimmed)

    @property
    def enforced(self) -> bool:
        return self.policy.mode is Mode.ENFORCE

    def marked(self, finding: Finding) -> Finding:
        """The finding, in shadow if it is only to be recorded. People and the ceiling bind."""
        is_control = self.run.group is Group.CONTROL and finds_stalls(finding.watcher)
        shadow = is_control or (not self.enforced and finding.watcher not in (PERSON, CEILING))
        return replace(finding, shadow=shadow)


class Draft:
    """The records that a decision wants written. `records` shows them as if they had been."""

    def __init__(self, situation: Situation) -> None:
        self.situation = situation
        self.records = dict(situation.records)
        self.writes: dict[str, Record] = {}
        self.claims: dict[str, Record] = {}

    def add(self, slot: Slot[R], record: R) -> R:
        """Adds a record that may be written later. Returns the one that holds the slot."""
        first = slot.read(self.records)
        if first is None:
            first = self.records[slot] = self.writes[slot] = record
        return first

    def claim(self, slot: Slot[R], record: R) -> R | None:
        """Adds a record that has to be stored before anything is done on its strength.

        Returns the one that holds the slot, or None if the store is down.
        """
        first = slot.read(self.records)
        if first is None and self.situation.store_is_up:
            first = self.records[slot] = self.claims[slot] = record
        return first

    def intervene(self, finding: Finding, occasion: object = "") -> None:
        """Records a finding, once. `occasion` tells apart several of one watcher on one request."""
        situation = self.situation
        if not situation.is_step:
            return
        at, source = situation.at, f"{finding.watcher}:{occasion}"
        if finding.action is Action.HALT:
            at, source = finding.since, ""
            if not finding.shadow:
                self.add(slots.halt_told(finding.since), Told(situation.at))
        record = Intervention(
            at=at,
            step=situation.position.step,
            time=situation.now,
            watcher=finding.watcher,
            action=finding.action,
            reason=finding.evidence.sentence(quote=situation.may_quote),
            shadow=finding.shadow,
            is_repeat=finding.is_repeat,
        )
        self.add(slots.intervention(Mode.of(finding.shadow), finding.action, at, source), record)

    def nudge_about(self, finding: Finding) -> bool:
        """Nudges in the policy's words. A tool is quoted only inside a tool's result."""
        entry, placement = self.situation.latest[-1], self.situation.placement
        if finding.evidence.is_untrusted and placement is Placement.DEVELOPER:
            placement = Placement.USER
        in_result = placement is Placement.RESULT and entry.author is None and bool(entry.attempts)
        wording = self.situation.policy.wording
        text = nudge_for(finding, wording, quote=False)
        quoting = nudge_for(finding, wording, quote=True) if in_result else ""
        return self.nudge(text, finding.watcher, placement, quoting=quoting)

    def pass_on(self, words: str, source: str) -> bool:
        """Nudges in a person's words, after any that people have already said at this entry."""
        anchor = self.situation.anchor
        said = [one for one in steering.each(self.records, Nudge) if one.anchor == anchor]
        return self.nudge(words, source, number=len(said) + 1)

    def nudge(
        self,
        text: str,
        source: str,
        placement: Placement | None = None,
        number: int = 0,
        quoting: str = "",
    ) -> bool:
        """Nudges once for each source at an entry. One that could not be put back is not sent.

        `quoting` takes the place of `text` for as long as the nudge is inside a tool's result.
        """
        anchor, text = self.situation.anchor, signed(storable(text, self.situation.key))
        placement = placement or self.situation.placement
        if placement is Placement.DEVELOPER and SECOND_OPINION in text:  # As from a hold's card.
            placement = Placement.USER
        nudge = Nudge(anchor, text, placement, number)
        if placement is Placement.RESULT:
            quoting = signed(storable(quoting, self.situation.key)) if quoting else text
            nudge = Nudge(anchor, quoting, placement, number, unquoted=text)
        forms = steering.forms(self.records)
        while forms.get(slots.nudge(anchor, source)) is Form.UNSENT:
            source += "+"
        return self.claim(slots.nudge(anchor, source), nudge) is not None

    def stop(self, watcher: str, observation: str) -> None:
        """Records a halt that the run's history will not show, once for each resumption."""
        at, resumed = self.situation.at, steering.last_resumption(self.records)
        stop = Stop(
            at, self.situation.now, watcher, observation, steering.last_number(self.records)
        )
        occasion = (resumed.id if resumed.number else resumed.time) if resumed else 0.0
        self.add(slots.stop(at, occasion), stop)
