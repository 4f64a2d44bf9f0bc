"""A Chat Completions server that plays the demo's scripts."""

import asyncio
import itertools
import json
import random
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from aiohttp import web

from loopwarden.demo.scripts import EVERY_SCRIPT, MODEL, TOOLS, Move
from loopwarden.service import listen
from loopwarden.trajectory.messages import PREFIX

Json = dict[str, Any]


@asynccontextmanager
async def scripted_model(
    on_nudge: Callable[[str, set[str]], None] = lambda nudge, withheld: None,
    host: str = "127.0.0.1",
    port: int = 0,
    think_s: float = 0,
    fail_every: int = 0,
) -> AsyncIterator[str]:
    """Serve the model and yield its base URL.

    `on_nudge` gets each nudge as it is first read, and the tools that are not on offer.
    """
    numbers, faults = itertools.count(1), itertools.cycle((503, 429))

    async def complete(request: web.Request) -> web.Response:
        try:
            body = await request.json()
            offered = {one["function"]["name"] for one in body["tools"]}
            move = _next_move(body["messages"], offered)
            result, prefix, nudge = body["messages"][-1]["content"].partition(PREFIX)
        except (ValueError, LookupError, TypeError, AttributeError):
            return _error(400, "The scripted model knows only the demo's own tasks.")
        if fail_every and _would_be_retried(request, body) and next(numbers) % fail_every == 0:
            return _error(next(faults), "The scripted model fails now and then, on purpose.")
        if prefix and result:  # A refusal has no result before it.
            on_nudge(prefix + nudge, TOOLS.keys() - offered)
        await asyncio.sleep(think_s * random.uniform(0.5, 1.5))
        completion = _completion(move, request.content_length or 0)
        if body.get("stream"):
            return web.Response(text=_as_stream(completion), content_type="text/event-stream")
        return web.json_response(completion)

    application = web.Application()
    application.router.add_post("/v1/chat/completions", complete)
    async with AsyncExitStack() as stack:
        yield f"{await listen(stack, application, host, port)}/v1"


def _would_be_retried(request: web.Request, body: Json) -> bool:
    """Retries run out, and those that the proxy makes for a held stream look like first tries."""
    return request.headers.get("x-stainless-retry-count") == "0" and not body.get("stream")


def _next_move(messages: list[Json], offered: set[str]) -> Move:
    (script,) = (one for one in EVERY_SCRIPT if messages[0]["content"].startswith(one.task))
    results = [message["content"] for message in messages if message["role"] == "tool"]
    nudged = next((index for index, result in enumerate(results) if PREFIX in result), None)
    moves, made = script.moves, len(results)
    if nudged is not None and script.once_nudged:
        moves, made = script.once_nudged, made - nudged - 1
    if script.once_withheld:
        stuck_on = script.moves[-1][0]
        calls = [call for message in messages for call in message.get("tool_calls", ())]
        others = sum(call["function"]["name"] != stuck_on for call in calls)
        if others or stuck_on not in offered:
            moves, made = script.once_withheld, others
    return moves[min(made, len(moves) - 1)]


def _completion(move: Move, request_size: int) -> Json:
    message: Json = {"role": "assistant", "content": move}
    if not isinstance(move, str):
        function = {"name": move[0], "arguments": json.dumps(move[1])}
        call = {"id": f"call_{secrets.token_hex(8)}", "type": "function", "function": function}
        message |= {"content": None, "tool_calls": [call]}
    reason = "stop" if isinstance(move, str) else "tool_calls"
    read, written = request_size // 4, len(json.dumps(message)) // 4
    return {
        "id": f"chatcmpl-{secrets.token_hex(8)}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": MODEL,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        },
    }


def _as_stream(completion: Json) -> str:
    (choice,) = completion["choices"]
    delta = dict(choice["message"])
    if "tool_calls" in delta:
        delta["tool_calls"] = [{"index": 0, **call} for call in delta["tool_calls"]]
    chunk = completion | {"object": "chat.completion.chunk", "usage": None}
    chunks: tuple[Json, ...] = (
        chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
        chunk | {"choices": [], "usage": completion["usage"]},
    )
    return "".join(f"data: {data}\n\n" for data in (*map(json.dumps, chunks), "[DONE]"))


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"message": message, "type": "scripted"}}, status=status)
