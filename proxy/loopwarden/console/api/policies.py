"""The policy in force for each key."""

from collections.abc import Callable

from aiohttp import web

from loopwarden.config.settings import DEFAULT, UNKNOWN, Settings
from loopwarden.console.wire import reply
from loopwarden.supervision.policy import Policy


class PolicyRoutes:
    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._settings = settings

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/api/policies", self._list)]

    async def _list(self, request: web.Request) -> web.Response:
        settings = self._settings()
        keys = [key.model_dump(include={"name", "policy", "upstream"}) for key in settings.keys]
        if settings.unknown_keys == "pass":
            keys.append({"name": UNKNOWN, "policy": DEFAULT, "upstream": DEFAULT})
        policies = {name: one.model_dump(mode="json") for name, one in settings.policies.items()}
        return reply(
            {
                "keys": keys,
                "policies": policies,
                "built_in": Policy().model_dump(mode="json"),
                "transcripts": settings.transcripts.model_dump(),
            }
        )
