"""The route that asks the reviewer about a run or a step."""

from aiohttp import web
from msgspec.structs import asdict
from pydantic import Field

from loopwarden.console.api.schema import OpinionView
from loopwarden.console.auth import CALLER
from loopwarden.console.http import ApiError, json_response, parse_body
from loopwarden.ledger.ledger import Ledger
from loopwarden.reviewer.client import NoOpinion
from loopwarden.reviewer.consulting import Reviewer
from loopwarden.reviewer.opinions import Opinions
from loopwarden.telemetry.metrics import ReviewResult
from loopwarden.watchers.base import Section

_STATUSES = {ReviewResult.BUSY: 429, ReviewResult.TIMEOUT: 504}


class ReviewBody(Section, frozen=True, extra="ignore"):
    again: bool = False


class WhyBody(ReviewBody, frozen=True, extra="forbid"):
    step: int = Field(ge=1, strict=True)


class OpinionRoutes:
    def __init__(self, ledger: Ledger, reviewer: Reviewer) -> None:
        self._opinions = Opinions(ledger, reviewer)

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/api/runs/{id}/{question:why|review}", self._ask)]

    async def close(self) -> None:
        await self._opinions.close()

    async def _ask(self, request: web.Request) -> web.Response:
        run_id, by = request.match_info["id"], request[CALLER].name
        try:
            if request.match_info["question"] == "review":
                again = (await parse_body(request, ReviewBody)).again
                opinion = await self._opinions.review(run_id, by, again=again)
            else:
                body = await parse_body(request, WhyBody)
                opinion = await self._opinions.why(run_id, body.step, by, again=body.again)
        except NoOpinion as failure:
            raise ApiError(_STATUSES.get(failure.result, 502), str(failure)) from None
        return json_response(OpinionView(**asdict(opinion)))
