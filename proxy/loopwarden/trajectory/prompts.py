"""Who wrote a user message: a person, a framework, or a tool whose output returns as text."""

import re
from collections.abc import Sequence
from enum import StrEnum
from itertools import pairwise

from loopwarden.trajectory.failures import failure_in
from loopwarden.trajectory.messages import PREFIX
from loopwarden.trajectory.text import fingerprint

READ = 400
"""How much of a message's opening the built-in patterns see."""

READ_BY_POLICY = 4_000

Frame = tuple[int, int]
"""A message's opening and its last line, which a template keeps and a person does not."""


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
_INJECTED = re.compile(r"\s*<(system[-_]reminder|environment_(?:context|details)|reminder)>")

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
_NUMBER_WORDS = [
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
]
_NUMBERS = dict(zip(_NUMBER_WORDS, range(3, 13), strict=True)) | {
    "fifteen": 15,
    "twenty": 20,
    "thirty": 30,
    "fifty": 50,
}
_TIMES = re.compile(
    rf"(?i)(?<![\d.])(\d{{1,3}}|\b(?:{'|'.join(_NUMBERS)})) ?(?:more |consecutive |separate )?"
    r"(?:times|runs|repetitions|iterations|раз|mal\b|fois|veces|vezes|volte|次|回|번)"
)
_LONGEST_REQUEST = 1_000

MOST_APPENDED = 4_096
"""Each error appended to a message becomes a step, and all are read in one go."""

_APPENDED_ERROR = re.compile(r"\n(?:Call id: \S+\n)?Error:\s")
_ASKS_FOR_RETRY = re.compile(r"(?i)\bretry|try again")
_DIGITS = re.compile(r"\d+")
_SHARED_OPENING = 12


def author_of(
    text: str,
    *,
    after_action: bool,
    previous: Frame,
    patterns: Sequence[re.Pattern[str]],
) -> Author:
    """`after_action` says that the last reply wrote a command as text. `previous` is the `frame`
    of the user message before this one. When in doubt, it is a person.
    """
    head = text[:READ]
    if any(pattern.search(text, 0, READ_BY_POLICY) for pattern in patterns):
        return Author.TOOL if after_action else Author.FRAMEWORK
    if after_action and (_OUTPUT.match(head) or _REJECTION.match(head)):
        return Author.TOOL
    if _COMPACTION.search(head):
        return Author.COMPACTION
    if is_scheduled(head) and not after_action:
        return Author.PERSON
    if _AUTOMATIC.search(head) or is_rejection(head) or _only_injected(text):
        return Author.FRAMEWORK
    if after_action and (_same_frame(frame(text), previous) or failure_in(text) is not None):
        return Author.TOOL
    if head.startswith(PREFIX) or not head.strip():
        return Author.FRAMEWORK
    return Author.TOOL if _OUTPUT.match(head) and not head[0].islower() else Author.PERSON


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


def times_asked(text: str) -> int:
    """How many times a short request asks for something to be done, or 0."""
    counts = _TIMES.findall(text) if len(text) <= _LONGEST_REQUEST else ()
    return max(
        (_NUMBERS.get(n.casefold()) or (int(n) if n.isdecimal() else 0) for n in counts), default=0
    )


def stencil(text: str) -> int:
    """The same for two prompts that differ only in a counter."""
    return fingerprint(_DIGITS.sub("", text[:READ]))


def frame(text: str) -> Frame:
    last_line = text[-READ:].rstrip().rpartition("\n")[2]
    return fingerprint(text[:_SHARED_OPENING]), fingerprint(last_line)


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


def _same_frame(one: Frame, other: Frame) -> bool:
    return one[0] == other[0] or one[1] == other[1]


def _only_injected(text: str) -> bool:
    position = 0
    while tag := _INJECTED.match(text, position):
        closing = f"</{tag[1]}>"
        end = text.find(closing, tag.end())
        if end < 0:
            return False
        position = end + len(closing)
    return position > 0 and not text[position:].strip()
