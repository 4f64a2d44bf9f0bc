"""What a run's first request says about whose run it is. All of it is the client's own claim."""

from collections.abc import Iterable, Iterator
from itertools import islice
from urllib.parse import unquote

from msgspec import Struct

from loopwarden.trajectory.text import REDACTED, excerpt

LABELS_HEADER = "x-loopwarden-labels"

MOST_PAIRS = 32
"""Of labels, and again of metadata."""
LONGEST_NAME = 64
LONGEST_VALUE = 256

_SECRET_NAMES = ("apikey", "api_key", "api-key", "token", "secret", "password", "authorization")


class Facts(Struct, frozen=True, omit_defaults=True):
    model: str = ""
    client: str = ""
    """Its `User-Agent`."""
    user: str = ""
    trace: str = ""
    """The trace id of its `traceparent`."""
    labels: dict[str, str] = {}
    metadata: dict[str, str] = {}

    def has_label(self, wanted: str) -> bool:
        """`wanted` is `name:value`, or a name alone for any value."""
        return _has(self.labels, wanted)

    def has_metadata(self, wanted: str) -> bool:
        return _has(self.metadata, wanted)

    def summary(self, run_name: str) -> str:
        """Whose run it is, in one line, which is empty if the client has not said."""
        user = self.user and f"user {self.user}"
        return ", ".join(filter(None, (run_name, user, spelt_out(self.labels))))

    def words(self) -> Iterator[str]:
        """What a search for words looks through."""
        yield from (self.model, self.client, self.user, self.trace)
        for name, value in (*self.labels.items(), *self.metadata.items()):
            yield f"{name}={value} {name}:{value}"


NO_FACTS = Facts()


def labels_in(headers: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Reads `repo=api,job=7`. A comma or an equals sign within a label is percent-encoded."""
    for item in ",".join(headers).split(","):
        name, _, value = item.partition("=")
        if name.strip():
            yield unquote(name.strip()), unquote(value.strip().strip('"'))


def bounded(pairs: Iterable[tuple[str, str]], key: str) -> dict[str, str]:
    """The pairs as they are kept: few, short, printable and with no key. A name's first counts."""
    kept: dict[str, str] = {}
    for name, value in islice(pairs, MOST_PAIRS):
        is_secret = name.lower().endswith(_SECRET_NAMES)
        text = REDACTED if is_secret else excerpt(value, LONGEST_VALUE, key)
        kept.setdefault(excerpt(name, LONGEST_NAME, key), text)
    return kept


def spelt_out(pairs: dict[str, str]) -> str:
    return ", ".join(f"{name}={value}" if value else name for name, value in pairs.items())


def _has(pairs: dict[str, str], wanted: str) -> bool:
    spellings = ((name, f"{name}:{value}", f"{name}={value}") for name, value in pairs.items())
    return any(wanted in one for one in spellings)
