"""Picks out what a person asked, from among a client's boilerplate and examples."""

import re
from collections.abc import Sequence
from itertools import takewhile

from loopwarden.trajectory.messages import Message, Output, Prompt, Reply
from loopwarden.trajectory.prompts import looks_automatic, looks_like_output
from loopwarden.trajectory.wrappers import without_reminders

MOST_READ = 200
"""How many of a history's first messages are searched for its task."""

_LONGEST_ACKNOWLEDGEMENT = 120
_ACKNOWLEDGES = re.compile(r"(?i)\W*(?:ok(?:ay)?|got it|understood|noted|acknowledged)\b[^?]*\Z")
_OPENING_TAG = re.compile(r"(?:#[^\n]{0,400}\s+)?<([\w-]{1,40})>")


def task_in(messages: Sequence[Message]) -> str:
    """Finds the task in a run's first request, or nothing if no person speaks in it.

    Exchanges that come before any work, in a request that opens a run, were written by the client.
    The task follows the last one that the model merely acknowledges, or else the last of all.
    """
    asked: list[list[str]] = [[]]
    is_primed = False
    for message in takewhile(_is_before_work, messages[:MOST_READ]):
        if isinstance(message, Reply):
            if _acknowledges(message.text) and _is_followed_by_prompt(message, messages):
                asked, is_primed = [[]], True
            else:
                asked.append([])
        elif isinstance(message, Prompt):
            own = without_reminders(message.text)
            if own and not looks_automatic(own):
                asked[-1].append(own)
    groups = [group for group in asked if group]
    if not groups:
        return ""
    group = groups[0 if is_primed else -1]
    return next((text for text in group if not _is_tagged(text)), group[-1])


def own_words_first(text: str) -> str:
    """Moves a client's reminders behind the words that they came with, where a cut does no harm."""
    own = without_reminders(text)
    start = text.rfind(own) if own else 0
    before = text[:start].strip()
    return f"{text[start:].rstrip()}\n\n{before}" if before else text


def _is_before_work(message: Message) -> bool:
    if isinstance(message, Prompt):
        return not looks_like_output(message.text)
    return not (isinstance(message, Output) or (isinstance(message, Reply) and message.calls))


def _acknowledges(text: str) -> bool:
    return len(text) <= _LONGEST_ACKNOWLEDGEMENT and _ACKNOWLEDGES.match(text) is not None


def _is_followed_by_prompt(reply: Reply, messages: Sequence[Message]) -> bool:
    return any(isinstance(one, Prompt) and one.at > reply.at for one in messages[:MOST_READ])


def _is_tagged(text: str) -> bool:
    """Whether it is one block in tags, perhaps under a heading, as clients send their context."""
    tag = _OPENING_TAG.match(text)
    return tag is not None and text.endswith(f"</{tag[1]}>")
