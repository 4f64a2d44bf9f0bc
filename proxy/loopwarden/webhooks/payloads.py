"""What a webhook says, and how it is signed."""

import hmac
import html
import json
from base64 import b64encode
from datetime import UTC, datetime
from urllib.parse import quote

from loopwarden.config.webhooks import Event
from loopwarden.gateway.recording.journal import Notice
from loopwarden.trajectory.text import excerpt
from loopwarden.watchers.base import Action

EVENTS: dict[Action, Event] = {Action.ASK: "hold", Action.HALT: "halt", Action.NOTIFY: "notify"}

HEADLINES: dict[Event, str] = {
    "hold": "A run is waiting for a person",
    "halt": "A run was halted",
    "notify": "A run may need a look",
}

LONGEST_REASON = 500
"""Escaping can make it five times as long, and Slack refuses a section of over 3,000 characters."""


def link_to(notice: Notice, console: str) -> str:
    page = f"holds/{notice.hold}" if notice.hold else f"runs/{notice.run}"
    return f"{console.rstrip('/')}/#/{quote(page)}"


def as_json(notice: Notice, console: str, now: float) -> bytes:
    data = {
        "key": notice.key,
        "run": notice.run,
        "step": notice.step,
        "watcher": notice.watcher,
        "reason": notice.reason,
        "hold": notice.hold,
        "url": link_to(notice, console),
    }
    timestamp = datetime.fromtimestamp(now, UTC).isoformat(timespec="seconds")
    return json.dumps(
        {"type": EVENTS[notice.action], "timestamp": timestamp, "data": data}
    ).encode()


def for_slack(notice: Notice, console: str, now: float) -> bytes:
    """Build a Slack message. The reason may quote a tool, so it goes where no markup is read."""
    headline = HEADLINES[EVENTS[notice.action]]
    link = f"<{_escaped(link_to(notice, console))}|Open in Loopwarden>"
    where = f"Key {notice.key}, run {notice.run}, step {notice.step}, watcher {notice.watcher}"
    blocks = [
        {"type": "section", "text": {"type": "mrkdwn", "text": f"*{headline}.* {link}"}},
        {"type": "section", "text": _plain(excerpt(notice.reason, LONGEST_REASON))},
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


def _plain(text: str) -> dict[str, object]:
    return {"type": "plain_text", "text": _escaped(text), "emoji": False}


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)
