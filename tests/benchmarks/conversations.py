"""A coding agent's healthy runs. No two results are alike, and no body is sent twice."""

import random
from collections.abc import Iterator

import orjson

WORDS = (
    *("order", "invoice", "cart", "user", "session", "price", "stock", "refund", "address"),
    *("ledger", "token", "queue", "report", "batch", "cache", "route", "parcel", "coupon"),
)
TOOLS = {"read_file": "path", "run_tests": "target", "http_get": "url", "grep": "pattern"}
SHORT = 20_000
"""Up to this size, a conversation is measured from its first request."""
MOST_STEPS = 15
"""Measured steps in one conversation."""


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


class Chat:
    """How a conversation is spelt in Chat Completions."""

    path = "/chat/completions"
    reply = orjson.dumps(
        {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "model": "scripted",
            "choices": [
                {
                    "index": 0,
                    "message": {"role": "assistant", "content": "I will read the next file."},
                    "finish_reason": "stop",
                }
            ],
            "usage": {"prompt_tokens": 900, "completion_tokens": 20, "total_tokens": 920},
        }
    )

    def opening(self, task):
        """The body up to its last message, left open."""
        tools = [
            {
                "type": "function",
                "function": {
                    "name": tool,
                    "parameters": {"type": "object", "properties": {field: {"type": "string"}}},
                },
            }
            for tool, field in TOOLS.items()
        ]
        messages = [
            {"role": "system", "content": "You are a careful coding agent."},
            {"role": "user", "content": task},
        ]
        return orjson.dumps({"model": "scripted", "tools": tools, "messages": messages})[:-2]

    def step(self, call_id, tool, arguments, result):
        function = {"name": tool, "arguments": orjson.dumps(arguments).decode()}
        call = {"id": call_id, "type": "function", "function": function}
        messages = [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": result},
        ]
        return b"," + orjson.dumps(messages)[1:-1]

    def closed(self, body):
        return body + b"]}"


DIALECTS = {"chat": Chat()}


class Conversation:
    """Grows through `size` bytes, a step with each request.

    A long one joins part of the way in. Its `past` is then sent first and is not measured, since a
    proxy would have read those steps as they came.
    """

    def __init__(self, dialect, size, seed):
        rng = random.Random(seed)
        result_size = min(2000, size // 10)

        def step():
            tool = rng.choice(list(TOOLS))
            arguments = {TOOLS[tool]: f"{_name(rng)}/{_name(rng)}"}
            result = _result(tool, result_size * rng.uniform(0.25, 1.75), rng)
            return dialect.step(f"call_{rng.randbytes(12).hex()}", tool, arguments, result)

        self._dialect, self._new_step = dialect, step
        self._head = bytearray(dialect.opening(f"Mend {_name(rng)}, ticket {seed}."))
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

    def __len__(self):
        return len(self._steps)

    def bodies(self) -> Iterator[bytes]:
        body = bytes(self._head)
        for step in self._steps:
            body += step
            yield self._dialect.closed(body)
