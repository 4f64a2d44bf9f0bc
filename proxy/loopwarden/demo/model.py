"""A Chat Completions server that plays the demo's scripts."""

import json
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web

from loopwarden.demo.scripts import SCRIPTS, Move
from loopwarden.trajectory.messages import PREFIX


@asynccontextmanager
async def scripted_model(on_nudge: Callable[[str], None]) -> AsyncIterator[str]:
    """Yields its base URL. `on_nudge` is told each nudge as the model first reads it."""

    async def complete(request: web.Request) -> web.Response:
        messages = (await request.json())["messages"]
        _, prefix, nudge = messages[-1]["content"].partition(PREFIX)
        if prefix:
            on_nudge(prefix + nudge)
        return web.json_response(_completion(_next_move(messages), request.content_length or 0))

    application = web.Application()
    application.router.add_post("/v1/chat/completions", complete)
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()


def _next_move(messages: list[dict[str, Any]]) -> Move:
    script = next(script for script in SCRIPTS if script.task == messages[0]["content"])
    results = [message["content"] for message in messages if message["role"] == "tool"]
    nudged = next((index for index, result in enumerate(results) if PREFIX in result), None)
    moves, made = script.moves, len(results)
    if nudged is not None and script.once_nudged:
        moves, made = script.once_nudged, made - nudged - 1
    return moves[min(made, len(moves) - 1)]


def _completion(move: Move, request_size: int) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": move}
    if not isinstance(move, str):
        function = {"name": move[0], "arguments": json.dumps(move[1])}
        call = {"id": f"call_{secrets.token_hex(8)}", "type": "function", "function": function}
        message |= {"content": None, "tool_calls": [call]}
    reason = "stop" if isinstance(move, str) else "tool_calls"
    read, written = request_size // 4, len(json.dumps(message)) // 4
    return {
        "id": f"chatcmpl-{secrets.token_hex(8)}",
        "object": "chat.completion",
        "created": 0,
        "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        },
    }
