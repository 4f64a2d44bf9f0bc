"""Which headers cross the proxy, and what is added to a request's."""

from collections.abc import Sequence

from multidict import CIMultiDict, CIMultiDictProxy

from loopwarden.dialects.routes import KEY_HEADERS

_HOP_BY_HOP = (
    *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"),
    *("proxy-authenticate", "proxy-authorization", "proxy-connection", "host", "expect"),
)
_DECODED = frozenset(("gzip", "deflate", "br", "zstd"))


def end_to_end(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    """The headers that belong to the message, and not to the connection that it came on."""
    kept = headers.copy()
    for name in _HOP_BY_HOP:
        kept.popall(name, None)
    if named := headers.get("connection"):
        for name in named.split(","):
            kept.popall(name.strip(), None)
    if kept.get("content-encoding", "").lower() in _DECODED:  # aiohttp has decompressed the body.
        del kept["content-encoding"]
        kept.popall("content-length", None)
    return kept


def for_upstream(
    sent: CIMultiDictProxy[str], via: str, own_key: str | None, key_headers: Sequence[str]
) -> CIMultiDict[str]:
    """Build the headers to send upstream. `own_key`, if given, replaces the client's key."""
    headers = end_to_end(sent)
    headers.popall("x-loopwarden-run", None)
    headers.popall("x-loopwarden-parent", None)
    headers.popall("x-loopwarden-labels", None)
    headers.add("Via", via)
    # A compressing server holds a stream back until it has enough to compress.
    headers["Accept-Encoding"] = "identity"
    if own_key is not None:
        for other in KEY_HEADERS:
            headers.popall(other, None)
        for name in key_headers:
            headers[name] = f"Bearer {own_key}" if name == "authorization" else own_key
    return headers
