"""Checks of the URLs in settings."""

from urllib.parse import urlsplit


def check_url(url: str) -> str:
    """Require an HTTP URL. The error does not quote it, since it may hold a password."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise ValueError("must be a URL that begins with http:// or https://")
