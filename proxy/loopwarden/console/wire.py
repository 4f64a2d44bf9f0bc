"""JSON in and out, and the status of each kind of failure."""

from typing import TypeVar

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, ValidationError
from xxhash import xxh3_64_hexdigest

from loopwarden.config.access import CHALLENGE
from loopwarden.config.problems import problems_of
from loopwarden.ledger.controls import Conflict, Missing
from loopwarden.ledger.store import StoreError
from loopwarden.trajectory.text import excerpt

M = TypeVar("M", bound=BaseModel)


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def reply(value: object, status: int = 200) -> web.Response:
    """Its tag lets a page that polls tell that nothing has changed."""
    body = orjson.dumps(value)
    response = web.Response(body=body, status=status, content_type="application/json")
    response.etag = xxh3_64_hexdigest(body)
    return response


async def body_of(request: web.Request, model: type[M]) -> M:
    try:
        value = orjson.loads(await request.read() or b"{}")
        orjson.dumps(value)  # It reads deeper nesting than it can write.
    except (orjson.JSONDecodeError, orjson.JSONEncodeError, web.RequestPayloadError) as error:
        raise Refusal(400, f"The body is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise Refusal(400, "The body must be a JSON object.")
    return _checked(value, model)


def query_of(request: web.Request, model: type[M]) -> M:
    return _checked({name: value for name, value in request.query.items() if value}, model)


def bad_input(error: ValidationError, model: type[BaseModel]) -> Refusal:
    causes = (
        f"{'.'.join(map(str, one.location))}: {one.cause}" for one in problems_of(error, model)
    )
    return Refusal(400, excerpt("; ".join(causes), 1000))


def _checked(value: object, model: type[M]) -> M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise bad_input(error, model) from None


@web.middleware
async def answering(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        response = await handler(request)
    except Refusal as error:
        return _failure(error.status, str(error))
    except Missing as error:
        return _failure(404, str(error))
    except Conflict as error:
        return _failure(409, str(error))
    except StoreError as error:
        return _failure(503, f"The ledger's store is failing ({error}).", {"Retry-After": "1"})
    except web.HTTPClientError as error:
        allowed = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else {}
        return _failure(error.status, f"{error.reason}.", allowed)
    tag = response.headers.get("ETag")
    if request.method == "GET" and tag and tag == request.headers.get("If-None-Match"):
        return web.Response(status=304, headers={"ETag": tag})
    return response


def _failure(status: int, message: str, headers: dict[str, str] | None = None) -> web.Response:
    challenge = {"WWW-Authenticate": CHALLENGE} if status in (401, 403) else {}
    body = {"error": {"message": message}}
    return web.json_response(body, status=status, headers=challenge | (headers or {}))
