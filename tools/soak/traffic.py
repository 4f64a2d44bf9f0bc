"""Agents, the model that answers them, and the faults of both. Each end checks the other."""

import asyncio
import json
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

import aiohttp
from aiohttp import web
from yarl import URL

from tests.support import chat, histories
from tests.support.rules import new_id
from tests.support.scripts import ERROR, PREFIX, Move, call

OPEN_KEY, GUARDED_KEY = "dummy-key-of-the-soak", "dummy-guarded-key-of-the-soak"
STYLES = ("chat", "responses", "messages", "chained")
STEPS = 12
STUCK_SHARE, FAULT_SHARE = 0.25, 0.1
FATAL = ("reset", "hang", "garbage", "cut", "overloaded", "leave", "leave_midway", "half_upload")
HARMLESS = ("drip", "slow_read")
"""The reply must still arrive whole."""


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

    run: "Run"
    fault: str | None
    arrived: asyncio.Event = field(default_factory=asyncio.Event)
    sent: bytes = b""
    reply: dict | None = None
    nudges: list = field(default_factory=list)


class Run:
    def __init__(self, rng):
        self.rng, self.name = rng, new_id("run")
        self.style, self.stream = rng.choice(STYLES), rng.random() < 0.5
        self.dialect = "responses" if self.style == "chained" else self.style
        self.key, self.is_stuck = rng.choice((OPEN_KEY, GUARDED_KEY)), rng.random() < STUCK_SHARE
        self.items, self.fields, self.stored = [chat.user(f"Ship {self.name}.")], {}, {}
        self.nudges = []

    def __str__(self):
        return f"{self.name} ({self.style}, stream={self.stream}, stuck={self.is_stuck})"

    def body(self):
        body = histories.request(self.dialect, self.items, stream=self.stream, **self.fields)
        return json.dumps(body).encode()

    def move(self, steps):
        if self.is_stuck:
            return call("deploy", target="production")
        return call("read", path=f"{self.name}/{steps}") if steps < STEPS else Move("Done.")

    def take(self, steps, reply=None):
        """Adds the step that the model has taken, with its result."""
        (asked,) = self.move(steps).calls
        words = ("".join(self.rng.choices("abcdefghijklmnop", k=7)) for _ in range(10))
        result = ERROR if self.is_stuck else " ".join(words) * self.rng.choice((1, 10, 100))
        is_chained = reply and self.style == "chained"
        name = reply["output"][0]["call_id"] if is_chained else new_id("call")
        step = histories.step(self.dialect, [(name, asked.tool, asked.arguments, result)])
        self.items = step[1:] if is_chained else self.items + step
        if is_chained:
            self.fields["previous_response_id"] = reply["id"]


class Traffic:
    def __init__(self, http, rate):
        self.tally, self.url = Tally(), URL()
        self._http, self._interval, self._next = http, 1 / rate, 0.0
        self._attempts, self._numbers = {}, count()

    async def fill_links(self, rng):
        """Sends the first request of a response chain, which leaves one link."""
        run = Run(rng)
        run.style, run.dialect = "chained", "responses"
        await self._try(Attempt(run, None))

    async def fill(self, rng):
        """Sends the last request of a healthy run alone, which fills caches quickly."""
        run = Run(rng)
        run.is_stuck = False
        for steps in range(STEPS):
            run.take(steps)
        await self._try(Attempt(run, None))

    async def play(self, rng):
        """One run, from its first request to its answer or its halt."""
        run, require = Run(rng), self.tally.require
        for steps in range(STEPS + 1):
            action, attempt = await self._ask(run)
            if action in (None, "halt"):
                break
            self._check_nudges(run, action, attempt)
            if run.move(steps).calls:
                run.take(steps, attempt.reply)
        if action and run.is_stuck:
            require(run.nudges, "lost nudges", f"{run} was never nudged")
            require(action == "halt", "missed halts", run)
        elif action:
            require(action == "forward" and not run.nudges, "failed requests", f"{run}: {action}")
        self.tally.counts["stuck runs" if run.is_stuck else "healthy runs"] += 1

    def _check_nudges(self, run, action, attempt):
        before, now = run.nudges, attempt.nudges
        is_kept = now[: len(before)] == before and len(now) == len(before) + (action == "nudge")
        self.tally.require(is_kept, "lost nudges", f"{run}: {action}, {before} became {now}")
        self.tally.counts["nudges"] += action == "nudge"
        self.tally.counts["nudges put back"] += len(before)
        run.nudges = now

    async def _ask(self, run):
        """Resends after each fault, as an SDK would."""
        while True:
            self._next = max(self._next + self._interval, time.monotonic())
            await asyncio.sleep(self._next - time.monotonic())
            is_faulty = run.rng.random() < FAULT_SHARE
            attempt = Attempt(run, run.rng.choice(FATAL + HARMLESS) if is_faulty else None)
            self.tally.counts["requests"] += 1
            self.tally.counts["faults"] += is_faulty
            action = await self._try(attempt)
            if attempt.fault not in FATAL:
                return action, attempt

    async def _try(self, attempt):
        """The proxy's action, or None if the request has failed."""
        run, number = attempt.run, str(next(self._numbers))
        self._attempts[number] = attempt
        try:
            status, action, raw = await self._send(attempt, number)
        except (aiohttp.ClientError, TimeoutError) as error:
            status, action, raw = type(error).__name__, None, b""
        finally:
            del self._attempts[number]
        is_good = status == 200 and (
            PREFIX.encode() in raw if action == "halt" else raw == attempt.sent
        )
        if attempt.fault in FATAL:
            is_hidden = status == 200 and not is_good
            self.tally.require(not is_hidden, "hidden faults", f"{run}: {attempt.fault}")
            return None
        detail = f"{run}: {attempt.fault}, {status}, {raw[:200]}"
        return action if self.tally.require(is_good, "failed requests", detail) else None

    async def _send(self, attempt, number):
        run, fault = attempt.run, attempt.fault
        url = self.url.with_path(histories.WIRES[run.dialect].PATH)
        headers = {"Authorization": f"Bearer {run.key}", "X-Attempt": number}
        if fault in ("leave", "half_upload"):
            await self._walk_away(attempt, url, headers)
            return None, None, b""
        async with self._http.post(url, data=run.body(), headers=headers) as response:
            if fault == "leave_midway":
                response.close()
                return None, None, b""
            raw = b""
            while piece := await response.content.read(200 if fault == "slow_read" else -1):
                raw += piece
                await asyncio.sleep(0.02 if fault == "slow_read" else 0)
            return response.status, response.headers.get("x-loopwarden-action"), raw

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
            return run.move(seen.steps)

        wire = histories.WIRES[run.dialect]
        attempt.reply = wire.answer(body, script, run.stored)
        reply = attempt.reply
        pieces = wire.stream(body, reply) if run.stream else [json.dumps(reply).encode()]
        return await _write(request, attempt, list(pieces))


async def _write(request, attempt, pieces):
    whole = attempt.sent = b"".join(pieces)
    kind = "text/event-stream" if attempt.run.stream else "application/json"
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
