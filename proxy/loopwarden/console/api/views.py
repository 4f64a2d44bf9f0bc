"""Builds the API's views from runs and their records."""

import time
from collections.abc import Mapping
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from loopwarden.config.settings import TranscriptSettings
from loopwarden.console.api import schema
from loopwarden.console.api.fields import fields_of
from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import DAY_S
from loopwarden.supervision import ratings, slots, steering
from loopwarden.supervision.commands import ends_with_its_turn
from loopwarden.supervision.episodes import episodes_of
from loopwarden.supervision.holds import card_id
from loopwarden.supervision.records import Command, Ending, Failure, Hold, Intervention, Preview
from loopwarden.supervision.runs import Run, State
from loopwarden.supervision.slots import Records
from loopwarden.supervision.tallies import Findings
from loopwarden.trajectory.transcript import Passage, answer_position
from loopwarden.trajectory.usage import Spend

V = TypeVar("V", bound=Struct)


def build(view: type[V], source: object, /, **given: Any) -> V:
    """Build a view, copying from `source` each field that is not given."""
    copied = {name: getattr(source, name) for name in view.__struct_fields__ if name not in given}
    return view(**copied, **given)


def run(run: Run, task: str, spend: Spend, found: Findings | None) -> schema.RunView:
    return build(
        schema.RunView,
        run,
        task=task,
        tokens=spend.tokens,
        spend=spend,
        side_requests=[],
        would=found.would if found else (),
        ending=found.stalls[-1].ending if found and found.stalls else None,
    )


def folded(rows: list[schema.RunView]) -> list[schema.RunView]:
    """Moves each side request beneath its run, if that is among the rows."""
    mains = {row.id: row for row in rows if not row.beside}
    for row in reversed(rows):
        if row.beside in mains:
            mains[row.beside].side_requests.append(row)
    return [row for row in rows if row.beside not in mains]


def findings(records: Records, kept: TranscriptSettings) -> list[schema.FindingView]:
    episodes, marks = episodes_of(records), ratings.standing(records)
    endings = {one.last: one.ending for one in episodes}
    # What an earlier release called a recovery stays one here.
    recovered = {
        one.credited for one in episodes if one.ending in (Ending.RECOVERED, Ending.UNJUDGED)
    }
    return [
        build(
            schema.FindingView,
            one,
            id=name,
            ending=endings.get(one),
            recovered=one in recovered,
            mark=marks[name].mark if name in marks else None,
            marked_by=marks[name].by if name in marks else "",
            wrap_up=_wrap_up(records, one) if _is_kept(kept, one.time) else None,
        )
        for name, one in ratings.findings_by_id(records).items()
    ]


def failures(records: Records, kept: TranscriptSettings) -> list[Failure]:
    return [
        one if _is_kept(kept, one.time) else replace(one, words="")
        for one in steering.by_time(records, Failure)
    ]


def answer(run: Run, passages: Mapping[int, Passage]) -> schema.AnswerView | None:
    passage = passages.get(answer_position(run.length))
    if passage is None or run.state is not State.ANSWERED:
        return None
    return schema.AnswerView(run.length, passage.text)


def _wrap_up(records: Records, finding: Intervention) -> str | None:
    wrap_up = slots.wrap_up(finding.at).read(records)
    return wrap_up.text if wrap_up and finding.action == "halt" and not finding.shadow else None


def _is_kept(kept: TranscriptSettings, written: float) -> bool:
    return kept.limit > 0 and time.time() - written < kept.days * DAY_S


def hold(ledger: Ledger, opened: OpenRun, hold: Hold) -> schema.HoldView:
    """Build a hold's view. It has its text while it is open, and then as long as text is kept."""
    run, records, kept = opened.run, opened.records, ledger.transcripts
    decided = steering.decision_on(records, hold)
    is_carried_out = decided is not None and (run.length > hold.at or run.replied >= decided.time)
    shown = [
        build(schema.HoldCall, call, edited=False, fields=tuple(fields_of(call.arguments)))
        for call in hold.shown
    ]
    for edit in steering.rewrites(records, hold):
        if edit.call < len(shown) and shown[edit.call].result is not None:
            shown[edit.call] = replace(shown[edit.call], result=edit.text, edited=True)
    seen = records.get(steering.preview_slot(records, hold))
    if decided and not _is_kept(kept, hold.time):
        shown, seen = [], None
    return build(
        schema.HoldView,
        hold,
        card=card_id(hold),
        client_left=hold.waits and not (is_carried_out or ledger.is_connected(run)),
        run=run.id,
        key=run.key,
        elapsed=round(hold.time - (hold.turn_started or run.started), 3),
        shown=shown,
        preview=preview(seen) if isinstance(seen, Preview) else None,
        decision=build(schema.DecisionView, decided) if decided else None,
    )


def preview(preview: Preview) -> schema.PreviewView:
    calls = [schema.CallView(call.tool, call.arguments) for call in preview.calls]
    return schema.PreviewView(text=preview.text, calls=calls, error=preview.error)


def command(run: Run, records: Records, command: Command) -> schema.CommandView:
    done = steering.applied(records, command)
    if done:
        status = "sent" if done.sent else "not sent"
    else:
        is_for_this_turn = ends_with_its_turn(command)
        status = "not sent" if is_for_this_turn and run.state is State.ANSWERED else "pending"
    at = done.at if done and done.sent else command.at
    return build(schema.CommandView, command, command=command.order, status=status, at=at)
