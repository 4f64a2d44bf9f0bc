"""A coding agent's healthy runs. No two results are alike, and no body is sent twice."""

import itertools
import random
from collections.abc import Iterator

import orjson

from tools.benchmarks.spellings import TOOLS, Chat, Messages, Responses

DIALECTS = {"chat": Chat(), "responses": Responses(), "messages": Messages()}
WORDS = (
    *("order", "invoice", "cart", "user", "session", "price", "stock", "refund", "address"),
    *("ledger", "token", "queue", "report", "batch", "cache", "route", "parcel", "coupon"),
)
SHORT = 20_000
"""Up to this size, a conversation is measured from its first request."""
MOST_STEPS = 15
"""Measured steps in one conversation."""
TURN = 600
"""A person speaks after so many steps, or the default budget would end the longest runs."""


def _name(rng):
    return "_".join(rng.choices(WORDS, k=3))


def _line(tool, rng):
    name, number = _name(rng), rng.randrange(1, 900)
    match tool:
        case "read_file":
            return f'def {name}(self, limit={number}):\n    return self.load("{_name(rng)}")\n'
        case "run_tests":
            return f"tests/test_{name}.py::test_{_name(rng)} PASSED in {number / 100}s"
        case "http_get":
            created = f"2025-03-{number % 28 + 1:02}T10:{number % 60:02}:07Z"
            row = {"id": rng.randbytes(12).hex(), "kind": name, "total": number, "at": created}
            return orjson.dumps(row).decode()
    return f"src/{name}.py:{number}:    raise ValueError(f'no {_name(rng)} for {{key}}')"


def _result(tool, size, rng):
    lines = []
    while size > 0:
        lines.append(_line(tool, rng))
        size -= len(lines[-1])
    return "\n".join(lines)


def new_step(dialect, size, rng):
    tool = rng.choice(list(TOOLS))
    arguments = {TOOLS[tool]: f"{_name(rng)}/{_name(rng)}"}
    return dialect.step(
        f"call_{rng.randbytes(12).hex()}", tool, arguments, _result(tool, size, rng)
    )


class Conversation:
    """Grows through `size` bytes, a step with each request.

    A long one joins part of the way in. Its `past` is then sent first and is not measured, since a
    proxy would have read those steps as they came.
    """

    def __init__(self, dialect, size, seed, stream=False):
        rng = random.Random(seed)
        result_size = min(2000, size // 10)

        numbers = itertools.count(1)

        def step():
            turn = b"" if next(numbers) % TURN else dialect.turn(f"Now mend {_name(rng)}.")
            return turn + new_step(dialect, result_size * rng.uniform(0.25, 1.75), rng)

        self._dialect, self._new_step = dialect, step
        self._head = bytearray(dialect.opening(f"Mend {_name(rng)}, ticket {seed}.", stream))
        lead = MOST_STEPS * result_size * 0.6
        joins = size > SHORT
        while joins and len(self._head) < size - lead:
            self._head += step()
        self.past = dialect.closed(bytes(self._head)) if joins else None
        self._steps = [] if joins else [b""]
        room = 2 * (size - len(self._head))
        while room > result_size and len(self._steps) < MOST_STEPS:
            self._steps.append(step())
            room -= len(self._steps[-1])

    def carry_on(self):
        """Moves on to as many new steps again."""
        self._head += b"".join(self._steps)
        self._steps = [self._new_step() for _ in self._steps]
        self.past = None

    def then(self, steps):
        """Takes these steps in place of its own."""
        self._steps = steps
        return self

    def __len__(self):
        return len(self._steps)

    def bodies(self) -> Iterator[bytes]:
        body = bytes(self._head)
        for step in self._steps:
            body += step
            yield self._dialect.closed(body)

    def typical(self):
        """The one body that is nearest to its size."""
        return self._dialect.closed(b"".join((self._head, *self._steps[: len(self) // 2])))
