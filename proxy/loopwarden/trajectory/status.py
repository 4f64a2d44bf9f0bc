"""What a result says about the work that it reports on: that it goes on, or that it has ended."""

import re
from enum import StrEnum

from loopwarden.trajectory.calls import Arguments
from loopwarden.trajectory.wrappers import unwrap

EDGE = 500
BLOCKED_S = 3
"""A call that took this long, and printed nothing, was waiting for something to print."""

_REACH = 56


class Status(StrEnum):
    """The values are stored in the ledger."""

    SILENT = "silent"
    WAITING = "waiting"
    ENDED = "ended"
    STUB = "stub"
    """The client has replaced the real output."""


_BUSY = frozenset(
    b"running pending queued progress inprogress processing building deploying provisioning "
    b"creating starting waiting initializing initialising loading syncing rendering installing "
    b"uploading downloading containercreating scheduled submitted busy underway ongoing "
    b"executing working preparing indexing compiling enqueued awaiting".split()
)
_CUES = _BUSY | frozenset(
    b"false yet ready again back wait still eta status state phase exited finished "
    b"completed timed timeout bearbeitung cours curso proceso andamento corso".split()
)
_WORD_BREAKS = bytes(byte if 97 <= byte <= 122 else 32 for byte in range(256))

_BUSY_WORD = "(?:in[ _-]?)?(?:" + "|".join(sorted(word.decode() for word in _BUSY)) + r")\b"
_GOING_ON = r"(?!fail|miss|pass|warn|noth|str|exist)[a-z]{3,20}ing\b"
_WAITING = re.compile(
    rf"(?:status|state|phase)\w{{0,6}}\W{{1,8}}(?:is )?(?:{_BUSY_WORD}|not[ _]ready)"
    rf"|\b(?:still|is|are|currently|job|task|process|build) {_BUSY_WORD}"
    rf"|(?:\A\W{{0,4}}|\t|  |: ){_BUSY_WORD}(?:\W{{0,4}}(?:\Z|\n)|\t|  | \()"
    r"|\b(?:done|finished|ready|completed?)\W{1,4}false|\brunning\W{1,4}true"
    r"|\bnot (?:ready|finished|done|completed?) yet|\bnot yet (?:ready|finish|done|compl|avail)"
    r"|\bcheck (?:back|again) (?:later|in)|\bplease wait|\bwaiting for\b"
    rf"|(?:(?:status|state|phase)\W{{1,8}}|\bstill (?:being )?){_GOING_ON}|\bstill being\b"
    r"|\beta\W{1,4}\d|\b(?:poll|come|check|ask) (?:back|again)\b|\bnot ready\b|\bawaiting\b"
    r"|\b(?:nothing|no \w{1,20}(?: \w{1,20})?) yet\b|n't (?:finished|completed|started) yet"
    r"|\btimed_?out\W{1,4}true|status\W{1,4}time(?:d.?)?out|(?:\b|_)in[ _-]progress"
    r"|in bearbeitung|\ben (?:cours|curso|proceso)\b|em andamento|\bin corso"
)
_WAITING_IN_OTHER_SCRIPTS = re.compile(
    r"выполняется|в процессе|в очереди|ожидани|подождите|运行中|进行中|处理中|排队|请稍"
    r"|実行中|処理中|진행 중|실행 중|läuft"
)
_ENDED = re.compile(
    r"(?:status|state|phase)\W{1,8}(?:exited|completed?|done|finished|succeeded|fail|cancel|killed"
    r"|terminated|stopped|aborted)"
    r'|(?<!\A\{")(?<!\A\{\n  ")(?:status|state)\W{1,8}success'  # A first field is about the call.
)
_ENDED_IN_PROSE = re.compile(r"\b(?:has|already|job|task|build) (?:exited|finished|completed)")
_FIELD_SAYS_BUSY = re.compile(rf"(?:status|state|phase)\W{{1,8}}{_BUSY_WORD}")

_ROW_BREAK = re.compile(r"\n|\}, ?\{")
_HAS_ENDED = re.compile(r"(?i)\b(?:exited|completed|finished|succeeded|failed|cancell?ed)\b")

_LONGEST_STUB = 200
_STUB_CUES = frozenset(
    b"omitted elided cleared pruned compacted masked removed dropped truncated hidden "
    b"archived redacted evicted trimmed snipped collapsed stripped discarded offloaded "
    b"summarized summarised superseded".split()
)
_STUB_SUBJECT = re.compile(
    r"\b(?:output|result|observation|content|context|response|lines|characters|tokens)s?\b"
)
_STUB_FORM = re.compile(r"(?:[\w ]{0,40}: ?)?[\[(<.…][^\n]*|(?:old|previous|earlier) [^\n]*")
_IN_BRACKETS = re.compile(r"[\[<][^\n\[\]<>{}\"]*[\]>]")
_SAYS_NOTHING_CAME = re.compile(r"\b(?:no|empty|without|exit|0)\b")

