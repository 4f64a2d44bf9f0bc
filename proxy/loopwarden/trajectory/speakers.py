"""Who wrote a user message: a person, a framework, or a tool whose output returns as text.

A message whose template recurs step after step is a machine's. New words are a person's, and so is
whatever is in doubt. The hints in `prompts` serve until a template has had the time to recur.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from zlib import crc32

from loopwarden.trajectory import prompts
from loopwarden.trajectory.entries import Entry, Speech, Template
from loopwarden.trajectory.expressions import Expression
from loopwarden.trajectory.failures import failure_in
from loopwarden.trajectory.outline import figures_in, shape_of
from loopwarden.trajectory.prompts import Author
from loopwarden.trajectory.text import encode
from loopwarden.trajectory.wrappers import without_reminders

RECENT = 48
"""How many entries are searched for a template."""

STEPS_APART = 3
"""Messages that only open alike have to come this close together to have one template."""

READ_BY_POLICY = 4_000

_READ = 400
_OPENING = 12
_LABEL = re.compile(rb"\W{0,4}([^\s:\]>_-]+[ _-][^\n:\]>]{2,80})(?::\s|[\]>])")


@dataclass(frozen=True, slots=True)
class Setting:
    """What came before a message."""

    opening: Sequence[Entry]
    """The first of the run's entries."""
    recent: Sequence[Entry]
    """The latest of them. There is at least one."""
    after_action: bool
    """The last reply wrote a command as text."""

    @property
    def reply(self) -> Entry | None:
        return next((entry for entry in reversed(self.recent) if entry.part == 0), None)

    @property
    def follows_results(self) -> bool:
        reply = self.reply
        return (
            reply is not None and reply.author is None and bool(reply.attempts) and not reply.ours
        )

    def prompts(self) -> list[tuple[Entry, Template]]:
        """The recent messages, the latest first."""
        return [(entry, entry.template) for entry in reversed(self.recent) if entry.template]


def template_of(text: str, follows_results: bool) -> Template:
    own = without_reminders(text) or text.strip()
    start, end = encode(own[:_READ]), encode(own[-_READ:])
    shape = shape_of(start)
    label = _LABEL.match(shape)
    return Template(
        stencil=crc32(shape + shape_of(end)),
        opening=crc32(shape[:_OPENING]),
        closing=crc32(shape_of(end.rpartition(b"\n")[2])),
        label=crc32(label[1]) if label else 0,
        figures=figures_in(start),
        brief=len(own) <= _READ,
        blank=not own,
        follows_results=follows_results,
    )


def recurs(template: Template, setting: Setting) -> bool:
    """Whether a message has the very words and numbers of the two before it."""
    earlier = [(one.stencil, one.figures) for _, one in setting.prompts()[:2]]
    return earlier == [(template.stencil, template.figures)] * 2


def author_of(
    text: str, template: Template, setting: Setting, patterns: Sequence[Expression]
) -> Author:
    """Decides who wrote a message. `patterns` are the policy's own, for automatic prompts."""
    if setting.recent[-1].ours and prompts.brings_new_task(text):
        return Author.PERSON
    if any(pattern.found_in([text[:READ_BY_POLICY]]) == [True] for pattern in patterns):
        return Author.TOOL if setting.after_action else Author.FRAMEWORK
    if setting.after_action and prompts.looks_like_output(text):
        return Author.TOOL
    if prompts.is_summary(text, after_results=setting.follows_results):
        return Author.COMPACTION
    if prompts.is_scheduled(text) and not (setting.after_action or setting.follows_results):
        return Author.PERSON
    if prompts.looks_automatic(text):
        return Author.FRAMEWORK
    if setting.after_action and _is_output(text, template, setting):
        return Author.TOOL
    if not text.strip() or (prompts.looks_like_output(text) and not text[0].islower()):
        return Author.FRAMEWORK if setting.recent[-1].step else Author.PERSON
    if setting.follows_results:
        is_machine = _recurs_between_steps(template, setting)
    else:
        is_machine = _recurs_between_replies(template, setting) or _insists(text, template, setting)
    return Author.FRAMEWORK if is_machine else Author.PERSON


def _is_output(text: str, template: Template, setting: Setting) -> bool:
    """Output keeps the opening or the last line of the message before it, or comes back whole."""
    earlier = [one for _, one in setting.prompts()]
    for one in earlier[:1]:
        if one.opening == template.opening or one.closing == template.closing:
            return True
    return template in earlier or failure_in(text) is not None


def _recurs_between_steps(template: Template, setting: Setting) -> bool:
    """A person seldom breaks in between a result and the next reply, and not twice alike."""
    step = setting.recent[-1].step
    for entry, earlier in setting.prompts():
        if not earlier.follows_results:
            continue
        is_alike = earlier.opening == template.opening or 0 != earlier.label == template.label
        if earlier.stencil == template.stencil or (is_alike and step - entry.step <= STEPS_APART):
            return True
    return False


def _recurs_between_replies(template: Template, setting: Setting) -> bool:
    """Whether it is the third in a row under one label, with no work done or no new words in it.

    A label that the task had too is how this client presents its person. And where a model has
    never acted, the labelled messages are its work: records to classify, say.
    """
    labels_of_task = [
        one.template.label for one in setting.opening if one.template and not one.step
    ]
    earlier = setting.prompts()[:2]
    if len(earlier) < 2 or not template.label or template.label in labels_of_task:
        return False
    if any(one.label != template.label for _, one in earlier):
        return False
    if not any(entry.attempts for entry in (*setting.opening, *setting.recent)):
        return False
    if all(one.stencil == template.stencil for _, one in earlier):
        return True
    since = earlier[-1][0].step
    return not any(entry.attempts or entry.ours for entry in setting.recent if entry.step > since)


def _insists(text: str, template: Template, setting: Setting) -> bool:
    """Whether it meets a useless reply with the very same words again, as no person would."""
    speech = setting.recent[-1].speech
    if speech is None:
        return False
    is_garbage = not speech.fingerprint or speech.chants > 0
    earlier = setting.prompts()
    if not earlier or earlier[0][1].stencil != template.stencil:
        return is_garbage and prompts.says_go_on(text)
    replies = [entry.speech for entry in setting.recent if entry.step == earlier[0][0].step]
    is_restated = bool(replies) and _gist(replies[0]) == _gist(speech)
    is_idle = is_restated or (speech.brief and earlier[0][0].step + 1 == setting.recent[-1].step)
    return is_garbage or (is_idle and prompts.says_go_on(text)) or prompts.says_cut_off(text)


def _gist(speech: Speech | None) -> int:
    if speech is None:
        return 0
    return speech.opening if speech.unfinished else speech.fingerprint
