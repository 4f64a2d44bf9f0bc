"""What differs between providers outside a request's body: URLs and key headers."""

import re
from typing import NamedTuple

AZURE_BASES = ("", "/openai", "/openai/v1")
"""How one route may begin: as OpenAI's clients spell it, and in Azure's two ways."""

_ENDS_IN_VERSION = re.compile(r"/v\d\w*\Z")
_CLIENT_VERSION = re.compile(r"\A/+v1(?=/|\Z)")
_AZURE_BASE = re.compile(r"(?:/openai)?(?:/v1)?\Z")


class Provider(NamedTuple):
    name: str
    """As OpenTelemetry's conventions spell it."""
    base_url: str
    """Where its clients' requests go if no default upstream is set."""
    url_variables: tuple[str, ...]
    """The environment variable in which its SDKs look for a base URL, then any older names."""
    key_headers: tuple[str, ...]
    """The headers in which its clients send a key, the usual one first."""
    client_header: str = ""
    """A header that all of its clients send, and no others."""
    sdk_version: str = ""
    """What its SDKs add to a base URL. Empty if they expect the version to be there already."""

    def url_for_sdk(self, proxy_url: str) -> str:
        return f"{proxy_url}/v1".removesuffix(self.sdk_version)

    def url_from_sdk(self, url: str) -> str:
        """Add to a base URL the version that the SDK would add."""
        if not self.sdk_version:
            return url
        base, mark, query = url.partition("?")
        base = base.rstrip("/").removesuffix(self.sdk_version)
        return f"{base}{self.sdk_version}{mark}{query}"

    def upstream_path(self, base: str, path: str) -> str:
        """Join the path of an upstream's base URL and the path that a client has asked for."""
        if path.startswith("/openai/"):  # Azure's clients spell the whole path themselves.
            base = _AZURE_BASE.sub("", base, count=1)
        elif not _ENDS_IN_VERSION.search(base):
            base += self.sdk_version
        return base + _CLIENT_VERSION.sub("", path)
