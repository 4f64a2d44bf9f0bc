"""An ordinary tool loop on the `openai` SDK. It knows nothing of Loopwarden."""

import inspect
import json
from collections.abc import Awaitable, Callable
from typing import Any

from openai import AsyncOpenAI, DefaultAsyncHttpxClient
from openai.types.chat import ChatCompletionMessage

from loopwarden.demo.scripts import MODEL, TOOLS

MOST_STEPS = 50

_CALL_FIELDS: Any = {"id": True, "type": True, "function": {"name", "arguments"}}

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
    client: AsyncOpenAI,
    task: str,
    on_step: Callable[[int, str, str], Awaitable[None]],
    stream: bool = False,
) -> str:
    """Do a task and return the answer. `on_step` gets each step's number, call and result."""
    messages: list[Any] = [{"role": "user", "content": task}]
    for step in range(1, MOST_STEPS + 1):
        reply = await _ask(client, messages, stream)
        calls = [call for call in reply.tool_calls or () if call.type == "function"]
        if not calls:
            return reply.content or ""
        made = [call.model_dump(include=_CALL_FIELDS) for call in calls]
        messages.append({"role": "assistant", "content": reply.content, "tool_calls": made})
        for call in calls:
            arguments = json.loads(call.function.arguments)
            result = TOOLS[call.function.name](*arguments.values())
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
            await on_step(step, f"{call.function.name}({', '.join(arguments.values())})", result)
    return f"The agent gave up after {MOST_STEPS} steps."


async def _ask(client: AsyncOpenAI, messages: list[Any], stream: bool) -> ChatCompletionMessage:
    completions = client.chat.completions
    if not stream:
        completion = await completions.create(model=MODEL, messages=messages, tools=_SCHEMAS)
        return completion.choices[0].message
    async with completions.stream(
        model=MODEL, messages=messages, tools=_SCHEMAS, stream_options={"include_usage": True}
    ) as events:
        return (await events.get_final_completion()).choices[0].message
