"""Which dialect a path speaks."""

from urllib.parse import unquote

from loopwarden.dialects.base import Dialect
from loopwarden.dialects.chat import Chat
from loopwarden.dialects.errors import BadRequest

CHAT = Chat()
DIALECTS: tuple[Dialect, ...] = (CHAT,)

_ENDINGS: dict[str, Dialect] = {"/chat/completions": CHAT}


def normalise(raw_path: str) -> str:
    """The route that a lenient server would take a path for, without the leading `/v1`.

    Otherwise a doubled slash or an escaped letter would reach the model unsupervised.
    """
    decoded = unquote(raw_path).replace("\\", "/").lower()
    segments = [segment.partition(";")[0].strip() for segment in decoded.split("/")]
    if "." in segments or ".." in segments:
        raise BadRequest("The path has a `.` or `..` segment.")
    named = [segment for segment in segments if segment]
    return "/" + "/".join(named[1:] if named[:1] == ["v1"] else named)


def dialect_of(route: str) -> Dialect | None:
    """Only the end of a route counts, which covers Azure's deployments and gateways' prefixes."""
    return next((dialect for end, dialect in _ENDINGS.items() if route.endswith(end)), None)
