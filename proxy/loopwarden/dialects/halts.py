"""Takes our own halts out of a history, for an upstream that will not have them."""

import re

from loopwarden.dialects.base import Dialect, Items
from loopwarden.trajectory.history import Place
from loopwarden.trajectory.messages import PREFIX, Output, Reply

# In a stream, a halt may follow what the model had already said.
_HALT = re.compile(r"""(?m)^(?:final_answer\(["'])?""" + re.escape(PREFIX))
_NOT_RUN = "This call was refused, and did not run."


def without_halts(dialect: Dialect, items: Items) -> Items:
    return [item for at, item in enumerate(items) if not _is_halt(dialect, items, at)]


def with_plain_refusals(dialect: Dialect, items: Items) -> Items:
    """Rewords the results of vetoed calls. A provider that keeps the calls insists on results."""
    plain = list(items)
    for one in dialect.read(items, 0, len(items)):
        if isinstance(one, Output) and one.text.startswith(PREFIX):
            dialect.replace_result(plain, Place(one.at, one.at), 0, _NOT_RUN)
    return plain


def _is_halt(dialect: Dialect, items: Items, at: int) -> bool:
    said = dialect.read(items, at, at + 1)
    return any(isinstance(one, Reply) and not one.calls and _HALT.search(one.text) for one in said)
