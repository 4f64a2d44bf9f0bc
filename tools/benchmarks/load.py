"""Sends conversations through a target, and counts the CPU that they cost it."""

import asyncio
import io
import itertools
import time
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from aiohttp import ClientSession, TCPConnector

from tools.benchmarks.conversations import PLAIN, Conversation
from tools.benchmarks.model import serving_model
from tools.benchmarks.spellings import SAID
from tools.benchmarks.targets import KEY, PATIENCE_S, Spoilt, loopwarden, passthrough

HEADERS = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json", "X-Reply": ""}
LOOK_S = 0.1
IDLE_S = 0.002
"""A process that uses less CPU than this between two looks is idle."""
OPENED_AT_ONCE = 32


@dataclass(frozen=True)
class Sample:
    """For each request, or for each chunk."""

    cpu_ms: float
    redis_ms: float
    size: float
    count: int
    """Of the requests or chunks."""


class Load:
    """The model, and the agents that talk to it in one dialect."""

    def __init__(self, dialect, model, session, stack):
        self.dialect, self.model = dialect, model
        self._session, self._stack, self._seeds = session, stack, itertools.count()
        self._numbers = itertools.count()

    async def start(self, proxy, *arguments):
        """Starts a proxy, and warms it up."""
        target = await self._stack.enter_async_context(proxy(self.model.url, *arguments))
        await self.measure(target, self.conversations(2000, 8), 8)
        return target

    async def start_all(self, ledgers):
        """The yardstick, and then Loopwarden with each ledger."""
        return [await self.start(passthrough), *[await self.start(loopwarden, x) for x in ledgers]]

    def conversations(self, size, least, requests=0, habits=PLAIN):
        made = []
        while len(made) < least or sum(map(len, made)) < requests:
            made.append(Conversation(self.dialect, size, next(self._seeds), habits))
        return made

    async def send(self, target, exchange, actions=("forward",)):
        """Returns what Loopwarden did with it."""
        name = str(next(self._numbers))
        self.model.replies[name] = exchange.reply
        headers = {"X-Reply": name, **dict(exchange.headers)}
        async with await self._post(target, exchange.body, actions, headers) as answer:
            reply = await answer.read()
        if not (SAID.encode() in reply if target.rewrites else reply == exchange.reply):
            raise Spoilt(f"{target.name} did not relay the reply: {reply[:300]!r}")
        target.answered += 1
        return answer.headers.get("x-loopwarden-action")

    async def measure(self, target, conversations, concurrency):
        """With a warm cache."""
        if pasts := list(filter(None, (one.past for one in conversations))):
            await self.cost(target, [pasts], 1)
        return await self.cost(target, [one.exchanges() for one in conversations], concurrency)

    async def cost(self, target, runs, concurrency, actions=("forward",)):
        """The target must have settled, and is left so. A run is its exchanges."""
        sizes, waiting = [], iter(runs)

        async def agent():
            for exchange in itertools.chain.from_iterable(waiting):
                await self.send(target, exchange, actions)
                sizes.append(len(exchange.body))

        before = target.cpu_s()
        await asyncio.gather(*(agent() for _ in range(concurrency)))
        await settle(target)
        spent = (1000 * (now - then) for now, then in zip(target.cpu_s(), before, strict=True))
        return Sample(*(total / len(sizes) for total in (*spent, sum(sizes))), len(sizes))

    @asynccontextmanager
    async def streams(self, target, conversations):
        """Opens a stream for each, and yields their readers. The caller reads what it writes."""
        answers, waiting = [], iter(conversations)

        async def agent():
            for conversation in waiting:
                answers.append(answer := await self._post(target, conversation.typical()))
                await expect(answer.content, self.dialect.head)

        try:
            await asyncio.gather(*(agent() for _ in range(OPENED_AT_ONCE)))
            await settle(target)
            yield [answer.content for answer in answers]
        finally:
            self.model.end_streams()
        for answer in answers:
            if await answer.read() != self.dialect.tail:
                raise Spoilt(f"{target.name} did not relay the end of a stream.")
        target.answered += len(answers)
        await settle(target)

    def request(self, target, body, headers=()):
        """Sends a body, and checks nothing."""
        data = io.BytesIO(body) if len(body) > 1 << 20 else body  # aiohttp warns of large bytes.
        url = target.base_url + self.dialect.path
        return self._session.post(url, data=data, headers=HEADERS | dict(headers))

    async def _post(self, target, body, actions=("forward",), headers=()):
        answer = await self.request(target, body, headers)
        action = answer.headers.get("x-loopwarden-action")
        if not answer.ok or (target.store and action not in actions):
            start = await answer.content.read(300)
            raise Spoilt(f"{target.name} gave status {answer.status}, action {action}: {start!r}")
        return answer


@asynccontextmanager
async def loading(dialect):
    async with (
        serving_model() as model,
        AsyncExitStack() as stack,
        ClientSession(connector=TCPConnector(limit=0)) as session,
    ):
        yield Load(dialect, model, session, stack)


async def expect(reader, sent):
    if await reader.readexactly(len(sent)) != sent:
        raise Spoilt("A stream was changed on its way.")


async def settle(target):
    """Waits until the ledger's store holds every request, and the process has then gone idle."""
    deadline = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline:
        is_written, (before, _) = not await target.unwritten(), target.cpu_s()
        await asyncio.sleep(LOOK_S)
        if is_written and target.cpu_s()[0] - before < IDLE_S:
            return
    raise Spoilt(f"{target.name} did not settle: {await target.unwritten()} requests unwritten.")


def in_turn(targets, turn):
    """No target always goes first."""
    return targets[::-1] if turn % 2 else targets
