"""Sends conversations through a target, and counts the CPU that they cost it."""

import asyncio
import io
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from loopwarden.ledger.ledger import WRITE_BEHIND_S

HEADERS = {"Authorization": "Bearer dummy", "Content-Type": "application/json"}


class Spoilt(Exception):
    """The target did not do the work that is to be measured."""


@dataclass(frozen=True)
class Sample:
    cpu_ms: float
    """For each request."""
    mean_bytes: float


@asynccontextmanager
async def model(dialect):
    """An upstream that answers at once. Yields its base URL."""

    async def answer(request):
        async for _ in request.content.iter_any():
            pass
        return web.Response(body=dialect.reply, content_type="application/json")

    application = web.Application()
    application.router.add_post(f"/v1{dialect.path}", answer)
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()


async def measure(session, target, dialect, conversations, concurrency):
    sizes = []

    async def send(body):
        data = io.BytesIO(body) if len(body) > 1 << 20 else body  # aiohttp warns of large bytes.
        async with session.post(target.base_url + dialect.path, data=data, headers=HEADERS) as got:
            if await got.read() != dialect.reply:
                raise Spoilt(f"{target.name} did not relay the reply (status {got.status}).")
            if target.metrics_url and got.headers.get("x-loopwarden-action") != "forward":
                raise Spoilt("A healthy request was not supervised and forwarded.")

    async def agent(waiting):
        for conversation in waiting:
            for body in conversation.bodies():
                await send(body)
                sizes.append(len(body))

    for conversation in conversations:
        if conversation.past:
            await send(conversation.past)
    before = await _cpu_once_idle(target)
    waiting = iter(conversations)
    await asyncio.gather(*(agent(waiting) for _ in range(concurrency)))
    spent = await _cpu_once_idle(target) - before
    return Sample(1000 * spent / len(sizes), sum(sizes) / len(sizes))


async def check_nothing_failed_open(session, target):
    async with session.get(target.metrics_url) as answer:
        families = text_string_to_metric_families(await answer.text())
    lapses = next(family for family in families if family.name == "loopwarden_failed_open")
    if parts := [sample.labels["part"] for sample in lapses.samples if sample.value]:
        raise Spoilt(f"Loopwarden failed open: {', '.join(parts)}.")


async def _cpu_once_idle(target):
    """Waits for background writes, so that they count toward the requests that caused them."""
    spent = target.cpu_s()
    while True:
        await asyncio.sleep(1.2 * WRITE_BEHIND_S)
        before, spent = spent, target.cpu_s()
        if spent - before < 0.002:
            return spent
