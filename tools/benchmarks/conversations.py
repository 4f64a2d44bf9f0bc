"""A coding agent's healthy runs. No two results are alike, and no body is sent twice."""

import base64
import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from tools.benchmarks.spellings import SYSTEM, TOOLS, Chat, Messages, Responses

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
IMAGE_BYTES, IMAGE_SHARE = 30_000, 0.2


class Exchange(NamedTuple):
    body: bytes
    reply: bytes
    """What the model is to answer."""
    headers: tuple[tuple[str, str], ...] = ()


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


@dataclass(frozen=True)
class Habits:
    """What a client does beside adding a step. Markers and images are for Messages alone."""

    stream: bool = False
    marker: bool = False
    """It puts a cache marker on its latest result, and takes it off the one before."""
    clock: bool = False
    """Its system prompt is different in each request."""
    images: bool = False
    calls: int = 1
    """In each step."""


PLAIN = Habits()


def new_step(dialect, size, rng, habits=PLAIN):
    """`size` is that of all its results together."""
    calls = []
    for _ in range(habits.calls):
        tool = rng.choice(list(TOOLS))
        arguments = {TOOLS[tool]: f"{_name(rng)}/{_name(rng)}"}
        result = _result(tool, size / habits.calls, rng)
        if habits.images and rng.random() < IMAGE_SHARE:
            data = base64.b64encode(rng.randbytes(IMAGE_BYTES)).decode()
            source = {"type": "base64", "media_type": "image/png", "data": data}
            result = [{"type": "text", "text": result}, {"type": "image", "source": source}]
        calls.append((f"call_{rng.randbytes(12).hex()}", tool, arguments, result))
    return dialect.step(calls)


class Conversation:
    """Grows through `size` bytes, a step with each request. The model's reply is the next step.

    A long one joins part of the way in. Its `past` is then sent first and is not measured, since a
    proxy would have read those steps as they came. A short one ends with the model's answer.
    """

    def __init__(self, dialect, size, seed, habits=PLAIN, past_steps=0):
        """With `past_steps`, that many come before the first measured request, at any size."""
        rng = random.Random(seed)
        result_size = min(2000, size // 10)

        numbers = itertools.count(1)

        def step():
            turn = b"" if next(numbers) % TURN else dialect.turn(f"Now mend {_name(rng)}.")
            return turn + new_step(dialect, result_size * rng.uniform(0.25, 1.75), rng, habits)

        self._dialect, self._habits, self._new_step = dialect, habits, step
        self._head = bytearray(dialect.opening(f"Mend {_name(rng)}, ticket {seed}.", habits.stream))
        self._joins = size > SHORT
        if not self._joins:
            self._steps, self._next = [b""], dialect.turn("")
            room = 2 * (size - len(self._head))
            while room > result_size and len(self._steps) < MOST_STEPS:
                self._steps.append(step())
                room -= len(self._steps[-1])
            return
        for _ in range(past_steps):
            self._head += step()
        while not past_steps and len(self._head) < size - MOST_STEPS * result_size * 0.6:
            self._head += step()
        self._steps, self._next = [step() for _ in range(1 if past_steps else MOST_STEPS)], step()

    @property
    def past(self):
        """The request that comes before the measured ones, if the proxy is yet to have it."""
        return self._exchange(bytes(self._head), self._steps[0]) if self._joins else None

    def carry_on(self):
        """Moves on to as many new steps again."""
        self._head += b"".join(self._steps)
        self._steps = [self._next, *(self._new_step() for _ in self._steps[1:])]
        self._next, self._joins = self._new_step(), False

    def then(self, steps):
        """Takes these steps in place of its own."""
        self._steps = steps
        return self

    def __len__(self):
        return len(self._steps)

    def exchanges(self) -> Iterator[Exchange]:
        history = bytes(self._head)
        for step, following in itertools.pairwise([*self._steps, self._next]):
            history += step
            yield self._exchange(history, following)

    def typical(self):
        """The one body that is nearest to its size."""
        return self._dialect.closed(b"".join((self._head, *self._steps[: len(self) // 2])))

    def _exchange(self, history, following):
        dialect, habits = self._dialect, self._habits
        if habits.marker and history.endswith(b"}]}"):
            history = dialect.marked(history)
        if habits.clock:
            system = f"{SYSTEM} The time is {len(history) / 7}."
            history = history.replace(SYSTEM.encode(), system.encode(), 1)
        return Exchange(dialect.closed(history), dialect.giving(following, habits.stream))
