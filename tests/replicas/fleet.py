"""Replicas on one Redis, behind a round-robin balancer."""

import asyncio
from contextlib import suppress

from aiohttp import web

from loopwarden.service import listen
from tests.support.agent import Agent
from tests.support.clock import Clock
from tests.support.operator import Operator
from tests.support.proxy import Proxy, eventually, http_session


class Balancer:
    """Sends each request to the next of `targets`, and relays its reply as it comes."""

    def __init__(self, http, targets):
        self.targets, self.served = targets, []
        self._http = http

    async def start(self, stack):
        application = web.Application()
        application.router.add_route("*", "/{path:.*}", self._relay)
        self.url = str(await listen(stack, application, "127.0.0.1", 0))
        return self

    async def _relay(self, request):
        self.served.append(self.targets[len(self.served) % len(self.targets)])
        url, body = self.served[-1] + request.raw_path, await request.read()
        async with self._http.post(url, headers=request.headers, data=body) as theirs:
            ours = web.StreamResponse(status=theirs.status, headers=theirs.headers)
            with suppress(ConnectionError):
                await ours.prepare(request)
                async for chunk in theirs.content.iter_any():
                    await ours.write(chunk)
        return ours


class Fleet:
    def __init__(self, stack, folder, upstream_url, server):
        self.server, self.replicas = server, []
        self.clock = Clock()
        self._stack, self._folder, self._upstream_url = stack, folder, upstream_url

    async def start(self, config=None):
        self._http = await self._stack.enter_async_context(http_session())
        for name in "ab":
            self.replicas.append(await self.proxy(name, config, self.server.url))
        targets = [one.url for one in self.replicas]
        self.balancer = await Balancer(self._http, targets).start(self._stack)
        return self.replicas

    async def proxy(self, name, config=None, store=None):
        """Without a store, it stands alone on SQLite."""
        (self._folder / name).mkdir()
        proxy = Proxy(self._folder / name, self._upstream_url, self._http)
        proxy.store = store or proxy.store
        proxy.clock = self.clock
        self._stack.push_async_callback(proxy.stop)
        return await proxy.start(config)

    def agent(self, through=None, **options):
        agent = Agent((through or self.balancer).url, **options)
        self._stack.push_async_callback(agent.client.close)
        return agent

    def operator(self, replica):
        operator = Operator(replica)
        self._stack.push_async_callback(operator.close)
        return operator

    async def metric(self, name, **labels):
        return sum(await asyncio.gather(*(one.metric(name, **labels) for one in self.replicas)))

    async def store_is(self, *, up):
        async def agreed():
            return await self.metric("store_up") == up * len(self.replicas)

        await eventually(agreed)

    async def empty_the_store(self):
        """Returns once every replica has found it back."""
        self.server.kill()
        await self.store_is(up=False)
        self.server.start()
        await self.store_is(up=True)
