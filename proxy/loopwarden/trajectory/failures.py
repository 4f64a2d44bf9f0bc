"""Whether a result reports a failure, and of what kind.

Only the edges of a text are read. An "error" in the middle is usually content that was read well.
"""

import re
from enum import StrEnum
from typing import Any

from loopwarden.trajectory.wrappers import envelope_of

EDGE = 400
DEEPEST_ENVELOPE = 3


class Cause(StrEnum):
    """What a failure needs. The values are stored in the ledger."""

    ACCESS = "access"
    RATE_LIMIT = "rate_limit"
    TRANSIENT = "transient"
    ARGUMENTS = "arguments"
    NOT_FOUND = "not_found"
    ALREADY = "already"
    CUT_OFF = "cut_off"
    OTHER = "other"


PASSING = (Cause.RATE_LIMIT, Cause.TRANSIENT)
"""Failures that waiting can cure."""

_EXIT_FIELDS = ("returncode", "return_code", "exit_code", "exitCode", "exit_status")
_TEXT_FIELDS = ("message", "stderr", "output", "stdout", "text", "detail", "content", "result")

_EXIT_STATUS = re.compile(
    r"(?:<returncode>|\bexit(?:ed with)?[ _]?(?:code|status)\W{0,3}|\breturn ?code\W{0,3})(-?\d+)"
)
_EXIT_CUES = ("exit", "returncode", "return code")
_ERROR_FLAG = re.compile(r"\bis_?error\W{1,3}true")
_ERROR_OPENING = re.compile(
    r"(?:call id: \S+\s+|(?:observation|[\w ]{0,24}output):\s*)?\W{0,4}"
    r"(?:(?:tool[ _](?:call|use)[ _]|mcp |an |execution )?error\b"
    r"|[\w.]{1,60}(?:error|exception)[:(]"
    r"|exception\b|fatal\b|failed\b|failure\b|traceback \(most|cannot\b|could not\b|unable to\b"
    r"|invalid\b|ошибка|не удалось|错误|錯誤|エラー|오류|fehler\b|erreur\b|erro\b|errore\b)"
)
_NESTED_ERROR = re.compile(r"\btext=['\"](?:error|mcp error|failed)\b|\n<error>\n")
_SHELL_PROSE = re.compile(
    r"command not found|no such file|permission denied|not found\b|does not exist|syntax error"
    r"|connection refused|timed out|traceback \(most|не найден"
)
_SHORT_PROSE = 300

# A bare number is as likely to be a line or a record as an HTTP status.
_HTTP = r"(?:\A|\(|(?:http|http/[\d.]{1,3}|status|code|error|returned|with)\W{1,4})"
_CAUSES = {
    Cause.RATE_LIMIT: rf"{_HTTP}429\b|rate.?limit|too many requests|throttl"
    r"|quota exceeded|resource.exhausted|slow down|retry.after"
    r"|слишком много запросов|频繁|限流|zu viele anfragen|trop de requêtes|demasiadas",
    Cause.TRANSIENT: rf"{_HTTP}50[234]\b|try again (?:later|in)|temporar|unavailable|timed? ?out"
    r"|connection (?:refused|reset)|econn|overloaded|\bbusy\b|недоступ|повторите|稍后|später",
    Cause.ACCESS: rf"{_HTTP}40[13]\b|unauthori[sz]ed|unauthenticated|forbidden|not authenticated"
    r"|(?:token|session|login|credentials?|key)\b.{0,24}(?:expired|invalid|revoked)"
    r"|(?:expired|invalid).{0,12}(?:token|credential|api.key)|(?:access|permission) denied"
    r"|авториз|доступ запрещ|登录|授权|认证|認証|abgelaufen|expiré|expirad",
    Cause.CUT_OFF: r"(?:length|token|output) limit|max_tokens|cut off",
    Cause.ALREADY: r"\balready\b|file exists|duplicate (?:key|entry)|\bуже\b|已存在|bereits|déjà",
    Cause.NOT_FOUND: rf"{_HTTP}404\b|not[ _]?found|no ?such|does(?: not|n't) exist|enoent|nxdomain"
    r"|no (?:match|result|record|entry)|(?:not|n't|unable to) (?:find|locate|be found)"
    r"|\bno [\w ]{1,30} (?:found|exists|with|named)\b|not (?:registered|listed)"
    r"|\bunknown (?!err|exc|opt|arg|param|command|tool|func|flag|field|col|key|type|prop)\w"
    r"|не найден|не существует|不存在|未找到|見つかり|nicht gefunden|introuvable|no encontrad",
    Cause.ARGUMENTS: r"argument|parameter|validation|invalid|required|malformed|\bjson\b|syntax"
    r"|\b4(?:00|22)\b|аргумент|параметр|参数",
}
_CAUSE_PATTERNS = {cause: re.compile(pattern) for cause, pattern in _CAUSES.items()}
# These say that the call is wrong, where other "not found"s can be the answer to a question.
_MISMATCH = re.compile(r"replace|old_|\b(?:string|text|hunk|patch|selector|element|column)\b")
_MISSING_PROGRAM = re.compile(r"command not found|module|\btool\b.{0,80}not found|sh: \d")
_TELLING_LINE = re.compile(r"(?i)error|fail|fatal|exception|denied|not found|no such|rejected")
_WRAPPING = re.compile(
    r"(?im)<returncode>.*|</?\w+>|^\W{0,4}(?:process |command failed with )?exit(?:ed with)? code.*"
    r"|^(?:error|output|observation):$|^(?:call id|chunk id|wall time|original token count)\b.*"
    r"|^script completed$|^\[std(?:out|err)\]"
)
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")


