"""An ordinary tool loop on the `openai` SDK. It knows nothing of Loopwarden."""

import inspect
import json
from collections.abc import Awaitable, Callable
from typing import Any

from openai import AsyncOpenAI, DefaultAsyncHttpxClient

from loopwarden.demo.scripts import TOOLS

MOST_STEPS = 50

_SCHEMAS: Any = [
    {
        "type": "function",
        "function": {
            "name": name,
            "parameters": {
                "type": "object",
                "properties": {p: {"type": "string"} for p in inspect.signature(tool).parameters},
            },
        },
    }
    for name, tool in TOOLS.items()
]


def client_for(base_url: str, key: str) -> AsyncOpenAI:
    # An HTTP_PROXY in the environment must not divert loopback traffic.
    transport = DefaultAsyncHttpxClient(trust_env=False)
    return AsyncOpenAI(base_url=base_url, api_key=key, http_client=transport)


async def work(
    client: AsyncOpenAI, task: str, on_step: Callable[[int, str, str], Awaitable[None]]
) -> str:
    """Returns the final answer. `on_step` is told each step's number, call and result."""
    messages: list[Any] = [{"role": "user", "content": task}]
    for step in range(1, MOST_STEPS + 1):
        completion = await client.chat.completions.create(
            model="scripted", messages=messages, tools=_SCHEMAS
        )
        reply = completion.choices[0].message
        if not reply.tool_calls:
            return reply.content or ""
        messages.append(reply)
        for call in reply.tool_calls:
            assert call.type == "function"
            arguments = json.loads(call.function.arguments)
            result = TOOLS[call.function.name](*arguments.values())
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
            await on_step(step, f"{call.function.name}({', '.join(arguments.values())})", result)
    return f"The agent gave up after {MOST_STEPS} steps."
