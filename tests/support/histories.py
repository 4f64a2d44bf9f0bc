"""Request bodies in each dialect, for tests that send bytes of their own and use no SDK."""

import json

from tests.support import chat, messages, responses
from tests.support.scripts import ERROR

WIRES = {"chat": chat, "responses": responses, "messages": messages}


def field(dialect):
    return "input" if dialect == "responses" else "messages"


def request(dialect, items, **fields):
    return {"model": "scripted", "max_tokens": 1024, field(dialect): items, **fields}


def step(dialect, calls):
    """One reply and its results. Each call is (id, tool, arguments, result)."""
    if dialect == "messages":
        uses = [{"type": "tool_use", "id": i, "name": t, "input": a} for i, t, a, _ in calls]
        results = [{"type": "tool_result", "tool_use_id": i, "content": r} for i, _, _, r in calls]
        return [{"role": "assistant", "content": uses}, chat.user(results)]
    asked = {i: {"name": tool, "arguments": json.dumps(a)} for i, tool, a, _ in calls}
    if dialect == "responses":
        return [
            *({"type": "function_call", "call_id": i, **one} for i, one in asked.items()),
            *({"type": "function_call_output", "call_id": i, "output": r} for i, _, _, r in calls),
        ]
    listed = [{"id": i, "type": "function", "function": one} for i, one in asked.items()]
    return [
        {"role": "assistant", "content": None, "tool_calls": listed},
        *({"role": "tool", "tool_call_id": i, "content": r} for i, _, _, r in calls),
    ]


def loop(dialect, steps, task="Ship it.", *, tool="deploy", result=ERROR, mark="", **arguments):
    """A history in which one call has failed `steps` times. `mark` goes in each call's id."""
    calls = [(f"call_{mark}{number}", tool, arguments, result) for number in range(steps)]
    return [chat.user(task), *(item for call in calls for item in step(dialect, [call]))]