def failure_in(text: str, depth: int = 0) -> str | None:
    """The words of the failure that `text` reports, which may be none at all, or else None."""
    text = text.strip()
    if depth < DEEPEST_ENVELOPE and (envelope := envelope_of(text)) is not None:
        return _failure_in_envelope(envelope, depth)
    whole = text if len(text) <= 2 * EDGE else f"{text[:EDGE]}\n{text[-EDGE:]}"
    edges = whole.lower()
    if any(map(edges.__contains__, _EXIT_CUES)) and (status := _EXIT_STATUS.search(edges)):
        return None if set(status[1]) == {"0"} else whole
    if _ERROR_OPENING.match(edges):
        return whole
    is_flagged = "error" in edges and "true" in edges and _ERROR_FLAG.search(edges)
    if is_flagged or (("text=" in edges or "<error>" in edges) and _NESTED_ERROR.search(edges)):
        return whole
    return whole if len(text) <= _SHORT_PROSE and _SHELL_PROSE.search(edges) else None


def exit_status(text: str) -> int | None:
    status = _EXIT_STATUS.search(f"{text[:EDGE]}\n{text[-EDGE:]}".lower())
    return int(status[1][:4]) if status else None


def words_of(text: str) -> str:
    """The message in a result that its dialect has already flagged as an error."""
    return _message(envelope_of(text.strip()) or text)


def cause_of(failure: str) -> Cause:
    lowered = failure[: 2 * EDGE].lower()
    found = (cause for cause, pattern in _CAUSE_PATTERNS.items() if pattern.search(lowered))
    cause = next(found, Cause.OTHER)
    if cause is Cause.NOT_FOUND and _MISMATCH.search(lowered):
        return Cause.ARGUMENTS
    return Cause.OTHER if cause is Cause.NOT_FOUND and _MISSING_PROGRAM.search(lowered) else cause


def headline(failure: str) -> str:
    """The line that a person would quote."""
    unwrapped = _WRAPPING.sub("", failure[: 4 * EDGE]).splitlines()
    lines = [words_of(line) for line in unwrapped if _LETTER_OR_DIGIT.search(line)]
    telling = [line for line in lines if _TELLING_LINE.search(line)]
    if telling and "Traceback" in failure:
        return telling[-1]
    return next(iter(telling or lines), "")


def _failure_in_envelope(envelope: dict[str, Any], depth: int) -> str | None:
    status = envelope.get("status", envelope.get("status_code"))
    exit_code = next((envelope[name] for name in _EXIT_FIELDS if name in envelope), None)
    if isinstance(status, int) and 400 <= status < 600:
        return f"{status} {_message(envelope)}"
    if (
        envelope.get("error")
        or (isinstance(envelope.get("errors"), list) and _is_all_errors(envelope))
        or envelope.get("isError") is True
        or envelope.get("is_error") is True
        or envelope.get("ok") is False
        or envelope.get("success") is False
        or status in ("error", "failed", "failure")
        or exit_code not in (None, 0, "0")
    ):
        return _message(envelope)
    if isinstance(envelope.get("content"), list):  # MCP can report an error in its text alone.
        return failure_in(_message(envelope["content"]), depth + 1)
    if len(envelope) == 1 and isinstance(envelope.get("result"), str):
        return failure_in(envelope["result"], depth + 1)
    return None


def _is_all_errors(envelope: dict[str, Any]) -> bool:
    """GraphQL and JSON:API. A report that lists errors beside other fields has been read well."""
    return bool(envelope["errors"]) and not any(v for k, v in envelope.items() if k != "errors")


def _message(value: object, depth: int = 0) -> str:
    if isinstance(value, str):
        return value if len(value) <= 2 * EDGE else f"{value[:EDGE]}\n{value[-EDGE:]}"
    if depth > DEEPEST_ENVELOPE:
        return ""
    if isinstance(value, list):
        return "\n".join(_message(part, depth + 1) for part in value[:4])
    if not isinstance(value, dict):
        return ""
    for name in ("error", "errors", *_TEXT_FIELDS):
        if message := _message(value.get(name), depth + 1):
            return message
    if any(name in value for name in _EXIT_FIELDS):
        return ""
    return _message(" ".join(field for field in value.values() if isinstance(field, str)))
