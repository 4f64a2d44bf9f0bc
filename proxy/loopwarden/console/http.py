"""Parses requests, writes JSON responses, and maps errors to HTTP statuses."""

from typing import Any, TypeVar

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec.structs import asdict
from pydantic import BaseModel, ValidationError
from xxhash import xxh3_64_hexdigest

from loopwarden.config.access import CHALLENGE
from loopwarden.config.problems import problems_of
from loopwarden.ledger.controls import Conflict, Missing, Refused
from loopwarden.ledger.store import StoreError
from loopwarden.trajectory.text import excerpt

M = TypeVar("M", bound=BaseModel)


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def json_response(value: object, status: int = 200) -> web.Response:
    """Encode a response, with an ETag so that a polling page can tell that nothing changed."""
    body = orjson.dumps(value, default=_as_dict)
    response = web.Response(body=body, status=status, content_type="application/json")
    response.etag = xxh3_64_hexdigest(body)
    return response


def _as_dict(value: Any) -> dict[str, Any]:
    return value.model_dump(mode="json") if isinstance(value, BaseModel) else asdict(value)


async def parse_body(request: web.Request, model: type[M]) -> M:
    try:
        value = orjson.loads(await request.read() or b"{}")
        orjson.dumps(value)  # It reads deeper nesting than it can write.
    except (orjson.JSONDecodeError, orjson.JSONEncodeError, web.RequestPayloadError) as error:
        raise ApiError(400, f"The body is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise ApiError(400, "The body must be a JSON object.")
    return validate(value, model)


def bad_input(error: ValidationError, model: type[BaseModel]) -> ApiError:
    causes = (
        f"{'.'.join(map(str, one.location))}: {one.cause}" for one in problems_of(error, model)
    )
    return ApiError(400, excerpt("; ".join(causes), 1000))


def validate(value: object, model: type[M]) -> M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise bad_input(error, model) from None


@web.middleware
async def handle_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        response = await handler(request)
    except ApiError as error:
        return _error(error.status, str(error))
    except Refused as error:
        return _error(400, str(error))
    except Missing as error:
        return _error(404, str(error))
    except Conflict as error:
        return _error(409, str(error))
    except StoreError as error:
        return _error(503, f"The ledger's store is failing ({error}).", {"Retry-After": "1"})
    except web.HTTPClientError as error:
        allowed = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else {}
        return _error(error.status, f"{error.reason}.", allowed)
    tag = response.headers.get("ETag")
    if request.method == "GET" and tag and tag == request.headers.get("If-None-Match"):
        return web.Response(status=304, headers={"ETag": tag})
    return response


def _error(status: int, message: str, headers: dict[str, str] | None = None) -> web.Response:
    challenge = {"WWW-Authenticate": CHALLENGE} if status in (401, 403) else {}
    body = {"error": {"message": message}}
    return web.json_response(body, status=status, headers=challenge | (headers or {}))
