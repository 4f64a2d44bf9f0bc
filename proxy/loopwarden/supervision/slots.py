"""The name of every slot in the ledger, and the type of record that it holds.

The first record written to a slot stays. These names are stored, so they never change.
"""

from collections.abc import Mapping
from typing import Generic, TypeVar, cast

from loopwarden.supervision.records import (
    Adjustment,
    Applied,
    Child,
    Claim,
    Command,
    Decision,
    Failure,
    Grant,
    Hold,
    Intervention,
    Opinion,
    Preview,
    PreviewAsked,
    Rating,
    Record,
    Recovery,
    Remedy,
    Repair,
    Review,
    ReviewAsked,
    StallEnded,
    Stop,
    Told,
    WrapUp,
)
from loopwarden.trajectory.edits import Anchor, Handed, Mend, Nudge, Revision, Rewrite, Veto
from loopwarden.trajectory.text import fingerprint
from loopwarden.watchers.base import Action

R = TypeVar("R", bound=Record)
Records = Mapping[str, Record]


class Slot(str, Generic[R]):
    __slots__ = ()

    def read(self, records: Records) -> R | None:
        return cast(R | None, records.get(self))


# Edits. They are applied in the order of their slots.


def nudge(anchor: Anchor, source: str) -> Slot[Nudge]:
    return Slot(f"nudge:{anchor.link:x}:{source}")


def veto(anchor: Anchor, number: int, dialect: str) -> Slot[Veto]:
    return Slot(f"veto:{anchor.link:x}:{number:02}:{dialect}")


def cut_off(anchor: Anchor, vetoes: int, number: int, digest: str) -> Slot[Veto]:
    """Sorts before the veto that may follow it, since its reply was shown first."""
    return Slot(f"veto:{anchor.link:x}:{vetoes:02}-{number:02}-{digest}")


def rewrite(anchor: Anchor, number: int) -> Slot[Rewrite]:
    return Slot(f"rewrite:{anchor.link:x}:{number:04}")


def mend(occasion: str, dialect: str) -> Slot[Mend]:
    return Slot(f"mend:{occasion}:{dialect}")


def remedy(anchor: Anchor, action: Action) -> Slot[Remedy]:
    return Slot(f"remedy:{anchor.link:x}:{action}")


def handed(reply: Handed) -> Slot[Handed]:
    return Slot(f"handed:{reply.anchor.link:x}:{fingerprint(str(reply.marks)):x}")


HIDING, HALTS, REASONING = "hide_denied", "halts", "reasoning"
"""What a revision calls the changes that have no record of their own: hidden tools, our own halts,
and the removal of another model's reasoning."""


def revision(edit: str, number: int) -> Slot[Revision]:
    return Slot(f"revision:{number}:{edit}")


# What was found and done


def intervention(mode: str, action: Action, at: int, source: str) -> Slot[Intervention]:
    return Slot(f"{mode}:{action}:{at}:{source}")


def recovery(nudged_at: int) -> Slot[Recovery]:
    return Slot(f"recovery:{nudged_at}")


def stall_ended(began_at: int) -> Slot[StallEnded]:
    return Slot(f"stall_ended:{began_at}")


def repair(mode: str, kind: str, occasion: str) -> Slot[Repair]:
    return Slot(f"repair:{mode}:{kind}:{occasion}")


def stop(at: int, occasion: float | str) -> Slot[Stop]:
    return Slot(f"stop:{at}:{occasion}")


def halt_told(since: int) -> Slot[Told]:
    return Slot(f"halt_told:{since}")


def wrap_up(at: int) -> Slot[WrapUp]:
    return Slot(f"wrap_up:{at}")


def failure(at: int, reason: str) -> Slot[Failure]:
    return Slot(f"failure:{at}:{fingerprint(reason):x}")


def told(watcher: str, occasion: str) -> Slot[Told]:
    return Slot(f"told:{watcher}:{occasion}")


def budget_when_held(at: int) -> Slot[Grant]:
    return Slot(f"held:{at}")


def grant(at: int) -> Slot[Grant]:
    return Slot(f"grant:{at}")


def next_request(at: int) -> Slot[Claim]:
    return Slot(f"next:{at}")


def child(run_id: str) -> Slot[Child]:
    return Slot(f"child:{run_id}")


# What people do


def hold(hold_id: str) -> Slot[Hold]:
    return Slot(f"hold:{hold_id}")


def decision(hold_id: str) -> Slot[Decision]:
    return Slot(f"decision:{hold_id}")


def release(hold_id: str) -> Slot[Claim]:
    return Slot(f"release:{hold_id}")


def preview(hold_id: str, edits: int, retries: int) -> Slot[Preview]:
    return Slot(f"preview:{hold_id}:{edits}" + (f":{retries}" if retries else ""))


def preview_asked(preview: Slot[Preview]) -> Slot[PreviewAsked]:
    return Slot(f"asked:{preview}")


def command(command_id: str) -> Slot[Command]:
    return Slot(f"command:{command_id}")


def applied(command_id: str) -> Slot[Applied]:
    return Slot(f"applied:{command_id}")


def adjustment(name: str) -> Slot[Adjustment]:
    return Slot(f"adjustment:{name}")


def rating(number: int) -> Slot[Rating]:
    return Slot(f"rating:{number}")


# What the reviewer says


def review(at: int) -> Slot[Review]:
    return Slot(f"review:{at}")


def confirmation(halted_at: int) -> Slot[Review]:
    return Slot(f"confirmation:{halted_at}")


def review_asked(review: Slot[Review]) -> Slot[ReviewAsked]:
    return Slot(f"asked:{review}")


def review_told(review: Slot[Review]) -> Slot[Told]:
    return Slot(f"told:{review}")


def asked_again(opinion: Slot[Opinion], times: int) -> Slot[Opinion]:
    return Slot(f"{opinion}:again:{times}") if times else opinion


def explanation(step: int) -> Slot[Opinion]:
    return Slot(f"opinion:why:{step}")


def appraisal(length: int, state: str) -> Slot[Opinion]:
    return Slot(f"opinion:review:{length}:{state}")
