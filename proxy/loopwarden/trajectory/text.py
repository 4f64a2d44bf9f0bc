"""Fingerprints of text, and excerpts of it that are safe to keep and to show."""

import re

from xxhash import xxh3_64_intdigest

REDACTED = "[redacted]"
SHORTEST_KEY = 8  # Placeholders such as "x" or "none" would blank ordinary words.

_KEY_PREFIXES = ("sk-", "sk_", "lw-", "xai-", "ghp_", "hf_", "Bearer ")
_KEY_SHAPED = re.compile(
    r"(?<![\w-])(?:g?sk[-_]|lw-|xai-|ghp_|hf_)[\w-]{16,}|Bearer [\w.~+/-]{16,}"
)
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def encode(text: str) -> bytes:
    """JSON can spell half of a surrogate pair, which strict UTF-8 cannot."""
    return text.encode("utf-8", "surrogatepass")


def fingerprint(text: str, seed: int = 0) -> int:
    return xxh3_64_intdigest(encode(text), seed)


def without_key(text: str, key: str) -> str:
    """Blank the client's own key. Do so before a text is cut, or a part of the key could stay."""
    return text.replace(key, REDACTED) if len(key) >= SHORTEST_KEY else text


def redact(text: str, key: str = "") -> str:
    """Blank the client's own key, and whatever else is shaped like one."""
    text = without_key(text, key)
    for prefix in _KEY_PREFIXES:  # Many times cheaper than the pattern, which few texts need.
        if prefix in text:
            return _KEY_SHAPED.sub(REDACTED, text)
    return text


def redacted(data: bytes, key: str) -> bytes:
    """JSON that is about to be stored, without the key that a tool or a model has echoed."""
    return data.replace(encode(key), REDACTED.encode()) if len(key) >= SHORTEST_KEY else data


def excerpt(text: str, limit: int, key: str = "") -> str:
    """One printable line of at most `limit` characters, with no key in it."""
    # The margin keeps whole what is shaped like a key and straddles the limit.
    head = redact(without_key(text, key)[: 2 * limit + len(key)])
    line = " ".join(_UNPRINTABLE.sub(" ", head).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def printable(text: str) -> str:
    """All of `text` on one line, with whatever a terminal would obey spelt out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def storable(text: str, key: str) -> str:
    """`text` without keys, and without the lone surrogates that no store or page can hold."""
    return redact(text, key).encode("utf-8", "replace").decode()
