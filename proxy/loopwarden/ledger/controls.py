"""Records what a person does to a run, so that any replica's gateway obeys it."""

import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from loopwarden.dialects.bodies import dump
from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision import operating, slots, steering
from loopwarden.supervision.adjustments import adjusted, retuned
from loopwarden.supervision.holds import run_of
from loopwarden.supervision.policy import Policy
from loopwarden.supervision.records import (
    Adjustment,
    Applied,
    Command,
    Decision,
    Hold,
    HoldKind,
    Order,
    Outcome,
    Preview,
    PreviewAsked,
)
from loopwarden.supervision.runs import State
from loopwarden.trajectory.edits import Rewrite
from loopwarden.trajectory.text import storable


class Missing(Exception):
    """There is no such run or hold."""


class Conflict(Exception):
    """It is too late for that."""


class Controls:
    """Acts on runs for the person named `by`. Any method may raise `Missing` or `StoreError`."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def run(self, run_id: str) -> OpenRun:
        opened = await self._ledger.open_run(run_id)
        if opened is None:
            raise Missing("There is no such run.")
        for hold in steering.undecided(opened.records):
            if hold.waits and time.time() >= hold.deadline:  # Its client may have left.
                await self._ledger.time_out(opened, hold)
        self._update_state(opened)
        return opened

    async def hold(self, hold_id: str) -> tuple[OpenRun, Hold]:
        with suppress(Missing):
            opened = await self.run(run_of(hold_id))
            if hold := slots.hold(hold_id).read(opened.records):
                return opened, hold
        raise Missing("There is no such hold.")

    async def open_holds(self) -> list[tuple[OpenRun, Hold]]:
        """Lists the undecided holds, oldest first, with the check-ins that do not wait."""
        await self._ledger.flush()
        found = []
        for run_id in await self._ledger.attempt(self._ledger.store.held_runs):
            with suppress(Missing):
                opened = await self.run(run_id)
                found += [(opened, hold) for hold in steering.undecided(opened.records)]
        return sorted(found, key=lambda pair: pair[1].time)

    async def decide(
        self, hold_id: str, outcome: Outcome, by: str, message: str = "", pause_again: bool = False
    ) -> Decision:
        """Decides a hold, or raises `Conflict` if it is decided. `pause_again` allows one step."""
        opened, hold = await self.hold(hold_id)
        decision = Decision(hold.id, time.time(), outcome, by, storable(message, ""))
        pause = None
        is_open = steering.decision_on(opened.records, hold) is None
        if pause_again and is_open and outcome is not Outcome.STOP:
            # Before the decision, or the run's next request might come first.
            pause = await self._record_command(opened, Order.PAUSE, by, "")
        first = await self._ledger.decide(opened, hold, decision)
        self._update_state(opened)
        if first != decision:
            if pause:
                withdrawn = Applied(hold.at, hold.step, sent=False)
                await self._ledger.record(opened, slots.applied(pause.id), withdrawn)
            cause = first.message.rstrip(".") or "it timed out"
            who = f"by {first.by}" if first.by else cause
            raise Conflict(f"This hold is already decided: {first.outcome} ({who}).")
        if follow_up := operating.command_after(decision, hold):
            order, words = follow_up
            await self._record_command(opened, order, by, words)
        return decision

    async def command(self, run_id: str, order: Order, by: str, message: str = "") -> None:
        """Decides the hold that a run waits at, or leaves the command for its next request."""
        opened = await self.run(run_id)
        if decided := operating.hold_decided_by(order, opened.records):
            hold, outcome = decided
            with suppress(Conflict):
                await self.decide(hold.id, outcome, by, message)
                return
        await self._record_command(opened, order, by, storable(message, ""))

    async def adjust(
        self, run_id: str, layer: Mapping[str, Any], by: str, policy: Policy
    ) -> Policy:
        """Lays settings over `policy`, for this run alone. Raises pydantic's `ValidationError`."""
        opened = await self.run(run_id)
        change = Adjustment(opened.run.length, time.time(), by, dump(layer))
        earlier = steering.by_time(opened.records, Adjustment)
        result = adjusted(policy, [*earlier, change])
        change = replace(change, watchers=retuned(adjusted(policy, earlier), result))
        await self._ledger.record(opened, slots.adjustment(secrets.token_hex(6)), change)
        return result

    async def edit_result(self, hold_id: str, call: int, text: str) -> None:
        """Replaces the `call`th result that the hold shows, on this and every later request."""
        opened, hold = await self._paused(hold_id)
        if not 0 <= call < len(hold.shown):
            raise Missing("This hold shows no such result.")
        number = len(steering.rewrites(opened.records, hold))
        rewrite = Rewrite(hold.anchor, call, storable(text, ""))
        slot = slots.rewrite(hold.anchor, number)
        if await self._ledger.record(opened, slot, rewrite) != rewrite:
            raise Conflict("Someone else has just edited this result.")

    async def preview(self, hold_id: str, by: str, *, retry: bool = False) -> Preview | None:
        """Asks for the model's next action. None until the held request has fetched it.

        With `retry`, a preview that has failed is asked for again.
        """
        opened, hold = await self._paused(hold_id)
        last = steering.preview_slot(opened.records, hold).read(opened.records)
        has_failed = last is not None and bool(last.error)
        slot = steering.preview_slot(opened.records, hold, again=retry and has_failed)
        await self._ledger.record(opened, slots.preview_asked(slot), PreviewAsked(by))
        return slot.read(opened.records)

    async def _paused(self, hold_id: str) -> tuple[OpenRun, Hold]:
        opened, hold = await self.hold(hold_id)
        if steering.decision_on(opened.records, hold):
            raise Conflict("This hold is already decided.")
        if not hold.waits or hold.kind is HoldKind.TOOL:
            raise Conflict("The model has already been asked at this step.")
        return opened, hold

    def _update_state(self, opened: OpenRun) -> None:
        state = operating.current_state(opened.run, opened.records)
        if state is not opened.run.state:
            self._ledger.update(opened, state=state)

    async def _record_command(
        self, opened: OpenRun, order: Order, by: str, message: str
    ) -> Command:
        run, name = opened.run, secrets.token_hex(6)
        between_turns = run.state in (State.ANSWERED, State.HALTED)
        command = Command(name, run.length, time.time(), order, by, message, between_turns)
        return await self._ledger.record(opened, slots.command(name), command)
