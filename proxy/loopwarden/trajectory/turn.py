"""Answers one question of each step in a turn: did it bring anything new?"""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from loopwarden.trajectory.allowance import Allowance
from loopwarden.trajectory.conventions import Conventions
from loopwarden.trajectory.entries import Attempt, Entry, Result, Speech, Template
from loopwarden.trajectory.knowledge import ACKNOWLEDGEMENT, Knowledge
from loopwarden.trajectory.prompts import Author
from loopwarden.trajectory.status import Status
from loopwarden.trajectory.steps import Novelty, Seen, Step
from loopwarden.trajectory.waiting import Pace, Wait, judge_wait

AT_ONCE_S = 1.0
"""No person reads a reply and answers it in less."""

_PROGRESS = (Novelty.MOVED, Novelty.NEW)
_NO_EVIDENCE = (Novelty.WAITING, Novelty.UNKNOWN, Novelty.EXEMPT)


def starts_turn(entry: Entry, seconds: float | None) -> bool:
    """Whether a person wrote it. Words that recur to the letter, and at once, are a machine's."""
    return entry.author is Author.PERSON and not (entry.recurs and _is_at_once(seconds))


def _is_at_once(seconds: float | None) -> bool:
    return seconds is not None and seconds < AT_ONCE_S


class _Sighting(Struct, frozen=True, gc=False):
    times: int
    step: int
    handle: int
    frame: tuple[int, ...]
    """This and `handle` are the result's."""


class Habits:
    """What outlasts a turn."""

    def __init__(self) -> None:
        self.conventions = Conventions()
        self.pace = Pace()


