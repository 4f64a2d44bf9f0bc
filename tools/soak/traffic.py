"""Agents, the model that answers them, and the faults of both. Each end checks the other."""

import asyncio
import json
import re
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

import aiohttp
from aiohttp import web
from yarl import URL

from tests.support import histories
from tests.support.scripts import PREFIX, Move
from tools.soak.runs import KEYS, REMEDIES, STEPS, Opening, Run

FAULT_SHARE = 0.1
FLEET_SHARE, FLEET = 0.05, 8
FATAL = ("reset", "hang", "garbage", "cut", "overloaded", "leave", "leave_midway", "half_upload")
HARMLESS = ("drip", "slow_read")
"""The reply must still arrive whole."""

RUN_ID = "x-loopwarden-run"
_CALL_ID = re.compile(rb'"((?:call|toolu)_m\d+)"')
_REPLY_ID = re.compile(rb'"(resp_\w+)"')


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    problems: list = field(default_factory=list)

    def require(self, condition, kind, detail):
        if not condition:
            self.counts[kind] += 1
            self.problems.append(f"{kind}: {detail}")
        return condition


@dataclass
class Attempt:
    """One try of a request, as both ends know it."""

    run: Run
    fault: str | None
    arrived: asyncio.Event = field(default_factory=asyncio.Event)
    sent: bytes = b""
    move: Move = field(default_factory=Move)
    nudges: list = field(default_factory=list)
    action: str | None = None
    run_id: str = ""
    received: bytes = b""

    @property
    def call_id(self):
        return _CALL_ID.search(self.sent)[1].decode()

    @property
    def reply_id(self):
        """The one that the client was shown, which after a veto may not be the model's last."""
        shown = _REPLY_ID.findall(self.received)
        return shown[-1].decode() if shown else None

    def has_arrived(self, action, raw):
        """Only a remedy may spell the model's reply anew, and it must keep the call."""
        if action == "halt":
            return PREFIX.encode() in raw
        if action in REMEDIES and self.move.calls:
            return f'"{self.call_id}"'.encode() in raw and raw.rstrip().endswith((b"}", b"[DONE]"))
        return raw == self.sent


