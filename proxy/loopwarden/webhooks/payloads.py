"""What a webhook says, and how it is signed."""

import hmac
import html
import json
from base64 import b64encode
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from urllib.parse import quote

from msgspec.structs import asdict

from loopwarden.config.webhooks import Event
from loopwarden.gateway.recording.notices import Notice
from loopwarden.trajectory.text import excerpt, printable
from loopwarden.trajectory.transcript import ShownCall
from loopwarden.watchers.base import Action

EVENTS: dict[Action, Event] = {Action.ASK: "hold", Action.HALT: "halt", Action.NOTIFY: "notify"}

HEADLINES: dict[Event, str] = {
    "hold": "A run is waiting for a person",
    "halt": "A run was halted",
    "notify": "A run may need a look",
}
FOR_APPROVAL = "A call is waiting for approval"
IN_SHADOW: dict[Event, str] = {
    "hold": "In shadow mode, a run would have waited for a person",
    "halt": "In shadow mode, a run would have been halted",
    "notify": "In shadow mode, a run may need a look",
}

LONGEST_TEXT = 500
"""Escaping can make it five times as long, and Slack refuses a section of over 3,000 characters."""
LONGEST_FIELD = 380
"""The same for a section's field, which may have 2,000."""
MOST_CALLS = 5


def link_to(notice: Notice, console: str) -> str:
    page = f"holds/{notice.hold}" if notice.hold else f"runs/{notice.run}"
    return f"{console.rstrip('/')}/#/{quote(page)}"


def as_json(notice: Notice, task: str, console: str, now: float) -> bytes:
    data = {
        "key": notice.key,
        "run": notice.run,
        "step": notice.step,
        "watcher": notice.watcher,
        "reason": notice.reason,
        "hold": notice.hold,
        "url": link_to(notice, console),
        "shadow": notice.shadow,
        "name": notice.name,
        "task": excerpt(task, LONGEST_TEXT),
        "facts": asdict(notice.facts),
        "calls": [{"tool": call.tool, "arguments": _cut(call.arguments)} for call in notice.calls],
    }
    timestamp = datetime.fromtimestamp(now, UTC).isoformat(timespec="seconds")
    return json.dumps(
        {"type": EVENTS[notice.action], "timestamp": timestamp, "data": data}
    ).encode()


def for_slack(notice: Notice, task: str, console: str, now: float) -> bytes:
    """Build a Slack message. A client's or a tool's words go only where no markup is read."""
    headline = _headline(notice)
    link = f"<{_escaped(link_to(notice, console))}|Open in Loopwarden>"
    where = f"Key {notice.key}, run {notice.run}, step {notice.step}, watcher {notice.watcher}"
    about = {"Task": task, "Owner": notice.facts.summary(notice.name)}
    fields = [
        _plain(f"{title}: {excerpt(text, LONGEST_FIELD)}") for title, text in about.items() if text
    ]
    reason = _section(excerpt(notice.reason, LONGEST_TEXT))
    blocks = [
        {"type": "section", "text": {"type": "mrkdwn", "text": f"*{headline}.* {link}"}},
        reason | {"fields": fields} if fields else reason,
        *map(_section, _call_lines(notice.calls)),
        {"type": "context", "elements": [_plain(where)]},
    ]
    message = {"text": f"{headline}. {link}", "blocks": blocks, "unfurl_links": False}
    return json.dumps(message).encode()


FORMATS = {"json": as_json, "slack": for_slack}


def headers(message_id: str, body: bytes, secret: bytes | None, now: float) -> dict[str, str]:
    """Build and sign the headers as in https://www.standardwebhooks.com."""
    timestamp = str(int(now))
    found = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
    }
    if secret:
        digest = hmac.digest(secret, f"{message_id}.{timestamp}.".encode() + body, "sha256")
        found["webhook-signature"] = f"v1,{b64encode(digest).decode()}"
    return found


def _headline(notice: Notice) -> str:
    if notice.calls:
        return FOR_APPROVAL
    return (IN_SHADOW if notice.shadow else HEADLINES)[EVENTS[notice.action]]


def _call_lines(calls: Sequence[ShownCall]) -> Iterator[str]:
    for call in calls[:MOST_CALLS]:
        yield f"Call: {_cut(printable(f'{call.tool} {call.arguments}'.strip()))}"
    if len(calls) > MOST_CALLS:
        yield f"The card shows {len(calls) - MOST_CALLS} more."


def _cut(text: str) -> str:
    """Nobody should take a part of a call for the whole."""
    return text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}… (cut; see the card)"


def _section(text: str) -> dict[str, object]:
    return {"type": "section", "text": _plain(text)}


def _plain(text: str) -> dict[str, object]:
    return {"type": "plain_text", "text": _escaped(text), "emoji": False}


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)