class Turn:
    """Judges a turn's steps. `exempt` and `polling` are what a policy says of a tool's name."""

    def __init__(
        self,
        exempt: Callable[[str], bool],
        polling: Callable[[str], bool],
        habits: Habits,
        allowance: Allowance,
    ) -> None:
        self._exempt = exempt
        self._polling = polling
        self._habits = habits
        self._allowance = allowance
        self._known = Knowledge()
        self._pairs: dict[tuple[int, int], _Sighting] = {}
        self._speeches: set[int] = set()
        self._figures: set[int] = {0}
        self._stencils: set[int] = set()
        self._captions: set[int] = set()
        self._was_acknowledged = False
        self._has_news = False
        self._is_slow = False
        # Each is the number of the latest step of its kind.
        self._paused = self._progressed = self._changed = self._stubbed = self._unseen = -1

    def acted(self, number: int, entry: Entry, seconds: float | None = None) -> Step:
        """Judges a step with calls. `seconds` is how long the client took over the results."""
        if entry.unseen > max(self._unseen, 0):
            self.forget(entry.unseen)
        attempts = tuple(map(self._habits.conventions.learn, entry.attempts))
        distinct = {_pair(attempt): attempt for attempt in attempts}
        copies = Counter(map(_pair, attempts)) if len(distinct) < len(attempts) else {}
        if any(attempt.pause for attempt in attempts):
            self._paused = number
        self._is_slow = self._habits.pace.is_slow(attempts[0].call, seconds)
        # All are judged before any is remembered: a parallel batch is one try, however it fails.
        seen = tuple(self._judge(number, one, copies.get(at, 1)) for at, one in distinct.items())
        for one in seen:
            self._remember(number, one)
        progressed = any(one.novelty in _PROGRESS for one in seen)
        self._progressed = number if progressed else self._progressed
        self._was_acknowledged = all(_is_acknowledgement(one.result) for one in attempts)
        self._has_news = False
        stale = [one for one in seen if one.novelty not in _NO_EVIDENCE]
        doubtful = bool(stale) and all(one.doubtful for one in stale)
        return Step(number, seen, progressed, attempts=attempts, doubtful=doubtful)

    def captioned(self, caption: Result) -> None:
        """Takes in a machine's message after a result. A picture, or what follows a mere "ok", is
        the real result. That step has been judged, so its news counts for the next.
        """
        caption = self._habits.conventions.learn_caption(caption)
        if caption.fingerprint not in self._captions and (caption.image or self._was_acknowledged):
            self._has_news = True
        self._captions.add(caption.fingerprint)

    def paused_after(self, step: int) -> None:
        """Takes in a pause that another made after `step`. It counts as the next step's own."""
        self._paused = step + 1

    def spoke(self, number: int, speech: Speech, prompt: Entry, seconds: float | None) -> Step:
        """Judges a reply with no action, which no person answered. `prompt` is what came next."""
        # A reply that is cut off and begins afresh ends somewhere else each time.
        identity = speech.opening if prompt.cut_off else speech.fingerprint
        is_new = bool(speech.fingerprint) and not speech.chants and identity not in self._speeches
        self._speeches.add(identity)
        template = prompt.template
        if template is None:
            return Step(number, (), is_new, speech, prompt.cut_off)
        is_a_machine = template.blank or _is_at_once(seconds)
        has_new_words = template.stencil not in self._stencils
        self._stencils.add(template.stencil)
        if is_new and self._is_small_talk(speech, template):
            return Step(number, (), False, speech, reworded=True, doubtful=not is_a_machine)
        # One answer can be right for many questions.
        doubtful = has_new_words and speech.brief and not (is_a_machine or speech.chants)
        return Step(number, (), is_new, speech, prompt.cut_off, doubtful=doubtful)

    def forget(self, step: int) -> None:
        """Lets the model read again what it saw up to `step`, which has left its sight."""
        self._unseen = step
        self._known.forget_lines()

    def _is_small_talk(self, speech: Speech, prompt: Template) -> bool:
        """An agent that has tools, and trades a few words with a machine, is only talking."""
        has_new_figures = not self._figures.issuperset((speech.figures, prompt.figures))
        self._figures.update((speech.figures, prompt.figures))
        is_brief = speech.brief and prompt.brief
        return is_brief and not has_new_figures and self._habits.conventions.has_acted

    def _judge(self, number: int, attempt: Attempt, copies: int) -> Seen:
        result = attempt.result
        if attempt.exempt or self._exempt(attempt.tool):
            return Seen(attempt, Novelty.EXEMPT)
        if result is None or result.status is Status.STUB:
            return Seen(attempt, Novelty.UNKNOWN)
        if copies > 1 and (self._allowance.covers(attempt, copies) or _is_a_look(attempt, result)):
            copies = 1
        last = self._pairs.get(_pair(attempt))
        if last is None:
            novelty, doubtful = self._first_time(number, attempt, result)
            since = number - self._known.last_seen(result, default=number - 1)
            return Seen(attempt, novelty, 1, since, copies, doubtful)
        novelty, doubtful = self._again(attempt, result, last)
        return Seen(attempt, novelty, last.times + 1, number - last.step, copies, doubtful)

    def _first_time(self, number: int, attempt: Attempt, result: Result) -> tuple[Novelty, bool]:
        if attempt.pause and _is_acknowledgement(result):
            return Novelty.WAITING, False
        novelty = self._known.novelty(attempt, result)
        if novelty in _PROGRESS or novelty is Novelty.SLIGHT:
            return novelty, False
        wait = judge_wait(attempt, result, paused=self._paused >= number - 1, slow=False)
        if wait is Wait.YES:
            return Novelty.WAITING, False
        return novelty, wait is Wait.MAYBE or novelty is Novelty.SAME_PAGE

    def _again(self, attempt: Attempt, result: Result, last: _Sighting) -> tuple[Novelty, bool]:
        """Judges a call and a result that have been seen together. The flag is for doubt."""
        is_polling = attempt.polling or self._polling(attempt.tool)
        if is_polling and not result.failure and result.status is not Status.ENDED:
            return Novelty.EXEMPT, False
        if result.handle != last.handle and not attempt.pause:
            # It has started the work again, which is sound only if it has made use of the last.
            return Novelty.UNKNOWN if self._progressed > last.step else Novelty.REPEAT, False
        if self._has_news and not result.failure:
            return Novelty.MOVED, False
        wait = judge_wait(attempt, result, paused=self._paused > last.step, slow=self._is_slow)
        if wait is Wait.YES or self._allowance.is_open_ended(attempt):
            return Novelty.WAITING, False
        if self._has_a_reason(attempt, result, last):
            return Novelty.UNKNOWN, False
        rests_on_a_guess = result.doubtful and result.frame != last.frame
        return Novelty.REPEAT, wait is Wait.MAYBE or (rests_on_a_guess and not result.failure)

    def _has_a_reason(self, attempt: Attempt, result: Result, last: _Sighting) -> bool:
        if self._allowance.covers(attempt, last.times + 1):
            return True
        if result.failure:
            return False
        is_a_new_experiment = self._changed > last.step
        has_a_hidden_effect = self._stubbed > last.step and _is_acknowledgement(result)
        has_lost_sight = last.step <= self._unseen
        is_needed_again = has_lost_sight and (last.times == 1 or self._progressed > last.step)
        return is_a_new_experiment or has_a_hidden_effect or is_needed_again

    def _remember(self, number: int, seen: Seen) -> None:
        attempt, result = seen.attempt, seen.attempt.result
        if result is None:
            return
        if result.status is Status.STUB:
            self._stubbed = number
            return
        if self._known.is_a_change(attempt, result):
            self._changed = number
        self._pairs[_pair(attempt)] = _Sighting(seen.times, number, result.handle, result.frame)
        self._known.add(number, attempt, result)


def _pair(attempt: Attempt) -> tuple[int, int]:
    return attempt.call, attempt.result.fingerprint if attempt.result else 0


def _is_acknowledgement(result: Result | None) -> bool:
    return result is not None and not result.failure and result.size <= ACKNOWLEDGEMENT


def _is_a_look(attempt: Attempt, result: Result) -> bool:
    """Several looks at work that goes on, sent at once, are a wait too."""
    return result.status is Status.WAITING and not result.failure and not result.handle
