"""Runs and their records as the API spells them. Times are seconds since the epoch."""

import time
from typing import Any

import orjson
from msgspec.structs import asdict

from loopwarden.config.settings import TranscriptSettings
from loopwarden.ledger.store import DAY_S
from loopwarden.supervision import holding, steering
from loopwarden.supervision.records import (
    Adjustment,
    Command,
    Decision,
    Hold,
    Intervention,
    Order,
    Preview,
    Recovery,
    Repair,
)
from loopwarden.supervision.runs import Run, State
from loopwarden.supervision.slots import Records
from loopwarden.trajectory.usage import Spend

View = dict[str, Any]


def _fields(record: object, names: str) -> View:
    return {name: getattr(record, name) for name in names.split()}


def run(run: Run, task: str, spend: Spend) -> View:
    own = _fields(run, "id key name state steps started updated watchers parent depth group")
    return own | {"task": task, "tokens": spend.tokens, "spend": asdict(spend)}


def findings(records: Records) -> list[View]:
    recovered = {one.at for one in steering.each(records, Recovery)}
    return [
        asdict(one) | {"recovered": one.action == "nudge" and one.at in recovered}
        for one in steering.by_time(records, Intervention)
    ]


def repairs(records: Records) -> list[View]:
    return [asdict(one) for one in steering.by_time(records, Repair)]


def hold(run: Run, records: Records, hold: Hold, kept: TranscriptSettings) -> View:
    """An open hold shows what is needed to decide it. After that, `kept` rules its text."""
    decided = steering.decision_on(records, hold)
    shown = [asdict(call) | {"edited": False} for call in hold.shown]
    for edit in steering.rewrites(records, hold):
        if edit.call < len(shown) and shown[edit.call]["result"] is not None:
            shown[edit.call] |= {"result": edit.text, "edited": True}
    seen = records.get(steering.preview_slot(records, hold))
    if decided and not (kept.limit and time.time() - hold.time < kept.days * DAY_S):
        shown, seen = [], None
    return {
        **_fields(hold, "id kind watcher reason waits at step time deadline on_timeout"),
        **_fields(hold, "calls last_tools nudge"),
        "card": holding.card_id(hold),
        "run": run.id,
        "key": run.key,
        "elapsed": round(hold.time - (hold.turn_started or run.started), 3),
        "shown": shown,
        "preview": preview(seen) if isinstance(seen, Preview) else None,
        "decision": decision(decided) if decided else None,
    }


def decision(decision: Decision) -> View:
    return _fields(decision, "outcome by message time")


def preview(preview: Preview) -> View:
    calls = [_fields(call, "tool arguments") for call in preview.calls]
    return {"text": preview.text, "calls": calls, "error": preview.error}


def commands(run: Run, records: Records) -> list[View]:
    return [_command(run, records, one) for one in steering.by_time(records, Command)]


def _command(run: Run, records: Records, command: Command) -> View:
    done = steering.applied(records, command)
    if done:
        status = "sent" if done.sent else "not sent"
    else:
        is_for_this_turn = command.order is Order.NUDGE and not command.between_turns
        status = "not sent" if is_for_this_turn and run.state is State.ANSWERED else "pending"
    at = done.at if done and done.sent else command.at
    own = _fields(command, "id time by message")
    return own | {"command": command.order, "status": status, "at": at}


def adjustments(records: Records) -> list[View]:
    return [
        _fields(one, "at time by") | {"settings": orjson.loads(one.layer)}
        for one in steering.by_time(records, Adjustment)
    ]


def holds(run: Run, records: Records, kept: TranscriptSettings) -> list[View]:
    return [hold(run, records, one, kept) for one in steering.by_time(records, Hold)]
