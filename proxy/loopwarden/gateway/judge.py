"""Reaches a request's verdict, from its trajectory, its policy and its run's records."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from loopwarden.dialects.sizes import SLICE_ENTRIES
from loopwarden.gateway.editor import Editor
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.holds import Holder
from loopwarden.gateway.recording.journal import Journal
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision import laps, steering
from loopwarden.supervision.adjustments import adjusted
from loopwarden.supervision.holding import Paused, breakpoint_in
from loopwarden.supervision.records import (
    PERSON,
    Adjustment,
    Applied,
    Command,
    HoldKind,
    Order,
    Stop,
)
from loopwarden.supervision.runs import State, previous_length
from loopwarden.supervision.supervisor import Supervisor
from loopwarden.supervision.verdict import Finding, strongest
from loopwarden.telemetry.logs import Lapses
from loopwarden.watchers.base import Action
from loopwarden.watchers.evidence import Evidence, Stated

LOOK_AGAIN = "A person watching this run asks you to check that your approach is working."
_FIRST = 1 << 30  # What a person has said outranks any watcher.


class Adviser(Protocol):
    """Runs the watchers that need I/O, or more than a trajectory."""

    name: str

    async def advise(self, exchange: Exchange, findings: list[Finding]) -> list[Finding]:
        """The request's findings, given those so far."""


