"""Asking the reviewer about a run, and what it has said."""

from aiohttp import web
from msgspec.structs import asdict
from pydantic import Field

from loopwarden.console.api.views import View
from loopwarden.console.door import PERSON
from loopwarden.console.wire import Refusal, body_of, reply
from loopwarden.ledger.ledger import Ledger
from loopwarden.reviewer.client import NoOpinion
from loopwarden.reviewer.consulting import Reviewer
from loopwarden.reviewer.opinions import Opinions, can_be_asked
from loopwarden.supervision.policy import Policy
from loopwarden.supervision.records import Opinion, Review
from loopwarden.supervision.slots import Records
from loopwarden.supervision.steering import by_time
from loopwarden.telemetry.metrics import ReviewResult
from loopwarden.watchers.base import Section

LABEL = "A model's opinion, which may be wrong"

_STATUSES = {ReviewResult.BUSY: 429, ReviewResult.TIMEOUT: 504}


class WhyBody(Section, frozen=True):
    step: int = Field(ge=1, strict=True)


def opinions_of(ledger: Ledger, policy: Policy, records: Records) -> View:
    """Part of a run's view. Opinions retell the transcript, and are shown only where that is."""
    is_readable = ledger.transcripts.limit > 0
    return {
        "can_ask": is_readable and can_be_asked(policy),
        "opinions": [_view(one) for one in by_time(records, Opinion) if is_readable],
        "reviews": [_view(one) for one in by_time(records, Review) if is_readable],
    }


def _view(record: Opinion | Review) -> View:
    return {"label": LABEL, **asdict(record)}


class OpinionRoutes:
    def __init__(self, ledger: Ledger, reviewer: Reviewer) -> None:
        self._opinions = Opinions(ledger, reviewer)

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/api/runs/{id}/{question:why|review}", self._ask)]

    async def _ask(self, request: web.Request) -> web.Response:
        run_id, by = request.match_info["id"], request[PERSON].name
        try:
            if request.match_info["question"] == "review":
                return reply(_view(await self._opinions.review(run_id, by)))
            step = (await body_of(request, WhyBody)).step
            return reply(_view(await self._opinions.why(run_id, step, by)))
        except NoOpinion as failure:
            raise Refusal(_STATUSES.get(failure.result, 502), str(failure)) from None
