"""Routes, requests and whole replies in Anthropic's Messages."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from loopwarden.dialects.base import Dialect, Expectation, Items, Saying
from loopwarden.dialects.bodies import (
    Changes,
    Json,
    as_object,
    as_objects,
    as_text,
    model_of,
)
from loopwarden.dialects.content import halt_in, text_of, with_text, without_text
from loopwarden.dialects.errors import ProxyError
from loopwarden.dialects.events import Event
from loopwarden.dialects.messages import stream, toolsets
from loopwarden.dialects.messages.calls import is_ambiguous, is_offered
from loopwarden.dialects.messages.handover import MessagesHandover
from loopwarden.dialects.messages.mending import mend_blocks
from loopwarden.dialects.messages.usage import read_usage
from loopwarden.dialects.provider import Provider
from loopwarden.trajectory.edits import Placement
from loopwarden.trajectory.history import Place
from loopwarden.trajectory.messages import (
    Call,
    Instructions,
    Message,
    Output,
    Prompt,
    Reply,
    is_synthetic,
)
from loopwarden.trajectory.usage import Usage

_UNSPOKEN = ("tool_use", "thinking", "redacted_thinking")
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
}


class Messages(Dialect):
    name = "messages"
    provider = Provider(
        name="anthropic",
        base_url="https://api.anthropic.com/v1",
        url_variables=("ANTHROPIC_BASE_URL",),
        key_headers=("x-api-key",),
        client_header="anthropic-version",
        sdk_version="/v1",
    )
    step_route = "/messages"
    counting_route = "/messages/count_tokens"
    default_routes = (f"POST {step_route}", f"POST {counting_route}")
    # Claude distrusts instructions inside a tool's result.
    placement = Placement.USER
    stream_endings = (b"message_stop",)
    limit_fields = ("max_tokens",)
    call_marker = b'"tool_use"'
    splicer = stream.MessagesSplicer
    handover = MessagesHandover()
    assemble = staticmethod(stream.assemble)
    keeps_history = True
    keeps_tools = True
    no_calls = {"type": "none"}  # noqa: RUF012

    def serves(self, route: str) -> bool:
        # OpenAI's Assistants API has a route that ends alike.
        return not (route.endswith(self.step_route) and "/threads/" in route)

    def recognises(self, body: Json) -> bool:
        blocks = (block for item in as_objects(body.get("messages")) for block in _blocks(item))
        return any(block.get("type") in ("tool_use", "tool_result", "thinking") for block in blocks)

    def read(self, items: Items, start: int, stop: int) -> Iterator[Message]:
        for at in range(start, stop):
            item = as_object(items[at])
            match item.get("role"):
                case "assistant":
                    yield _reply(at, _blocks(item))
                case "user":
                    yield from _user(at, _blocks(item))
                case "system":
                    yield Instructions(at, text_of(item.get("content")))

    def expects(self, body: Json) -> Expectation:
        choice, stops = as_object(body.get("tool_choice")).get("type"), body.get("stop_sequences")
        tools = as_objects(body.get("tools")) if choice == "any" else []
        form = as_object(body.get("output_config")).get("format") or body.get("output_format")
        return Expectation(
            tools={self.tool_name(tool): as_object(tool.get("input_schema")) for tool in tools},
            call=choice in ("any", "tool"),
            json=bool(form),
            stops=stops if isinstance(stops, list) else (),
        )

    def only_compacts(self, body: Json) -> bool:
        return bool(body.get("compaction"))

    def nudge(self, items: Items, place: Place, text: str, placement: Placement) -> None:
        last = place.last
        while last > 0 and as_object(items[last]).get("role") == "system":  # It may have no text.
            last -= 1
        item = as_object(items[last])
        if item.get("role") != "user":
            items.insert(place.last + 1, {"role": "user", "content": text})
            return
        blocks = _blocks(item)
        after = max((at + 1 for at, block in enumerate(blocks) if _is_result(block)), default=0)
        if not after:
            content = with_text(item.get("content"), text, place.cut)
        elif place.first == place.last and blocks[after:]:
            content = [*blocks[:after], *with_text(blocks[after:], text, place.cut)]
        elif placement is Placement.RESULT or _awaits_server(items, last):
            result = blocks[after - 1]
            result = {**result, "content": with_text(result.get("content"), text)}
            content = [*blocks[: after - 1], result, *blocks[after:]]
        else:
            content = [*blocks[:after], {"type": "text", "text": text}, *blocks[after:]]
        items[last] = {**item, "content": content}

    def replace_result(self, items: Items, place: Place, call: int, text: str) -> bool:
        for at in range(max(place.first, 0), place.last + 1):
            blocks = _blocks(as_object(items[at]))
            results = [index for index, block in enumerate(blocks) if _is_result(block)]
            if 0 <= call < len(results):
                kept = {name: v for name, v in blocks[results[call]].items() if name != "is_error"}
                blocks[results[call]] = {**kept, "content": text}
                items[at] = {**items[at], "content": blocks}
            elif place.first == place.last and items[at].get("role") == "user" and not results:
                items[at] = {**items[at], "content": text}
            call -= len(results)
        return True

    def unsay(self, items: Items, start: int, shown: Items) -> None:
        at = self.next_reply(items, start)
        if at is None or not shown:
            return
        blocks = _blocks(items[at])
        for block in _blocks(shown[0]):
            if not blocks or blocks[0].get("type") != block.get("type"):
                continue
            if block.get("type") == "text":
                rest = without_text(as_text(blocks[0].get("text")), as_text(block.get("text")))
                blocks[:1] = [{**blocks[0], "text": rest}] if rest else []
            elif _identity(blocks[0]) == _identity(block):
                del blocks[0]
        items[at] = {**items[at], "content": blocks or items[at]["content"]}

    def scrub(self, items: Items) -> Items:
        kept = []
        for item in items:
            blocks = _blocks(as_object(item))
            clean = [_as_text(b) for b in blocks if not is_synthetic(b.get("tool_use_id"))]
            if clean == blocks:
                kept.append(item)
            elif clean:
                kept.append({**item, "content": clean})
        return kept

    def results(self, answers: Sequence[tuple[Call, str]], said: Items) -> Items:
        blocks = [
            {"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": True}
            | ({"toolset_name": call.toolset} if call.toolset else {})
            for call, text in answers
        ]
        return [{"role": "user", "content": blocks}]

    def container_of(self, reply: Json) -> str:
        return as_text(as_object(reply.get("container")).get("id"))

    def in_container(self, body: Json, container: str) -> Json:
        given = body.get("container")
        named = {**given, "id": container} if isinstance(given, dict) else container
        return {**body, "container": named}

    def without_tools(self, body: Json, is_denied: Callable[[str], bool]) -> Json:
        return toolsets.without_tools(body, is_denied)

    def offers_async_tools(self, body: Json) -> bool:
        # A thread keeps its tools, so a request without any may still have the one for waiting.
        tools = as_objects(body.get("tools"))
        blocks = (block for item in as_objects(body.get("messages")) for block in _blocks(item))
        waits = any(as_text(tool.get("type")).startswith("wait_") for tool in tools)
        return waits or any("status" in block for block in blocks)

    def mended(self, step: Items, results: Items, orphans: dict[str, int]) -> Items:
        return mend_blocks(step, results, orphans)

    def pairs_across(self, earlier: int, later: int) -> bool:
        return earlier + 1 == later  # The provider joins the model's messages in a row.

    def parent(self, body: Json) -> str | None:
        return as_text(as_object(body.get("thread")).get("previous_message_id")) or None

    def kept_as(self, body: Json, reply_id: str) -> str | None:
        return reply_id if body.get("thread") else None

    def chained(self, body: Json, parent: str | None, items: Items) -> Json:
        thread = (
            {"type": "continue", "previous_message_id": parent} if parent else {"type": "create"}
        )
        return {**body, "messages": items, "thread": thread}

    def resumed(self, body: Json, withheld: Json) -> Json:
        # A thread keeps its tools and its system prompt, so only its first request has them.
        kept = {name: withheld[name] for name in ("system", "tools") if name in withheld}
        return super().resumed(kept | body, withheld)

    def said(self, reply: Json) -> list[Items]:
        blocks = [block for block in _blocks(reply) if block.get("text") != ""]
        return [[{"role": "assistant", "content": blocks}]] if "content" in reply else []

    def _calls_in(self, said: Items) -> Iterator[Call]:
        for block in filter(is_offered, _blocks(said[0])):
            if block.get("type") != "tool_use":
                yield Call(
                    as_text(block.get("id")), as_text(block.get("type")), as_text(block), False
                )
                continue
            (call,), given = _reply(0, [block]).calls, as_object(block.get("input"))
            # The SDKs make what they can of arguments that were cut short.
            if list(given) == [stream.INVALID_JSON]:
                call = replace(call, arguments=as_text(given[stream.INVALID_JSON]))
            yield call

    def settled(self, events: Sequence[Event], shown: int, reply: Json) -> list[Event] | None:
        return None if is_ambiguous(events) else list(events)

    def usage(self, reported: Json) -> Usage:
        return read_usage(reported)

    def cuts_off_a_call(self, reply: Json) -> bool:
        kinds = [block.get("type") for block in as_objects(reply.get("content"))]
        return reply.get("stop_reason") == "max_tokens" and kinds[-1:] == ["tool_use"]

    def rewritten(self, reply: Json, changes: Changes) -> Json:
        for block in as_objects(reply.get("content")):
            if block.get("type") == "tool_use" and (name := as_text(block.get("id"))) in changes:
                block["input"] = changes[name]
        return reply

    def rewritten_events(self, held: Sequence[Event], changes: Changes) -> list[Event]:
        return list(stream.rewritten(held, changes))

    def synthesise(self, request: Json, saying: Saying) -> Json:
        block: Json = {"type": "text", "text": saying.text}
        if saying.tool:
            call = {"id": saying.id("toolu_"), "name": saying.tool, "input": saying.arguments}
            block = {"type": "tool_use", **call}
        return {
            "id": saying.id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": model_of(request),
            "content": [block],
            "stop_reason": "tool_use" if saying.tool else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }

    def stream(self, request: Json, reply: Json) -> Iterator[Event]:
        return stream.events_of(reply)

    def error(self, error: ProxyError) -> Json:
        kind = "api_error" if error.status >= 500 else "invalid_request_error"
        detail = {"type": _ERROR_TYPES.get(error.status, kind), "message": error.signed}
        return {"type": "error", "error": detail}


def _blocks(message: Json) -> list[Json]:
    content = message.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else as_objects(content)


def _is_result(block: Json) -> bool:
    return block.get("type") == "tool_result"


def _call(block: Json) -> Call:
    name, toolset = as_text(block.get("name")), as_text(block.get("toolset_name"))
    tool = f"{toolset}.{name}" if toolset else name
    return Call(as_text(block.get("id")), tool, as_text(block.get("input")), toolset=toolset)


def _reply(at: int, blocks: list[Json]) -> Reply:
    calls = tuple(_call(block) for block in blocks if block.get("type") == "tool_use")
    return Reply(at, text_of([b for b in blocks if b.get("type") not in _UNSPOKEN]), calls)


def _user(at: int, blocks: list[Json]) -> Iterator[Message]:
    for block in filter(_is_result, blocks):
        text, status = text_of(block.get("content")), block.get("status")
        flagged = block.get("is_error") is True or status == "failed"
        yield Output(at, as_text(block.get("tool_use_id")), text, flagged, status == "running")
    if rest := [block for block in blocks if not _is_result(block)]:
        yield Prompt(at, text_of(rest))


def _awaits_server(items: Items, last: int) -> bool:
    """Whether the results at `last` go to a tool that the provider runs, and allow no text."""
    earlier = (as_object(items[at]) for at in reversed(range(last)))
    blocks = _blocks(next((one for one in earlier if one.get("role") == "assistant"), {}))
    answered = [block.get("tool_use_id") for block in blocks]
    for block in blocks:
        if block.get("type") in ("server_tool_use", "mcp_tool_use"):
            if block.get("id") not in answered:
                return True
        elif block.get("type") == "tool_use" and "tool_id" in as_object(block.get("caller")):
            return True
    return False


def _identity(block: Json) -> list[object]:
    return [block.get(name) for name in ("signature", "data", "id", "tool_use_id")]


def _as_text(block: Json) -> Json:
    if block.get("type") == "tool_use" and is_synthetic(block.get("id")):
        return {"type": "text", "text": halt_in(as_text(block.get("input")))}
    return block
