"""Hints about a user message, from its own words. `speakers` adds the run's evidence."""

import re
from enum import StrEnum
from itertools import pairwise

from loopwarden.trajectory.messages import PREFIX
from loopwarden.trajectory.wrappers import without_reminders

READ = 400
"""How much of a message's opening the built-in patterns see."""


class Author(StrEnum):
    """The values are stored in the ledger."""

    PERSON = "person"
    FRAMEWORK = "framework"
    COMPACTION = "compaction"
    TOOL = "tool"


_OUTPUT = re.compile(
    r"\s*(?:<(?:returncode|output|observation|stdout|stderr|(?:tool|function)[_-]\w+|result)\b"
    r"|(?:observation(?: \d+)?|call id|exit ?code|execution result\b[^\n]{0,60}):"
    r"|(?:\w+ ){0,3}(?:output|stdout)(?: \w+)?:|result:|(?:tool|function) (?:result|response)\b"
    r"|\[[^\]\n]{1,200}\] result:|\[exit code)",
    re.IGNORECASE,
)
_REJECTION = re.compile(r"\s*(?:Tool call error:|(?:Call id: \S+\n)?Error:\n|\[ERROR\] )")
_AUTOMATIC = re.compile(
    r"\A\s*\[(?:[A-Z]{2,}[-_ ][A-Z_ -]+|SYSTEM|(?i:auto|system\b|reminder|harness)[^\]\n]{0,60})\]"
    r"|(?i:\bautomat(?:ed|ic) (?:feedback|message|continuation|prompt|reminder)"
    r"|not a message from the user"
    r"|\A\s*(?:your|the) (?:last |previous )?(?:reply|response|message|output|answer) "
    r"(?:was (?:blank|empty|cut|truncated)|hit the|exceeded|reached the|failed|(?:did not|didn't) "
    r"(?:include|contain|call|use)|contained no|had no)"
    r"|\A\s*(?:no (?:tool|function) calls?\b|you did not (?:use|call) a"
    r"|please always provide exactly|output (?:token )?limit|validation feedback:"
    r"|please continue (?:working )?on (?:the|your) task))"
)
_COMPACTION = re.compile(
    r"(?i)(?:earlier|previous|prior|older) (?:messages|conversation|context|turns|history)"
    r"[^.\n]{0,60}(?:summari[sz]ed|compacted|dropped|removed|truncated|ran out of context)"
    r"|\A\W*(?:(?:here is a |conversation |context )summary|summary of (?:the )?(?:earlier|conv))"
    r"|\A\W*(?:context|conversation|history) (?:was |has been )?(?:compact|summari[sz]ed)"
)
_SCHEDULED = re.compile(r"(?i)heartbeat|\bcron\b|\b(?:scheduled|periodic|hourly|daily|nightly)\b")
_SCHEDULE_LABEL = 80
_SUMMARY = re.compile(r"(?i)\bsummary\b[^\n]{0,60}:")

_GO_ON = re.compile(
    r"(?i)\b(?:contin[uú]|keep (?:going|working)|go on|carry on|proceed|resume"
    r"|weiter|fahre?n? |poursui)"
    r"|\b(?:call|use|invoke) (?:a |an |one |the )?\S{0,30} ?(?:tool|function)"
    r"|\bnext (?:step|action)"
    r"|\b(?:task|goal|objective|work) (?:is|remains) (?:not|still|incomplete|unfinished|open)"
    r"|продолж|继续|続け|계속"
)
_CUT_OFF = re.compile(
    r"(?i)(?:length|token|output) limit|max_tokens|cut off|was truncated"
    r"|maximum (?:output |response )?length|ran out of tokens"
)

MOST_APPENDED = 4_096
"""Each error appended to a message becomes a step, and all are read in one go."""

_APPENDED_ERROR = re.compile(r"\n(?:Call id: \S+\n)?Error:\s")
_ASKS_FOR_RETRY = re.compile(r"(?i)\bretry|try again")


def looks_like_output(text: str) -> bool:
    return bool(_OUTPUT.match(text, 0, READ)) or is_rejection(text)


def looks_automatic(text: str) -> bool:
    if _AUTOMATIC.search(text[:READ]) or is_rejection(text) or text.startswith(PREFIX):
        return True
    return bool(text.strip()) and not without_reminders(text)


def is_summary(text: str, *, after_results: bool) -> bool:
    """Whether it stands for history that the client has dropped."""
    head = text[:READ]
    return bool(_COMPACTION.search(head) or (after_results and _SUMMARY.search(head)))


def is_rejection(text: str) -> bool:
    """Whether a framework says here that it could not use a reply."""
    return _REJECTION.match(text) is not None


def brings_new_task(text: str) -> bool:
    """Whether a framework has joined a person's next task to the last output of the one before."""
    return "\nNew task:\n" in text


def is_scheduled(text: str) -> bool:
    """A check that a clock sends is a task of its own, and may rightly get one answer for ever."""
    return _SCHEDULED.search(text, 0, _SCHEDULE_LABEL) is not None


def says_cut_off(text: str) -> bool:
    return _CUT_OFF.search(text, 0, READ) is not None


def says_go_on(text: str) -> bool:
    return _GO_ON.search(text, 0, READ) is not None


def split_appended(text: str) -> list[int]:
    """Where each part ends, if a framework has appended its errors to one message."""
    if "\nError:" not in text:
        return []
    cuts = [match.start() - 1 for match in _APPENDED_ERROR.finditer("\n" + text) if match.start()]
    if not 0 < len(cuts) <= MOST_APPENDED:
        return []
    errors = [text[start:stop].strip() for start, stop in pairwise([*cuts[-2:], len(text)])]
    lines = errors[-1].splitlines()
    has_trailer = len(lines) > 2 and _ASKS_FOR_RETRY.search(lines[-1])
    return cuts if has_trailer or (len(cuts) > 1 and errors[0] == errors[1]) else []
