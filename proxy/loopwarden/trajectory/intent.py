"""Hints about what a call is meant to do: to wait, to write, to search, to point, or nothing."""

import re
from functools import lru_cache

from loopwarden.trajectory.calls import Arguments, is_phrase

LONGEST_QUERY = 400

_WORDS_OF_A_NAME = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PAUSING = frozenset(["sleep", "wait", "await", "pause", "delay"])
_WRITING = frozenset(
    "add append apply create delete edit insert move patch post put remove rename replace "  # noqa: SIM905
    "save send set store submit update upsert write".split()
)
_READING = frozenset(["read", "view", "open", "log", "logs", "cat"])

_DURATION_FIELD = re.compile(r"(?i)se[ckg](?:s|o|u|$)|minut|^ms$|_ms$|delay|duration|сек|秒")
_BLOCKING_FIELD = re.compile(r"(?i)block(?:ing)?|wait\w*")
_SLEEPS = re.compile(
    r"(?i)(?:\A|[;&|({\n\"'`.-] ?|\b(?:do|then|else|await) |bin/)"
    r"sleep(?:\(\w|[ (\"]+[\d$]| -\w+ \d)|\bsettimeout\([^,\n]{1,40}, ?\d|\btimeout /t \d"
)
_BLOCKS = re.compile(
    r"(?:\A|[;&|] ?)(?:\w{1,20}wait |(?:\w+ ){0,2}(?:(?:wait|watch)(?: |\Z)|tail -[fF]))|\.wait\("
)
_FILLS_A_FILE = re.compile(r"\b(?:cat|tee|apply_patch)\b[^\n]{0,200}<<")
_WRITES = re.compile(
    r"(?:\A|[;&|(\n] ?)(?:sed -i|tee|rm|mv|cp|touch|mkdir|patch|apply_patch|git (?:apply|commit)) "
    r"|\b(?:cat|echo|printf)\b[^\n;&|]{0,400}[^\d=-]>>? ?(?!/dev/|&)[\w./~\"']"
    r"|-X ?(?:POST|PUT|PATCH|DELETE)\b"
)
_PRINTS = re.compile(
    r"(?i)[\w./ -]{0,20}\b(?:echo|printf?|write-(?:host|output))[ (\"']+([^;&|<>$`\n]*)"
)
_SEARCH = re.compile(r"(?i)search|retriev|\A(?:q|query|question|keywords?)\Z")
_SQL = re.compile(r"(?i)\s*(?:select|with|insert|update|delete|explain) ")
_POINTING = re.compile(r"(?i)click|\btap\b|mouse|hover")
_REPORTED_CALL = re.compile(
    r"(?i)(?<!not )(?<!n't )(?<!never )\b(?:called|ran|executed|invoked)"
    r"(?: the)?(?: tool| function| command)?:? [`'\"](?P<call>[^`'\"\n]{1,200})[`'\"]"
    r"(?:[^{.]{0,100}(?P<arguments>\{[^}]{0,400}))?"
)
_READ_OF_A_COMMAND = 4_000


@lru_cache(maxsize=1024)
def name_words(tool: str) -> frozenset[str]:
    """The words of a tool's name, however they are joined, in lower case."""
    return frozenset(word.lower() for word in _WORDS_OF_A_NAME.findall(tool))


def is_reading_tool(tool: str) -> bool:
    return not _READING.isdisjoint(name_words(tool))


def is_writing_tool(tool: str) -> bool:
    return not _WRITING.isdisjoint(name_words(tool))


def writes(tool: str, arguments: Arguments) -> bool:
    return is_writing_tool(tool) or bool(_WRITES.search(arguments.command, 0, _READ_OF_A_COMMAND))


def blocks(tool: str, arguments: Arguments) -> bool:
    """Whether the tool, or the short command that it runs, waits for something to happen."""
    if not _PAUSING.isdisjoint(name_words(tool)):
        return True
    if len(arguments.command) <= LONGEST_QUERY and _BLOCKS.search(arguments.command):
        return True
    fields = {name: value for name, value in arguments.fields.items() if not isinstance(value, str)}
    if any(value and _BLOCKING_FIELD.fullmatch(name) for name, value in fields.items()):
        return True
    is_alone = len(arguments.fields) - len(arguments.prose) == 1
    return is_alone and any(map(_DURATION_FIELD.search, fields))


def sleeps(tool: str, arguments: Arguments) -> bool:
    """Whether a command or a script sleeps. One that is only saved in a file does not."""
    if is_writing_tool(tool) and not arguments.command:
        return False
    for value in arguments.leaves():
        lowered = value.lower()
        if "sleep" in lowered or "timeout" in lowered:
            saved = _FILLS_A_FILE.search(value)
            if _SLEEPS.search(value, 0, saved.start() if saved else len(value)):
                return True
    return False


def reports_pause(message: str) -> bool:
    """Whether a message quotes a call that was made, and that sleeps. Mere talk of it is none."""
    for report in _REPORTED_CALL.finditer(message, 0, _READ_OF_A_COMMAND):
        call, arguments = report["call"], report["arguments"] or ""
        tool = call.partition(" ")[0]
        if not _PAUSING.isdisjoint(name_words(tool)) or _SLEEPS.search(call):
            return True
        if not is_writing_tool(tool) and _SLEEPS.search(arguments):
            return True
    return False


def only_prints(arguments: Arguments, output: str) -> bool:
    """Whether all that a command did was to print its own words."""
    printed = _PRINTS.fullmatch(arguments.command) if len(output) <= LONGEST_QUERY else None
    return printed is not None and printed[1].strip("\"') ") in output.strip("\"'").split("\n")


def points(tool: str, arguments: Arguments) -> bool:
    return any(map(_POINTING.search, (tool, arguments.canonical[:LONGEST_QUERY])))


def query_of(tool: str, arguments: Arguments) -> list[str]:
    """The phrases that a search asks for."""
    if len(arguments.canonical) > LONGEST_QUERY:
        return []
    if not any(map(_SEARCH.search, (tool, *arguments.fields))):
        return []
    phrases = [value for value in arguments.fields.values() if isinstance(value, str)]
    return [phrase for phrase in phrases if is_phrase(phrase) and not _SQL.match(phrase)]


def is_query_field(name: str) -> bool:
    return _SEARCH.search(name) is not None
