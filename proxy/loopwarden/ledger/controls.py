"""Records what a person does to a run, so that any replica's gateway obeys it."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from loopwarden.dialects.bodies import dump
from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision import operating, receipts, slots, steering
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
from loopwarden.trajectory.transcript import CUT_LINE


class Missing(Exception):
    """There is no such run or hold."""


class Conflict(Exception):
    """It is too late for that."""


class Refused(Exception):
    """It cannot be done as it was asked for."""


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
        if outcome.remedy and outcome.remedy not in hold.remedies:
            raise Refused(receipts.NOT_ON_OFFER[outcome])
        decision = Decision(hold.id, time.time(), outcome, by, storable(message, ""))
        follow_up = operating.command_after(decision, hold)
        ahead: list[Command] = []
        if steering.decision_on(opened.records, hold) is None:
            # Before the decision, or the run's next request might come first.
            if follow_up and hold.waits:
                ahead.append(await self._append(opened, follow_up[0], by, follow_up[1]))
            if pause_again and outcome is not Outcome.STOP:
                ahead.append(await self._append(opened, Order.PAUSE, by))
        first = await self._ledger.decide(opened, hold, decision)
        self._update_state(opened)
        if first != decision:
            await self._withdraw(opened, ahead)
            raise Conflict(receipts.too_late(hold, first))
        if follow_up and not hold.waits:
            await self._append(opened, follow_up[0], by, follow_up[1])
        return decision

    async def command(self, run_id: str, order: Order, by: str, message: str = "") -> str:
        """Decides the hold that a run waits at, or leaves the command for its next request.

        Returns what it did, in words for the person.
        """
        opened, message = await self.run(run_id), storable(message, "")
        receipt = partial(receipts.for_command, order, opened.run.state, has_words=bool(message))
        if decided := operating.hold_decided_by(order, opened.records):
            hold, outcome = decided
            if order is Order.RESUME:
                pending = steering.pending(opened.records)
                await self._withdraw(opened, [one for one in pending if one.order is Order.PAUSE])
            with suppress(Conflict):
                await self.decide(hold.id, outcome, by, message)
                return receipt(decided_a_hold=True)
        if operating.has_just_decided(opened.run, opened.records, order, by, message):
            return receipts.GIVEN_ALREADY
        orders = [(order, message)]
        if message and order in (Order.PAUSE, Order.RESUME):
            orders = [(Order.NUDGE, message), (order, "")]
        added = [await self._append_if_new(opened, one, by, words) for one, words in orders]
        if added[-1]:
            return receipt(decided_a_hold=False)
        return receipts.WORDS_ADDED if any(added) else receipts.GIVEN_ALREADY

    async def adjust(
        self,
        run_id: str,
        layer: Mapping[str, Any],
        by: str,
        policy: Policy,
        resets: tuple[tuple[str, ...], ...] = (),
    ) -> Policy:
        """Lays settings over `policy`, for this run alone. Raises pydantic's `ValidationError`."""
        opened = await self.run(run_id)
        while True:  # Another person may take the number first.
            earlier = steering.by_time(opened.records, Adjustment)
            at, number = opened.run.length, len(earlier) + 1
            change = Adjustment(at, time.time(), by, dump(layer), resets=resets, number=number)
            result = adjusted(policy, [*earlier, change])
            change = replace(change, watchers=retuned(adjusted(policy, earlier), result))
            if await self._ledger.record(opened, slots.adjustment(str(number)), change) == change:
                return result

    async def edit_result(self, hold_id: str, call: int, text: str) -> None:
        """Replaces the `call`th result that the hold shows, on this and every later request."""
        opened, hold = await self._paused(hold_id)
        if not 0 <= call < len(hold.shown):
            raise Missing("This hold shows no such result.")
        if CUT_LINE in text and (hold.shown[call].result or "").endswith(CUT_LINE):
            if call not in hold.rests:
                raise Refused(
                    "This result is too long to edit in part. "
                    "Remove the line about the rest, to replace all of it."
                )
            text = text.replace(CUT_LINE, hold.rests[call], 1)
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
        if decision := steering.decision_on(opened.records, hold):
            raise Conflict(receipts.too_late(hold, decision))
        if not hold.waits or hold.kind is HoldKind.TOOL:
            raise Conflict("The model has already been asked at this step.")
        return opened, hold

    def _update_state(self, opened: OpenRun) -> None:
        state = operating.current_state(opened.run, opened.records)
        if state is not opened.run.state:
            self._ledger.update(opened, state=state)

    async def _append(self, opened: OpenRun, order: Order, by: str, message: str = "") -> Command:
        while not await self._store(opened, command := _next_command(opened, order, by, message)):
            pass  # Another person has taken that number.
        return command

    async def _append_if_new(self, opened: OpenRun, order: Order, by: str, message: str) -> bool:
        while True:
            command = _next_command(opened, order, by, message)
            if operating.is_given_already(command, opened.records):
                return False
            if await self._store(opened, command):
                return True

    async def _store(self, opened: OpenRun, command: Command) -> bool:
        """Whether it is the first with its number, which orders the commands of all replicas."""
        run = opened.run
        if command.order is Order.RESUME and run.state is State.HALTED and run.is_at_opening:
            # No reply shows whose run it is, so it takes the next request that opens alike.
            self._ledger.reindex(opened, answered=0, given=0, updated=command.time)
        return await self._ledger.record(opened, slots.command(command.id), command) == command

    async def _withdraw(self, opened: OpenRun, commands: Sequence[Command]) -> None:
        for command in commands:
            withdrawn = Applied(opened.run.length, opened.run.steps, sent=False)
            await self._ledger.record(opened, slots.applied(command.id), withdrawn)


def _next_command(opened: OpenRun, order: Order, by: str, message: str) -> Command:
    run, number = opened.run, steering.last_number(opened.records) + 1
    between_turns = run.state in (State.ANSWERED, State.HALTED)
    return Command(str(number), run.length, time.time(), order, by, message, between_turns, number)
