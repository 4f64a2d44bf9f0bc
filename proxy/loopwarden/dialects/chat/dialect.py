"""Routes, requests and whole replies in OpenAI's Chat Completions."""

import re
from collections.abc import Callable, Iterator, Sequence

from loopwarden.dialects.base import Dialect, Expectation, Items, Saying
from loopwarden.dialects.bodies import (
    Changes,
    Json,
    as_count,
    as_object,
    as_objects,
    as_text,
    model_of,
)
from loopwarden.dialects.chat import fragments, reasoning, stream
from loopwarden.dialects.chat.handover import ChatHandover
from loopwarden.dialects.content import halt_in, text_of, with_text, without_text
from loopwarden.dialects.events import Event
from loopwarden.dialects.hiding import narrowed, with_tools, without_fields
from loopwarden.dialects.mending import mend_items
from loopwarden.dialects.provider import Provider
from loopwarden.trajectory.edits import Placement
from loopwarden.trajectory.halts import holds_halt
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

OPENAI = Provider(
    name="openai",
    base_url="https://api.openai.com/v1",
    url_variables=("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    key_headers=("authorization", "api-key"),
)
MOST_CHOICES = 128

_SPOKEN = ("content", "reasoning_content", "reasoning")
_RETURNED = (*_SPOKEN, "reasoning_details", "tool_calls", "function_call", "extra_content")


class Chat(Dialect):
    name = "chat"
    provider = OPENAI
    step_route = "/chat/completions"
    default_routes = (
        "POST */chat/completions",
        *(
            f"POST {base}{route}"
            for base in ("", "/openai/v1", "/openai/deployments/*")
            for route in ("/completions", "/embeddings")
        ),
    )
    toolless_routes = re.compile(
        r"/(?:completions|embeddings|moderations|rerank|tokenize|cancel)\Z"
        r"|/(?:audio|images|videos|files|uploads|vector_stores|conversations|fine_tuning)(?:/|\Z)"
    )
    # The only place that every server's rules on the order of roles allow, and that does not make
    # a chat template drop the model's earlier reasoning.
    placement = Placement.RESULT
    stream_endings = (b"[DONE]", b'"finish_reason":"', b'"finish_reason": "')
    limit_fields = ("max_completion_tokens", "max_tokens")
    call_marker = b'"name"'
    splicer = stream.ChatSplicer
    handover = ChatHandover()
    assemble = staticmethod(stream.assemble)

    def read(self, items: Items, start: int, stop: int) -> Iterator[Message]:
        for at in range(start, stop):
            item = as_object(items[at])
            match item.get("role"):
                case "assistant":
                    yield _reply(at, item)
                case "tool" | "function":
                    flagged = item.get("is_error") is True or item.get("status") == "failed"
                    yield Output(at, _answered_id(item), text_of(item.get("content")), flagged)
                case "user":
                    yield Prompt(at, text_of(item.get("content")))
                case "system" | "developer":
                    yield Instructions(at, text_of(item.get("content")))

    def expects(self, body: Json) -> Expectation:
        functions = [as_object(tool.get("function")) for tool in as_objects(body.get("tools"))]
        choice, stop = body.get("tool_choice"), body.get("stop")
        is_named = "function" in as_object(choice) or "custom" in as_object(choice)
        mode = as_object(as_object(choice).get("allowed_tools")).get("mode")
        form = as_object(body.get("response_format")).get("type")
        tools = {as_text(one.get("name")): as_object(one.get("parameters")) for one in functions}
        return Expectation(
            tools=tools if choice == "required" else {},
            call=is_named or "required" in (choice, mode),
            json=form in ("json_schema", "json_object"),
            stops=stop if isinstance(stop, list) else [stop],
        )

    def nudge(self, items: Items, place: Place, text: str, placement: Placement) -> None:
        item = items[place.last]
        role = item.get("role")
        if role == "user" or (role != "assistant" and placement is Placement.RESULT):
            items[place.last] = {**item, "content": with_text(item.get("content"), text, place.cut)}
        else:
            author = "developer" if placement is Placement.DEVELOPER else "user"
            items.insert(place.last + 1, {"role": author, "content": text})

    def replace_result(self, items: Items, place: Place, call: int, text: str) -> bool:
        span = range(max(place.first, 0), place.last + 1)
        found = [
            at for at in span if as_object(items[at]).get("role") in ("tool", "function", "user")
        ]
        for at in found[call : call + 1]:
            items[at] = {**items[at], "content": text}
        return True

    def unsay(self, items: Items, start: int, shown: Items) -> None:
        at = self.next_reply(items, start)
        if at is None or not shown:
            return
        reply = items[at] = dict(items[at])
        for name in (*_SPOKEN, "reasoning_details"):
            said, held = shown[0].get(name), reply.get(name)
            if not (said and held):
                continue
            if name == "reasoning_details":
                reply[name] = reasoning.without_details(held, said)
            elif isinstance(said, list):
                reply[name] = reasoning.without_parts(held, as_objects(said)) or ""
            else:
                reply[name] = without_text(held, as_text(said)) or ""
        if shown[0].get("content") and reply.get("content") == "" and reply.get("tool_calls"):
            reply["content"] = None

    def halts_may_need_fitting(self, raw: bytes) -> bool:
        return b'"reasoning_content"' in raw

    def fit_halts(self, body: Json, halt_message: str = "") -> Json:
        # In its thinking mode, DeepSeek refuses a reply without this field.
        items = as_objects(body.get("messages"))
        if not any(isinstance(item.get("reasoning_content"), str) for item in items):
            return body
        fitted = [
            {**item, "reasoning_content": ""}
            if _is_bare_halt(as_object(item), halt_message)
            else item
            for item in body["messages"]
        ]
        return {**body, "messages": fitted}

    def without_tools(self, body: Json, is_denied: Callable[[str], bool]) -> Json:
        def is_hidden(tool: Json) -> bool:
            return is_denied(self.tool_name(tool))

        body = with_tools(
            body, [one for one in as_objects(body.get("tools")) if not is_hidden(one)]
        )
        choice = as_object(body.get("tool_choice"))
        if "allowed_tools" in choice:
            allowed = narrowed(as_object(choice["allowed_tools"]), is_hidden)
            return {
                **body,
                "tool_choice": {**choice, "allowed_tools": allowed} if allowed else "none",
            }
        return without_fields(body, "tool_choice") if choice and is_hidden(choice) else body

    def allowing(self, tools: list[Json]) -> Json | None:
        kinds = ["custom" if "custom" in tool else "function" for tool in tools]
        names = map(self.tool_name, tools)
        listed = [{"type": k, k: {"name": name}} for k, name in zip(kinds, names, strict=True)]
        return {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": listed}}

    def scrub(self, items: Items) -> Items:
        kept = []
        for item in items:
            calls = _reply(0, as_object(item)).calls
            if calls and all(is_synthetic(call.id) for call in calls):
                kept.append(self.halt_item(halt_in(calls[0].arguments)))
            elif not is_synthetic(as_object(item).get("tool_call_id")):
                kept.append(item)
        return kept

    def results(self, answers: Sequence[tuple[Call, str]], said: Items) -> Items:
        if said and said[0].get("function_call") and not said[0].get("tool_calls"):
            return [
                {"role": "function", "name": call.tool, "content": text} for call, text in answers
            ]
        return [
            {"role": "tool", "tool_call_id": call.id, "content": text} for call, text in answers
        ]

    def mended(self, step: Items, results: Items, orphans: dict[str, int]) -> Items:
        return mend_items(step, results, orphans, _answered_id)

    def tool_name(self, tool: Json) -> str:
        return as_text(as_object(tool.get("function") or tool.get("custom")).get("name"))

    def said(self, reply: Json) -> list[Items]:
        choices = []
        for choice in as_objects(reply.get("choices")):
            message = as_object(choice.get("message"))
            returned = {name: message[name] for name in _RETURNED if message.get(name)}
            if message.get("reasoning_content") == "":  # DeepSeek demands even that back.
                returned["reasoning_content"] = ""
            choices.append([{"role": "assistant", "content": None} | returned])
        return choices

    def _calls_in(self, said: Items) -> Iterator[Call]:
        (message,) = said
        for call in as_objects(message.get("tool_calls")):
            kind, read = call.get("type"), _call(call)
            payloads = [name for name in ("function", "custom") if call.get(name)]
            is_known = len(payloads) == 1 and (not kind or kind == payloads[0])
            yield read if is_known else Call(read.id, as_text(kind), as_text(call), is_known=False)
        yield from _reply(0, {"function_call": message.get("function_call")}).calls

    def settled(self, events: Sequence[Event], shown: int, reply: Json) -> list[Event] | None:
        return fragments.settled(events, shown, reply)

    def usage(self, reported: Json) -> Usage:
        return openai_usage(reported, "prompt_tokens", "completion_tokens")

    def cuts_off_a_call(self, reply: Json) -> bool:
        reasons = [choice.get("finish_reason") for choice in as_objects(reply.get("choices"))]
        return reasons == ["length"] and bool(self.replies(reply)[0].calls)

    def _calls_are_fixed(self, body: Json, reply: Json) -> bool:
        # Signed thinking binds only what comes before it, but a call's signature may bind it.
        (message,) = self.said(reply)[0]
        parts = (message, *as_objects(message.get("tool_calls")))
        return any(one.get("extra_content") or one.get("reasoning_details") for one in parts)

    def rewritten(self, reply: Json, changes: Changes) -> Json:
        for choice in as_objects(reply.get("choices")):
            for call in as_objects(as_object(choice.get("message")).get("tool_calls")):
                if (name := as_text(call.get("id"))) in changes:
                    as_object(call.get("function"))["arguments"] = as_text(changes[name])
        return reply

    def rewritten_events(self, held: Sequence[Event], changes: Changes) -> list[Event]:
        message = self.rewritten(self.assemble(held), changes)["choices"][0]["message"]
        return list(stream.with_calls(held, as_objects(message.get("tool_calls"))))

    def synthesise(self, request: Json, saying: Saying) -> Json:
        message, reason = self.halt_item(saying.text), "stop"
        if saying.tool:
            function = {"name": saying.tool, "arguments": as_text(saying.arguments)}
            call = {"id": saying.id("call_"), "type": "function", "function": function}
            message, reason = message | {"content": None, "tool_calls": [call]}, "tool_calls"
        count = min(as_count(request.get("n")) or 1, MOST_CHOICES)
        return {
            "id": saying.id("chatcmpl-"),
            "object": "chat.completion",
            "created": saying.time,
            "model": model_of(request),
            "choices": [
                {"index": index, "message": message, "finish_reason": reason}
                for index in range(count)
            ],
            "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
        }

    def stream(self, request: Json, reply: Json) -> Iterator[Event]:
        with_usage = as_object(request.get("stream_options")).get("include_usage")
        return stream.events_of(reply, bool(with_usage))


def openai_usage(reported: Json, input_field: str, output_field: str) -> Usage:
    details = as_object(reported.get(f"{input_field}_details"))
    read, said = as_count(reported.get(input_field)), as_count(reported.get(output_field))
    # xAI and Gemini bill reasoning as output, but count it only in the total.
    billed = as_count(reported.get("total_tokens")) - read if read else 0
    return Usage(
        input=read,
        output=max(said, billed),
        context=read + said,
        cached=as_count(details.get("cached_tokens")),
        cache_written=as_count(details.get("cache_write_tokens")),
    )


def _is_bare_halt(message: Json, halt_message: str) -> bool:
    is_bare = message.get("role") == "assistant" and message.get("reasoning_content") is None
    return is_bare and holds_halt(text_of(message.get("content")), halt_message)


def _answered_id(item: object) -> str:
    fields = as_object(item)
    is_result = fields.get("role") in ("tool", "function")
    return as_text(fields.get("tool_call_id") or fields.get("name")) if is_result else ""


def _reply(at: int, message: Json) -> Reply:
    calls = [_call(call) for call in as_objects(message.get("tool_calls"))]
    if legacy := as_object(message.get("function_call")):
        calls.append(_call({"id": legacy.get("name"), "function": legacy}))
    return Reply(at, text_of(message.get("content")), tuple(calls))


def _call(call: Json) -> Call:
    payload = as_object(call.get("function") or call.get("custom"))
    arguments = payload.get("arguments", payload.get("input"))
    return Call(as_text(call.get("id")), as_text(payload.get("name")), as_text(arguments))
