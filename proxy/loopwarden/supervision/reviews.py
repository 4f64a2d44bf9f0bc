"""When the reviewer is asked, and what its answer means. It is heeded at the next new step."""

from dataclasses import replace

from loopwarden.supervision import slots, steering
from loopwarden.supervision.records import Review, ReviewAsked, Standing, Stop, Told
from loopwarden.supervision.situation import Draft, Situation
from loopwarden.supervision.slots import Records, Slot
from loopwarden.supervision.verdict import Finding, finding_of, strongest
from loopwarden.watchers.base import Action
from loopwarden.watchers.evidence import Stated
from loopwarden.watchers.reviewer import REVIEWER, Concern, Criticism, ReviewerSettings
from loopwarden.watchers.table import finds_stalls


def settings_in(situation: Situation) -> ReviewerSettings | None:
    """None if the reviewer is not to be asked about this request."""
    if not (situation.may_review and situation.is_step):
        return None
    return situation.policy.settings_of(REVIEWER, ReviewerSettings)


def halt_to_confirm(draft: Draft, findings: list[Finding]) -> Finding | None:
    """The halt that has to be put to the reviewer before there can be a verdict."""
    halt = _confirmable(draft.situation, findings)
    return halt if halt and slots.confirmation(halt.since) not in draft.records else None


def heed(draft: Draft, findings: list[Finding]) -> list[Finding]:
    """Returns `findings` without a halt that was overruled, and with the reviewer's own."""
    settings = settings_in(draft.situation)
    if settings is None:
        return findings
    if halt := _confirmable(draft.situation, findings):
        review = slots.confirmation(halt.since).read(draft.records)
        if review and review.overrules:
            findings = [finding for finding in findings if finding is not halt]
    findings = [_with_opinion(draft.records, finding) for finding in findings]
    if _reach(findings, Action.HALT):
        return findings
    return findings + _objections(draft, settings)


def due(draft: Draft, findings: list[Finding]) -> list[Finding] | None:
    """The findings to show the reviewer, if a review is due. A late one starts when it can."""
    settings, position = settings_in(draft.situation), draft.situation.position
    if settings is None or not position.gained or _reach(findings, Action.ASK):
        return None
    asked = [one.step for one in steering.each(draft.records, ReviewAsked)]
    is_time = position.step // settings.every > max(asked, default=0) // settings.every
    return findings if is_time and len(asked) < settings.max_reviews else None


def may_ask(records: Records, settings: ReviewerSettings, slot: Slot[Review]) -> bool:
    asked = sum(1 for _ in steering.each(records, ReviewAsked))
    return asked < settings.max_reviews or slots.review_asked(slot) in records


def _confirmable(situation: Situation, findings: list[Finding]) -> Finding | None:
    """A stall watcher's halt that is new in this step, unless the run ends here anyway."""
    settings = settings_in(situation)
    halts = [one for one in findings if one.action is Action.HALT and not one.shadow]
    if not (settings and settings.confirm_halts and len(halts) == 1):
        return None
    halt = halts[0]
    is_a_rule = finds_stalls(halt.watcher) and not isinstance(halt.evidence, Stated | Criticism)
    return halt if is_a_rule and halt.since >= situation.step_began else None


def _objections(draft: Draft, settings: ReviewerSettings) -> list[Finding]:
    """Ties each review to the first new step after it, so that a resend gets the same."""
    situation = draft.situation
    here, found = Told(situation.at), []
    for slot, review in _reviews(draft.records):
        if not review.objects:
            continue
        told = slots.review_told(slot).read(draft.records)
        if review.halt_by:
            told = Told(review.at)
        elif told is None and _is_next_step(situation, review):
            told = draft.claim(slots.review_told(slot), here)
        if told == here:
            found.append(_finding(review, settings, situation.at))
    finding = strongest(*found)
    if finding is None or steering.is_resumed_at(draft.records, situation.at):
        return []
    if finding.action is Action.HALT and not situation.marked(finding).shadow:
        after = steering.last_number(draft.records)
        stop = Stop(situation.at, situation.now, REVIEWER, finding.evidence.observation(), after)
        draft.add(slots.stop(situation.at, REVIEWER), stop)
    return [finding]


def _reviews(records: Records) -> list[tuple[Slot[Review], Review]]:
    return [(Slot(slot), one) for slot, one in records.items() if isinstance(one, Review)]


def _finding(review: Review, settings: ReviewerSettings, at: int) -> Finding:
    is_problem = review.status is Standing.PROBLEM
    evidence = (Criticism if is_problem else Concern)(review.assessment, review.guidance)
    finding = finding_of(REVIEWER, settings, evidence)
    return replace(finding, priority=finding.priority + is_problem, since=at)


def _with_opinion(records: Records, finding: Finding) -> Finding:
    """Adds the reviewer's words to its halt, since a recorded stop holds none of them."""
    if finding.watcher == REVIEWER and slots.stop(finding.since, REVIEWER) in records:
        for slot, review in _reviews(records):
            is_cause = slots.review_told(slot).read(records) == Told(finding.since)
            if is_cause and review.status is Standing.PROBLEM:
                return replace(finding, evidence=Criticism(review.assessment, review.guidance))
    return finding


def _is_next_step(situation: Situation, review: Review) -> bool:
    """A person who has spoken since, or let the run go on, knows better than the reviewer did."""
    supervisor = situation.supervisor
    approved = [one.at for one in supervisor.approvals if not one.adjusted]
    is_stale = max([supervisor.turn_began, *approved]) > review.at
    return bool(situation.position.gained) and situation.at > review.at and not is_stale


def _reach(findings: list[Finding], action: Action) -> bool:
    """Whether a finding that binds is at least this strong."""
    return any(one.action.strength >= action.strength and not one.shadow for one in findings)
