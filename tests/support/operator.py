"""A person at the operators' API, and the agents that run while they think."""

import asyncio
import json

from tests.support.proxy import PATIENCE_S, eventually


def policy(**settings):
    """A configuration whose default policy has these settings."""
    return json.dumps({"policies": {"default": settings}})


class Operator:
    def __init__(self, proxy):
        self._proxy = proxy
        self._tasks = []

    def spawn(self, work):
        self._tasks.append(asyncio.ensure_future(asyncio.wait_for(work, PATIENCE_S)))
        return self._tasks[-1]

    def start(self, agent, requests=100):
        """Runs an agent in the background, until the test ends at the latest."""
        return self.spawn(agent.run(requests))

    async def leave(self, running):
        """The agent hangs up. Starting it again resends its request."""
        running.cancel()
        await asyncio.wait([running])
        await self.waiting(0)

    async def close(self):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def waiting(self, count):
        """Returns once this many requests are parked."""

        async def reached():
            return await self._proxy.metric("open_holds") == count

        await eventually(reached)

    async def holds(self):
        """The open holds, and the cards of check-ins that do not wait."""
        listed = await self._ok("holds")
        return listed["holds"] + listed["cards"]

    async def hold(self):
        """Waits for one."""
        await eventually(self.holds)
        return (await self.holds())[0]

    async def state(self, run):
        return (await self._ok(f"runs/{run}"))["state"]

    async def commands(self, run):
        return [one["status"] for one in (await self._ok(f"runs/{run}"))["commands"]]

    async def decide(self, hold, decision, message=None, *, step=False, **options):
        body = {"decision": decision, "message": message, "step": step}
        return await self._proxy.api(f"holds/{hold['id']}", body, **options)

    async def edit(self, hold, call, text):
        return await self._proxy.api(f"holds/{hold['id']}/result", {"call": call, "text": text})

    async def preview(self, hold):
        return (await self._ok(f"holds/{hold['id']}/preview", {}))["preview"]

    async def command(self, run, command, message=None):
        await self._ok(f"runs/{run}/commands", {"command": command, "message": message})

    async def adjust(self, run, **settings):
        await self._ok(f"runs/{run}/settings", settings)

    async def _ok(self, path, body=None):
        reply = await self._proxy.api(path, body)
        assert reply.status == 200, reply.raw
        return reply.body