_CODE_LINE = re.compile(
    r"(?m)(?:[;{]|\):)[ \t]*$| :?= |=>|^\W*\d*\s*(?://|/?\*|def |func |import )"
)
_LONGEST_REPORT = 600
_SHORTEST_NAME = 2
_STARTED = re.compile(rb"(?i)\b(?:started|launched|spawned|background)\b")
_HANDLE = re.compile(
    rb"(?i)(?:\b|_)(?:session|cell|shell|handle|id|(?:job|task|process)(?!\W{1,4}\d{1,3}\b))"
    rb"""(?:[ _]?id)?(?:["']?[:=] ?["']?| #?|-)(\w[\w-]*+)(?! of \d|/\d)"""
)


def status_of(text: str, arguments: Arguments) -> Status:
    """Reads a result's status. A shell's "completed" is of its command, and not of the work."""
    wrapped = unwrap(text)
    outer = _said_in(wrapped.wrapper) if wrapped.wrapper else Status.SILENT
    if outer is Status.WAITING or (not wrapped.output and wrapped.seconds >= BLOCKED_S):
        return Status.WAITING
    inner = _said_in(wrapped.output)
    if inner in (Status.WAITING, Status.ENDED):
        if _is_source(wrapped.output):
            inner = Status.SILENT
        elif own := _status_of_own_row(wrapped.output, arguments):
            inner = own
    return outer if inner is Status.SILENT and not arguments.command else inner


def handles_in(text: bytes, status: Status, arguments: Arguments) -> list[bytes]:
    """The names that a result gives to work which it has started.

    "Task 3" is a count, and no name. A call that holds one of the names only looks at the work.
    """
    if len(text) > _LONGEST_REPORT or not (status is Status.WAITING or _STARTED.search(text)):
        return []
    names = [name for name in _HANDLE.findall(text) if not name.isalpha()]
    return [] if any(name.decode() in arguments.canonical for name in names) else names


def _is_source(text: str) -> bool:
    """Whether it is source code, which is no status, whatever words it has."""
    edges = _edges(text)
    if edges.startswith(("{", "[")):
        return False
    return 4 * len(_CODE_LINE.findall(edges)) > max(4, edges.count("\n"))


def _status_of_own_row(text: str, arguments: Arguments) -> Status | None:
    """In a list of jobs, what is said of the one that the call names."""
    rows = _ROW_BREAK.split(_edges(text))
    names = [
        v for v in arguments.fields.values() if isinstance(v, str) and len(v) >= _SHORTEST_NAME
    ]
    own = [row for row in rows if any(name in row for name in names)]
    if len(own) != 1 or len(rows) < 2:
        return None
    has_ended = _HAS_ENDED.search(own[0]) and _said_in(own[0]) is not Status.WAITING
    return Status.ENDED if has_ended else None


def _edges(text: str) -> str:
    return text if len(text) <= 2 * EDGE else f"{text[:EDGE]}\n{text[-EDGE:]}"


def _said_in(text: str) -> Status:
    edges = _edges(text).lower()
    # Looking words up in a set is many times cheaper than the patterns, which few texts need.
    words = edges.encode("ascii", "replace").translate(_WORD_BREAKS).split()
    if len(text) <= _LONGEST_STUB and _is_stub(edges, words):
        return Status.STUB
    if not edges.isascii() and _WAITING_IN_OTHER_SCRIPTS.search(edges):
        return Status.WAITING
    if "no new output" in edges:
        ending = _ENDED.search(edges) or _ENDED_IN_PROSE.search(edges)
        return Status.ENDED if ending else Status.WAITING
    cues = _CUES.intersection(words)
    if not cues:
        return Status.SILENT
    spans = _around(edges, cues)
    # An ending that more lines follow was only that of one stage.
    has_ended = _is_in(_ENDED, edges, spans) or _ENDED_IN_PROSE.search(edges, edges.rfind("\n") + 1)
    if has_ended and not _is_in(_FIELD_SAYS_BUSY, edges, spans):
        return Status.ENDED
    return Status.WAITING if _is_in(_WAITING, edges, spans) else Status.SILENT


def _around(text: str, cues: frozenset[bytes]) -> list[tuple[int, int]]:
    """A long text is only searched near the first and the last use of each cue."""
    if len(text) <= 4 * _REACH:
        return [(0, len(text))]
    places = {find(cue.decode()) for cue in cues for find in (text.find, text.rfind)}
    return [(max(0, place - _REACH // 2), place + _REACH) for place in places]


def _is_in(pattern: re.Pattern[str], text: str, spans: list[tuple[int, int]]) -> bool:
    return any(pattern.search(text, *span) for span in spans)


def _is_stub(text: str, words: list[bytes]) -> bool:
    """A stub speaks of the result, in brackets or with a word for its removal."""
    if _STUB_CUES.isdisjoint(words):
        is_a_note = _IN_BRACKETS.fullmatch(text) and _STUB_SUBJECT.search(text)
        return bool(is_a_note) and not _SAYS_NOTHING_CAME.search(text)
    is_terse = len(words) <= 2
    return bool(_STUB_FORM.fullmatch(text) and (is_terse or _STUB_SUBJECT.search(text))) or (
        is_terse and bool(_STUB_SUBJECT.match(text))
    )
