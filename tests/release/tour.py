"""Uses every route of a running proxy, and notes the outline of each answer."""

import asyncio
import json
from hashlib import sha256

from prometheus_client.parser import text_string_to_metric_families

from tests.release.comparing import shape
from tests.support import chat
from tests.support.judge import APPRAISAL, EXPLANATION
from tests.support.scripts import Move, stuck

POLICIES = {
    "plain": {"watchers": {"reviewer": {"enabled": False, "upstream": "default", "model": "m"}}},
    "trial": {"mode": "shadow"},
    "control": {"control_group": 1},
    "mended": {"repairs": {"missing_results": True}},
    "desk": {"breakpoints": {"on_error": True}},
    "carded": {"watchers": {"check_in": {"after": 1, "action": "notify"}}},
    "guarded": {"tools": {"deny": ["deploy"]}},
}
CONFIG = {
    "policies": POLICIES,
    "keys": [
        {"name": name, "policy": name, "sha256": sha256(f"dummy-{name}".encode()).hexdigest()}
        for name in POLICIES
    ],
    "unknown_keys": "reject",
    "prices": {"scripted": {"input": 1, "output": 1}},
}


class Tour:
    def __init__(self, proxy, upstream):
        self.routes, self.headers, self.metrics = set(), set(), set()
        self._proxy, self._upstream = proxy, upstream

    async def take(self):
        self._upstream.script = stuck
        runs = {key: await self._loop(key) for key in ("plain", "trial", "control")}
        await self._send("plain", [chat.user("Help.")], {"x-loopwarden-parent": runs["plain"]})
        await self._send("plain", [chat.user("Name it.")], {"x-loopwarden-run": "nightly"})
        await self._send("stranger", chat.loop(0))
        for key, messages in {
            "mended": [*chat.loop(1)[:-1], chat.user("Go on.")],
            "carded": chat.loop(1),
            "guarded": chat.loop(0),
        }.items():
            await self._send(key, messages[:1])
            runs[key] = await self._send(key, messages)
        runs["desk"] = await self._decide_a_hold()
        await self._steer(runs["plain"])
        await self._read(runs.values())
        return self

    async def _send(self, key, messages, headers=()):
        headers = {"Authorization": f"Bearer dummy-{key}", **dict(headers)}
        url, body = self._proxy.url + chat.PATH, {"model": "scripted", "messages": messages}
        async with self._proxy.http.post(url, json=body, headers=headers) as reply:
            where = f"{key}, {len(messages)} messages:"
            self.headers |= {f"{where} {reply.status}", *shape(await reply.json(), where)}
        for name, value in reply.headers.items():
            if name.lower().startswith("x-"):
                is_id = name.lower() == "x-loopwarden-run"
                self.headers.add(f"{where} {name.lower()} {'' if is_id else value}")
        return reply.headers.get("x-loopwarden-run")

    async def _loop(self, key):
        return [await self._send(key, chat.loop(steps)) for steps in range(9)][-1]

    async def _call(self, route, body=None, *, status=200, query="", **values):
        method, path = route.split()
        reply = await self._proxy.admin(method, path.format(**values) + query, body)
        assert reply.status == status, (route, reply.raw)
        self.routes |= {route, *(f"{route} sends {name.lower()}" for name in reply.headers)}
        if "json" in reply.headers.get("Content-Type", ""):
            self.routes |= shape(reply.body, f"{route} {status} ")
        return reply

    async def _decide_a_hold(self):
        await self._send("desk", chat.loop(0))
        held = asyncio.create_task(self._send("desk", chat.loop(1)))
        hold = (await self._proxy.hold_of("desk"))["id"]
        await self._call("POST /api/holds/{id}/result", {"call": 0, "text": "It works."}, id=hold)
        await self._call("POST /api/holds/{id}/preview", {}, id=hold)
        await self._call("GET /api/holds")
        await self._scrape()
        decision = {"decision": "nudge", "message": "Look first.", "step": False}
        await self._call("POST /api/holds/{id}", decision, id=hold)
        await self._call("POST /api/holds/{id}", decision, id=hold, status=409)
        await self._call("GET /api/holds/{id}", id=hold)
        return await held

    async def _steer(self, run):
        for name in ("resume", "nudge", "pause", "stop"):
            command = {"command": name, "message": "Look first."}
            await self._call("POST /api/runs/{id}/commands", command, id=run)
        await self._call("POST /api/runs/{id}/commands", {"command": "dance"}, id=run, status=400)
        settings = {
            "check_in": {"after": 20},
            "budget": {"rounds": 200},
            "breakpoints": {"after": ["deploy"]},
            "tools": {"ask": ["deploy"]},
        }
        await self._call("POST /api/runs/{id}/settings", settings, id=run)
        self._upstream.script = lambda seen: Move(json.dumps(EXPLANATION))
        await self._call("POST /api/runs/{id}/why", {"step": 2}, id=run)
        self._upstream.script = lambda seen: Move(json.dumps(APPRAISAL))
        await self._call("POST /api/runs/{id}/review", {}, id=run)

    async def _read(self, runs):
        for run in runs:
            await self._call("GET /api/runs/{id}", id=run)
            await self._call("GET /api/runs/{id}/tree", id=run)
            await self._call("GET /api/runs/{id}/timeline/{at}", id=run, at=1)
        await self._call("GET /api/runs/{id}", id="0" * 16, status=404)
        cursor = (await self._call("GET /api/runs", query="?limit=1")).body["next"]
        await self._call("GET /api/runs", query=f"?cursor={cursor}")
        found = await self._call("GET /api/runs", query="?key=trial&state=running&watcher=repeat")
        assert [run["key"] for run in found.body["runs"]] == ["trial"]
        for path in ("spend", "groups", "policies"):
            await self._call(f"GET /api/{path}")
        for method in ("POST", "GET", "DELETE"):
            await self._call(f"{method} /api/session")
        for path in ("/", "/healthz", "/readyz"):
            await self._call(f"GET {path}")
        await self._scrape()

    async def _scrape(self):
        text = (await self._call("GET /metrics")).raw.decode()
        for family in text_string_to_metric_families(text):
            self.metrics.add(f"{family.name} is a {family.type}")
            for sample in family.samples:
                self.metrics.add(sample.name)
                self.metrics |= {f"{sample.name} {n}={one}" for n, one in sample.labels.items()}