class Judge:
    def __init__(
        self,
        ledger: Ledger,
        editor: Editor,
        holder: Holder,
        journal: Journal,
        lapses: Lapses,
        advisers: Sequence[Adviser],
    ) -> None:
        self._ledger = ledger
        self._editor = editor
        self._holder = holder
        self._journal = journal
        self._lapses = lapses
        self._advisers = advisers

    async def judge(self, exchange: Exchange) -> None:
        """Sets the exchange's finding, its action and its edits."""
        records = exchange.position.opened.records
        commands = steering.pending(records) if records and exchange.is_step else []
        for command in commands:
            # A resend goes back to the hold that it had, and would take a pause along unheeded.
            is_early = command.order is Order.PAUSE and steering.holds_at(records, exchange.at)
            if command.order is not Order.NUDGE and not is_early:
                self._carry_out(exchange, command)
        await self._supervise(exchange)
        self._journal.assign_group(exchange)
        findings = [exchange.supervisor.stalls.finding, exchange.supervisor.limits.finding]
        if records:
            self._editor.put_back(exchange)
            findings.append(self._recall(exchange))
        if exchange.policy.breakpoints.is_set and not steering.is_resumed_at(records, exchange.at):
            entries = exchange.history.entries
            findings.append(
                breakpoint_in(entries[previous_length(entries) :], exchange.policy.breakpoints)
            )
        if found := await self._advised(exchange, [finding for finding in findings if finding]):
            await self._act(exchange, found)
        for command in commands:
            if command.order is Order.NUDGE and exchange.action is not Action.HALT:
                await self._deliver(exchange, command)
        if exchange.is_step:
            self._journal.judged(exchange)

    async def stop(self, exchange: Exchange, watcher: str, evidence: Evidence) -> None:
        """Halts a run for a reason that its history will not show, so it is recorded."""
        self._note_stop(exchange, watcher, evidence.observation(), time.time())
        exchange.finding = Finding(watcher, Action.HALT, evidence, since=exchange.at)
        exchange.action = Action.HALT
        self._journal.intervened(exchange, exchange.finding)
        self._journal.set_state(exchange, State.HALTED)
        await self._ledger.try_to_save(exchange.position.opened)

    async def _supervise(self, exchange: Exchange) -> None:
        opened, policy = exchange.position.opened, exchange.caller.policy
        records = opened.records
        approvals = steering.approvals(records) if records else []
        changes = steering.by_time(records, Adjustment) if records else []
        kept = opened.supervisor
        basis = (policy, len(changes), opened.lost, opened.run.summary_prompts)
        if kept is None or opened.basis != basis or kept.approvals != approvals:
            opened.basis = basis
            policy = adjusted(policy, changes) if changes else policy
            kept = Supervisor(policy, self._lapses.watcher_crashed, opened.lost, approvals)
        exchange.supervisor = opened.supervisor = kept
        entries = laps.as_folded(
            opened.entries[: exchange.at - opened.lost], opened.run, opened.lost
        )
        for stop in range(kept.folded - kept.lost + SLICE_ENTRIES, len(entries), SLICE_ENTRIES):
            kept.advance(entries[:stop], opened.run.gaps)
            await asyncio.sleep(0)
        kept.advance(entries, opened.run.gaps)

    async def _advised(self, exchange: Exchange, findings: list[Finding]) -> list[Finding]:
        for adviser in self._advisers if exchange.is_step else ():
            try:
                findings = await adviser.advise(exchange, findings)
            except Exception as error:
                self._lapses.watcher_crashed(adviser.name, error)
        return findings

    def _recall(self, exchange: Exchange) -> Finding | None:
        """What people have said, which the request does not show."""
        records = exchange.position.opened.records
        if stop := steering.standing_stop(records, exchange.supervisor.turn_began):
            evidence = Stated(stop.observation)
            return Finding(stop.watcher, Action.HALT, evidence, priority=_FIRST, since=stop.at)
        step_began = exchange.at - exchange.history.entries[-1].part
        if pause := steering.pause_since(records, max(step_began, exchange.supervisor.turn_began)):
            return Finding(PERSON, Action.ASK, Paused(pause.by), priority=_FIRST)
        return None

    async def _act(self, exchange: Exchange, findings: list[Finding]) -> None:
        marked = [replace(one, shadow=exchange.shadows(one)) for one in findings]
        binding = [one for one in marked if not one.shadow]
        shadowed = strongest(*(one for one in marked if one.shadow))
        verdict = strongest(*binding)
        exchange.finding = verdict or shadowed
        if shadowed and exchange.is_step:
            self._journal.intervened(exchange, shadowed)
        # A nudge arises once, so it is not lost to another nudge, or to a hold that may go on.
        for one in () if verdict is None or verdict.action is Action.HALT else binding:
            if one.action is Action.NUDGE and not await self._editor.nudge_about(exchange, one):
                verdict = None if one is verdict else verdict
            elif one is not verdict and one.action.strength <= Action.NUDGE.strength:
                self._journal.intervened(exchange, one)
        for one in binding:
            if one.watcher == HoldKind.CHECK_IN and one.action in (Action.NOTIFY, Action.NUDGE):
                self._holder.show_card(exchange, one)
        if verdict and exchange.is_step:
            exchange.action = verdict.action
            if verdict.action is not Action.ASK:  # A hold is recorded when it opens.
                self._journal.intervened(exchange, verdict)

    def _carry_out(self, exchange: Exchange, command: Command) -> None:
        self._mark(exchange, command)
        if command.order is Order.STOP:
            words = f"The run was stopped by {command.by}"
            words += f": {command.message.rstrip('.')}" if command.message else ""
            self._note_stop(exchange, PERSON, words, command.time)

    async def _deliver(self, exchange: Exchange, command: Command) -> None:
        if exchange.supervisor.turn_began > command.at and not command.between_turns:
            self._mark(exchange, command, sent=False)  # The model has answered first.
            return
        is_due = exchange.at > command.at or exchange.position.opened.run.state is State.HALTED
        if is_due and await self._editor.nudge(exchange, command.message or LOOK_AGAIN, command.id):
            self._mark(exchange, command)
            finding = Finding(PERSON, Action.NUDGE, Stated(f"Nudged by {command.by}"))
            self._journal.intervened(exchange, finding, command.id)
            if exchange.action.strength < Action.NUDGE.strength:
                exchange.finding, exchange.action = finding, Action.NUDGE

    def _mark(self, exchange: Exchange, command: Command, sent: bool = True) -> None:
        done = Applied(exchange.at, exchange.position.step, sent)
        self._ledger.note(exchange.position.opened, f"applied:{command.id}", done)

    def _note_stop(self, exchange: Exchange, watcher: str, words: str, when: float) -> None:
        opened = exchange.position.opened
        occasion = when if watcher == PERSON else steering.last_resumed(opened.records)
        stop = Stop(exchange.at, when, watcher, words)
        self._ledger.note(opened, f"stop:{exchange.at}:{occasion}", stop)
