"""Takes our own halts out of a history, for an upstream that will not have them."""

from loopwarden.dialects.base import Dialect, Items
from loopwarden.trajectory.halts import holds_halt
from loopwarden.trajectory.history import Place
from loopwarden.trajectory.messages import PREFIX, Output, Reply

_NOT_RUN = "This call was refused, and did not run."


def without_halts(dialect: Dialect, items: Items, message: str = "") -> Items:
    return [item for at, item in enumerate(items) if not _is_halt(dialect, items, at, message)]


def with_plain_refusals(dialect: Dialect, items: Items) -> Items:
    """Rewords the results of vetoed calls. A provider that keeps the calls insists on results."""
    plain = list(items)
    for one in dialect.read(items, 0, len(items)):
        if isinstance(one, Output) and one.text.startswith(PREFIX):
            dialect.replace_result(plain, Place(one.at, one.at), 0, _NOT_RUN)
    return plain


def _is_halt(dialect: Dialect, items: Items, at: int, message: str) -> bool:
    said = dialect.read(items, at, at + 1)
    texts = (one.text for one in said if isinstance(one, Reply) and not one.calls)
    return any(holds_halt(text, message) for text in texts)
