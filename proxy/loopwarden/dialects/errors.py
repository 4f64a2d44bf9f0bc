"""Errors of our own. Each names the party at fault, and a dialect renders it at the edge."""

from typing import ClassVar


class ProxyError(Exception):
    status: ClassVar[int]
    code: ClassVar[str]
    retryable: ClassVar[bool] = False


class BadRequest(ProxyError):
    status = 400
    code = "bad_request"


class KeyRefused(ProxyError):
    status = 401
    code = "invalid_api_key"


class Forbidden(ProxyError):
    status = 403
    code = "forbidden"


class BodyTooLarge(ProxyError):
    status = 413
    code = "request_too_large"


class UpstreamUnreachable(ProxyError):
    status = 502
    code = "upstream_unreachable"
    retryable = True


class UpstreamTimedOut(UpstreamUnreachable):
    status = 504
    code = "upstream_timeout"


class Overloaded(ProxyError):
    status = 503
    code = "overloaded"
    retryable = True


class ProxyLoop(ProxyError):
    status = 508
    code = "proxy_loop"
