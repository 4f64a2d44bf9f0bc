"""Health checks and metrics. They show no transcript text."""

from collections.abc import Awaitable, Callable

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from loopwarden.telemetry.metrics import Metrics

METRICS = "/metrics"


def routes(
    metrics: Metrics, is_ready: Callable[[], bool], update_gauges: Callable[[], Awaitable[None]]
) -> list[web.RouteDef]:
    async def health(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(request: web.Request) -> web.Response:
        # The store is left out on purpose: its outage would make every replica unready at once.
        return web.Response(text="ok\n") if is_ready() else web.Response(status=503, text="no\n")

    async def scrape(request: web.Request) -> web.Response:
        await update_gauges()
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=generate_latest(metrics.registry), headers=headers)

    return [web.get("/healthz", health), web.get("/readyz", readiness), web.get(METRICS, scrape)]
