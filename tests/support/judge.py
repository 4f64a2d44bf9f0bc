"""A scripted reviewer, on a socket of its own."""

import asyncio
import json

from tests.support.proxy import eventually
from tests.support.scripts import Move

ASSESSMENT = "It reads chapters that the task never asked for."
GUIDANCE = "Stop reading, and ship the release."
EXPLANATION = {"explanation": "It took the <b>error</b> for a passing one."}
APPRAISAL = {
    "done": "no",
    "assessment": "It never deployed.",
    "went_wrong": ["It ignored the error."],
    "lessons": ["Say who grants access."],
}


def verdict(status):
    return json.dumps({"status": status, "assessment": ASSESSMENT, "guidance": GUIDANCE})


class Judge:
    def __init__(self, server, proxy):
        self.server = server
        self._proxy = proxy
        self.says(verdict("ok"))

    @property
    def asked(self):
        return self.server.received

    @property
    def transcript(self):
        """The rows that it was last shown."""
        shown = self.server.last.messages[-1]["content"].partition("</transcript>")[0]
        return [json.loads(line) for line in shown.split("\n")[1:-1]]

    def says(self, *texts):
        """One for each question, and the last from then on."""
        self.server.script = lambda seen: Move(texts[min(len(self.asked), len(texts)) - 1])

    def waits(self):
        """It answers nothing until the event is set."""
        go = asyncio.Event()

        async def handler(request):
            await go.wait()
            return await self.server.play(request)

        self.server.handler = handler
        return go

    async def appoint(self, *, policy=(), upstream=(), default=(), sections=(), **settings):
        reviewer = {"upstream": "judge", "model": "small", "every": 5, **settings}
        config = {
            "upstreams": {
                "default": {"base_url": "$UPSTREAM", **dict(default)},
                "judge": {"base_url": self.server.url, **dict(upstream)},
            },
            "policies": {"default": {"watchers": {"reviewer": reviewer}, **dict(policy)}},
            **dict(sections),
        }
        await self._proxy.restart(json.dumps(config))

    async def is_asked(self, times=1):
        async def check():
            return len(self.asked) >= times

        await eventually(check)

    async def has_finished(self):
        async def check():
            return not self._proxy.service.gateway.reviews.running

        await eventually(check)
