"""Errors of our own. Each names the party at fault, and a dialect renders it at the edge."""

from typing import ClassVar

from loopwarden.trajectory.messages import signed


def is_retryable(status: int) -> bool:
    """Whether the SDKs send a request again after this status."""
    return status in (408, 409, 429) or status >= 500


class ProxyError(Exception):
    status: int
    code: ClassVar[str]
    retryable: bool = False

    @property
    def signed(self) -> str:
        return signed(str(self))


class BadRequest(ProxyError):
    status = 400
    code = "bad_request"


class KeyRefused(ProxyError):
    status = 401
    code = "invalid_api_key"


class Forbidden(ProxyError):
    status = 403
    code = "forbidden"


class Halted(Forbidden):
    code = "run_halted"

    @property
    def signed(self) -> str:
        """A halt comes fully worded: with the prefix, or as its policy's own message."""
        return str(self)


class Unchecked(Forbidden):
    """Tool rules bind the key, and we cannot tell whether they are kept."""

    code = "cannot_be_checked"


class NotStored(ProxyError):
    status = 404
    code = "previous_response_not_found"


class TrialRefused(ProxyError):
    """The upstream's status for a new token's request. Its words may quote another key's run."""

    code = "upstream_refused"

    def __init__(self, status: int) -> None:
        super().__init__(f"The upstream answered this key's first request with status {status}.")
        self.status = status
        self.retryable = is_retryable(status)


class UpgradeRefused(ProxyError):
    status = 426
    code = "upgrade_refused"


class UpstreamRefused(ProxyError):
    status = 502
    code = "upstream_error"

    def __init__(self, message: str, upstream_status: int = 0) -> None:
        super().__init__(message)
        self.upstream_status = upstream_status
        self.retryable = is_retryable(upstream_status)


class SocketRefused(UpstreamRefused):
    def __init__(self, status: int) -> None:
        super().__init__(f"The upstream answered the WebSocket upgrade with status {status}.")
        self.status = status if status >= 400 else self.status


class UploadTimedOut(ProxyError):
    status = 408
    code = "request_timeout"
    retryable = True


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


class UpstreamSilent(UpstreamTimedOut):
    """The upstream has the request, and may be working on it."""


class Overloaded(ProxyError):
    status = 503
    code = "overloaded"
    retryable = True


class ProxyLoop(ProxyError):
    status = 508
    code = "proxy_loop"