class Traffic:
    def __init__(self, http, rate):
        self.tally, self.url = Tally(), URL()
        self.steps = {}
        """By the proxy's id, how many steps each finished run has shown it."""
        self._http, self._interval, self._next = http, 1 / rate, 0.0
        self._attempts, self._numbers = {}, count()

    async def launch(self, rng):
        """Plays one run, or a fleet of look-alikes at once."""
        opening, size = Opening.any(rng), FLEET if rng.random() < FLEET_SHARE else 1
        self.tally.counts["runs in fleets"] += size if size > 1 else 0
        await asyncio.gather(*(self._play(Run(opening, rng)) for _ in range(size)))

    async def _play(self, run):
        """From its first request to its answer or its halt."""
        for _ in range(STEPS + 1):
            attempt = await self._ask(run)
            if attempt.action is None:
                return
            run.actions.append(attempt.action)
            run.ids.add(attempt.run_id)
            if attempt.action == "halt":
                break
            self._check_nudges(run, attempt)
            if attempt.move.calls:
                run.take(attempt.move, attempt.call_id, attempt.reply_id)
        self._check_outcome(run)
        self._check_identity(run)

    def _check_nudges(self, run, attempt):
        before, now, action = run.nudges, attempt.nudges, attempt.action
        is_as_many = len(now) == len(before) + (action == "nudge") or action in REMEDIES
        is_kept = now[: len(before)] == before and is_as_many
        self.tally.require(is_kept, "lost nudges", f"{run}: {action}, {before} became {now}")
        self.tally.counts["nudges"] += action == "nudge"
        self.tally.counts["nudges put back"] += len(before)
        run.nudges = now

    def _check_outcome(self, run):
        require, detail = self.tally.require, f"{run}: {run.actions}"
        if not run.begins_stuck:
            require(set(run.actions) == {"forward"} and not run.nudges, "false alarms", detail)
            self.tally.counts["healthy runs"] += 1
            return
        require(run.nudges, "lost nudges", detail)
        if run.cure:
            require(run.cure in run.actions and "halt" not in run.actions, "missed cures", detail)
        else:
            require(run.actions[-1] == "halt", "missed halts", detail)
        self.tally.counts[f"cured by {run.cure}" if run.cure else "halted runs"] += 1

    def _check_identity(self, run):
        """Each agent has one run, and has it to itself."""
        is_own = len(run.ids) == 1 and run.ids.isdisjoint(self.steps)
        self.tally.require(is_own, "confused runs", f"{run}: {run.ids}")
        self.steps.update(dict.fromkeys(run.ids, len(run.actions) - 1))

    async def _ask(self, run):
        """Resends after each fault, as an SDK would."""
        while True:
            self._next = max(self._next + self._interval, time.monotonic())
            await asyncio.sleep(self._next - time.monotonic())
            is_faulty = run.rng.random() < FAULT_SHARE
            attempt = Attempt(run, run.rng.choice(FATAL + HARMLESS) if is_faulty else None)
            self.tally.counts["requests"] += 1
            self.tally.counts["faults"] += is_faulty
            await self._try(attempt)
            if attempt.fault not in FATAL:
                return attempt

    async def _try(self, attempt):
        """Leaves `attempt.action` at None if the request has failed."""
        run, number = attempt.run, str(next(self._numbers))
        self._attempts[number] = attempt
        try:
            status, headers, raw = await self._send(attempt, number)
        except (aiohttp.ClientError, TimeoutError) as error:
            status, headers, raw = type(error).__name__, {}, b""
        finally:
            del self._attempts[number]
        action = headers.get("x-loopwarden-action")
        is_good = status == 200 and attempt.has_arrived(action, raw)
        detail = f"{run}: {attempt.fault}, {status}, {action}, {raw[-300:]}"
        if attempt.fault in FATAL:
            is_hidden = status == 200 and not is_good and b'"error"' not in raw
            self.tally.require(not is_hidden, "hidden faults", detail)
        elif self.tally.require(is_good, "failed requests", detail):
            attempt.action, attempt.run_id, attempt.received = action, headers[RUN_ID], raw

    async def _send(self, attempt, number):
        run, fault = attempt.run, attempt.fault
        url = self.url.with_path(histories.WIRES[run.dialect].PATH)
        headers = {"Authorization": f"Bearer {KEYS[run.opening.key]}", "X-Attempt": number}
        if fault in ("leave", "half_upload"):
            await self._walk_away(attempt, url, headers)
            return None, {}, b""
        async with self._http.post(url, data=run.body(), headers=headers) as response:
            if fault == "leave_midway":
                response.close()
                return None, {}, b""
            raw = b""
            while piece := await response.content.read(200 if fault == "slow_read" else -1):
                raw += piece
                await asyncio.sleep(0.02 if fault == "slow_read" else 0)
            return response.status, response.headers, raw

    async def _walk_away(self, attempt, url, headers):
        body = attempt.run.body()
        fields = {"Host": "proxy", "Content-Length": len(body), **headers}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        _, writer = await asyncio.open_connection(url.host, url.port)
        writer.write(f"POST {url.path} HTTP/1.1\r\n{head}\r\n".encode())
        writer.write(body if attempt.fault == "leave" else body[: len(body) // 2])
        with suppress(TimeoutError):
            await asyncio.wait_for(attempt.arrived.wait(), 0.2)
        writer.transport.abort()

    async def answer(self, request):
        """The model's side."""
        attempt = self._attempts.get(request.headers["X-Attempt"])
        if attempt is None:  # Its client has gone.
            return web.Response(status=499)
        run, fault, body = attempt.run, attempt.fault, await request.json()
        attempt.arrived.set()
        if fault in ("hang", "leave"):
            await asyncio.Event().wait()
        if fault in ("reset", "garbage"):
            request.transport.write(b"\x00\xff not HTTP\r\n\r\n" * (fault == "garbage"))
            request.transport.abort()
        if fault in ("reset", "garbage", "overloaded"):
            return web.json_response({"error": {"message": "Overloaded."}}, status=529)

        def script(seen):
            attempt.nudges = [(at, text) for at, text in enumerate(seen.texts) if PREFIX in text]
            attempt.move = run.move(seen)
            return attempt.move

        wire = histories.WIRES[run.dialect]
        reply = wire.answer(body, script, run.stored)
        pieces = wire.stream(body, reply) if body.get("stream") else [json.dumps(reply).encode()]
        return await _write(request, attempt, list(pieces))


async def _write(request, attempt, pieces):
    whole = attempt.sent = b"".join(pieces)
    kind = "text/event-stream" if attempt.run.opening.stream else "application/json"
    response = web.StreamResponse(headers={"Content-Type": kind})
    if attempt.fault:
        pieces = [whole[at : at + 97] for at in range(0, len(whole), 97)]
    with suppress(ConnectionError):
        await response.prepare(request)
        for piece in pieces[: len(pieces) // 2] if attempt.fault == "cut" else pieces:
            await response.write(piece)
            await asyncio.sleep(0.01 if attempt.fault else 0)
        if attempt.fault == "cut":
            request.transport.abort()
    return response
