"""Routes, requests and whole replies in OpenAI's Responses."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, product

from loopwarden.dialects.base import Dialect, Expectation, Items, Saying
from loopwarden.dialects.bodies import Changes, Json, as_object, as_objects, as_text, model_of
from loopwarden.dialects.chat.dialect import OPENAI, openai_usage
from loopwarden.dialects.content import halt_in, text_of, with_text
from loopwarden.dialects.events import Event
from loopwarden.dialects.hiding import narrowed, without_fields
from loopwarden.dialects.mending import mend_items
from loopwarden.dialects.provider import AZURE_BASES
from loopwarden.dialects.responses import calls, stream
from loopwarden.dialects.responses import items as kinds
from loopwarden.dialects.responses.handover import ResponsesHandover
from loopwarden.trajectory.edits import Placement
from loopwarden.trajectory.history import Place
from loopwarden.trajectory.messages import PREFIX, Call, Message, is_synthetic
from loopwarden.trajectory.usage import Usage

_WORDLESS = ("computer_call_output", "tool_search_output")
_LOST_HALT = f"{PREFIX} This run was stopped here before its task was finished."


class Responses(Dialect):
    name = "responses"
    provider = OPENAI
    step_route = "/responses"
    compacting_route = "/responses/compact"
    counting_route = "/responses/input_tokens"
    default_routes = tuple(
        f"POST {base}{route}"
        for base, route in product(AZURE_BASES, (step_route, compacting_route, counting_route))
    )
    stored_routes = re.compile(r"(?i)/(?:responses|conversations)/+([^/]+)")
    storing_route = "/conversations"
    socket_refusal = "Responses are supervised over HTTP only."
    history_field = "input"
    placement = Placement.DEVELOPER
    stream_endings = tuple(name.encode() for name in stream.ENDINGS)
    keeps_history = True
    takes_allowed_tools = True
    limit_fields = ("max_output_tokens",)
    call_marker = b'"call_id"'
    splicer = stream.ResponsesSplicer
    handover = ResponsesHandover()
    assemble = staticmethod(stream.assemble)

    def recognises(self, body: Json) -> bool:
        if "messages" not in body:
            return "input" in body
        types = (str(item.get("type")) for item in as_objects(body["messages"]))
        return any(kind.endswith(("_call", "_call_output")) for kind in types)

    def items(self, body: Json) -> Items:
        given = body.get("input")
        if isinstance(given, str):
            return [{"role": "user", "content": given}]
        return [] if given is None else super().items(body)

    def starts_reply(self, items: Items, index: int) -> bool:
        follows_model = index > 0 and kinds.is_in_reply(items, index - 1)
        return kinds.is_in_reply(items, index) and not follows_model

    def read(self, items: Items, start: int, stop: int) -> Iterator[Message]:
        runs = groupby(range(start, stop), lambda at: kinds.is_in_reply(items, at))
        for is_reply, run in runs:
            span = list(run)
            if not is_reply:
                yield from filter(None, (kinds.message(at, as_object(items[at])) for at in span))
            elif any(kinds.is_the_models(items[at]) for at in span):
                yield kinds.reply(items, span)

    def expects(self, body: Json) -> Expectation:
        choice = body.get("tool_choice")
        tools = as_objects(body.get("tools")) if choice == "required" else []
        form = as_object(as_object(body.get("text")).get("format")).get("type")
        return Expectation(
            tools={self.tool_name(tool): as_object(tool.get("parameters")) for tool in tools},
            call=choice == "required"
            or (isinstance(choice, dict) and choice.get("mode") != "auto"),
            json=form in ("json_schema", "json_object"),
        )

    def only_compacts(self, body: Json) -> bool:
        return any(
            item.get("type") == "compaction_trigger" for item in as_objects(self.items(body)[-1:])
        )

    def answers_elsewhere(self, body: Json) -> bool:
        return bool(body.get("background"))

    def nudge(self, items: Items, place: Place, text: str, placement: Placement) -> None:
        item = as_object(items[place.last])
        if item.get("role") == "user":
            content = with_text(item.get("content"), text, place.cut, "input_text")
            items[place.last] = {**item, "content": content}
        elif placement is Placement.RESULT and item.get("type") in kinds.TEXT_OUTPUTS:
            output = with_text(item.get("output"), text, None, "input_text")
            items[place.last] = {**item, "output": output}
        else:
            author = "developer" if placement is Placement.DEVELOPER else "user"
            content = [{"type": "input_text", "text": text}]
            items.insert(place.last + 1, {"type": "message", "role": author, "content": content})

    def replace_result(self, items: Items, place: Place, call: int, text: str) -> bool:
        span = [
            at for at in range(max(place.first, 0), place.last + 1) if not kinds.is_aside(items, at)
        ]
        found = [at for at in span if kinds.is_output(items[at]) or kinds.is_prompt(items[at])]
        for at in found[call : call + 1]:
            item, kind = items[at], kinds.kind(items[at])
            if kinds.is_prompt(item):
                items[at] = {**item, "content": text}
            elif kind == "tool_search_output":
                items[at] = {**item, "tools": []}
            else:
                items[at] = {**item, **kinds.output(kind, text)}
            return kind not in _WORDLESS
        return True

    def unsay(self, items: Items, start: int, shown: Items) -> None:
        at = next((at for at in range(start, len(items)) if kinds.is_in_reply(items, at)), None)
        for item in shown:
            if at is not None and at + 1 < len(items) and _is_same(as_object(items[at]), item):
                items[at] = None
                at += 1

    def scrub(self, items: Items) -> Items:
        kept = []
        for item in items:
            fields = as_object(item)
            if not (is_synthetic(fields.get("id")) or is_synthetic(fields.get("call_id"))):
                kept.append(item)
            elif not kinds.is_output(fields):
                said = text_of(fields.get("content")) or halt_in(as_text(fields.get("arguments")))
                kept.append(self.halt_item(_LOST_HALT if said == PREFIX else said))
        return kept

    def halt_item(self, text: str) -> Json:
        return {"type": "message", **super().halt_item(text)}  # llama.cpp needs the type.

    def results(self, answers: Sequence[tuple[Call, str]], said: Items) -> Items:
        made = {kinds.call_id(item): item for item in calls.offered(said)}
        results, unsaid = [], []
        for call, text in answers:
            item = made.get(call.id, {})
            result = kinds.answer(item.get("type", "function_call"), call, text)
            results.append(result | ({"caller": item["caller"]} if item.get("caller") else {}))
            if result["type"] == "computer_call_output":
                unsaid.append({"type": "input_text", "text": text})
        if unsaid:
            results.append({"type": "message", "role": "user", "content": unsaid})
        return results

    def mended(self, step: Items, results: Items, orphans: dict[str, int]) -> Items:
        return mend_items(step, results, orphans, _answered_id)

    def pairs_across(self, earlier: int, later: int) -> bool:
        return True  # Calls and results are paired by id alone.

    def hides_calls(self, items: Items) -> bool:
        return "item_reference" in map(kinds.kind, items)

    def offers_async_tools(self, body: Json) -> bool:
        tools = as_objects(body.get("tools"))
        members = [one for tool in tools for one in as_objects(tool.get("tools"))]
        return any(tool.get("async") for tool in tools + members)

    def needs_a_call(self, result: Json) -> bool:
        # Another kind of output may answer a kind of call that we do not know.
        known = (*kinds.TEXT_OUTPUTS, "computer_call_output", "apply_patch_call_output")
        return kinds.kind(result) in known and bool(result.get("call_id"))

    def without_calls(self, body: Json) -> Json:
        return {**body, "tool_choice": self.no_calls}  # Its tools may be among its items.

    def without_tools(self, body: Json, is_denied: Callable[[str], bool]) -> Json:
        def pruned(holder: Json, prefix: str = "") -> Json:
            tools = [
                pruned(tool, f"{tool.get('name')}.") if tool.get("type") == "namespace" else tool
                for tool in as_objects(holder.get("tools"))
                if "tools" in tool or not is_denied(prefix + self.tool_name(tool))
            ]
            return {**holder, "tools": [tool for tool in tools if tool.get("tools") != []]}

        if isinstance(body.get("input"), list):
            items = [
                pruned(item) if as_object(item).get("type") == "additional_tools" else item
                for item in body["input"]
            ]
            body = {**body, "input": items}
        if not body.get("tools"):
            return body
        left = pruned(body)
        if left["tools"] == body["tools"]:
            return body

        def is_hidden(chosen: Json) -> bool:
            group = f"{chosen['namespace']}." if chosen.get("namespace") else ""
            name = chosen.get("type") if chosen.get("type") == "mcp" else self.tool_name(chosen)
            return is_denied(f"{group}{name}")

        choice = as_object(body.get("tool_choice"))
        if choice.get("type") == "allowed_tools":
            return {**left, "tool_choice": narrowed(choice, is_hidden) or self.no_calls}
        has_nothing_to_choose = not left["tools"] and body.get("tool_choice") != self.no_calls
        if has_nothing_to_choose or (choice and is_hidden(choice)):
            return without_fields(left, "tool_choice")
        return left

    def allowing(self, tools: list[Json]) -> Json | None:
        if any("tools" in tool or tool.get("defer_loading") for tool in tools):
            return None  # A choice cannot name what is in a namespace, or not yet loaded.
        fields = ("type", "name", "server_label")
        listed = [{name: tool[name] for name in fields if name in tool} for tool in tools]
        return {"type": "allowed_tools", "mode": "auto", "tools": listed}

    def tool_name(self, tool: Json) -> str:
        return as_text(tool.get("name") or tool.get("type"))

    def parent(self, body: Json) -> str | None:
        return _conversation(body) or as_text(body.get("previous_response_id")) or None

    def kept_as(self, body: Json, reply_id: str) -> str | None:
        return _conversation(body) or (None if body.get("store") is False else reply_id)

    def chained(self, body: Json, parent: str | None, items: Items) -> Json:
        body = {**body, "input": items}
        if parent and not _conversation(body):
            return {**body, "previous_response_id": parent}
        return {name: value for name, value in body.items() if name != "previous_response_id"}

    def references(self, body: Json) -> list[str]:
        stored = filter(kinds.is_stored_elsewhere, as_objects(self.items(body)))
        ids = [body.get("previous_response_id"), _conversation(body), *(i["id"] for i in stored)]
        return [as_text(one) for one in ids if one and not is_synthetic(one)]

    def said(self, reply: Json) -> list[Items]:
        return [as_objects(reply["output"])] if "output" in reply else []

    def _calls_in(self, said: Items) -> Iterator[Call]:
        return map(calls.read, calls.offered(said))

    def settled(self, events: Sequence[Event], shown: int, reply: Json) -> list[Event] | None:
        return None if calls.is_ambiguous(events, reply) else list(events)

    def usage(self, reported: Json) -> Usage:
        return openai_usage(reported, "input_tokens", "output_tokens")

    def cuts_off_a_call(self, reply: Json) -> bool:
        reason = as_object(reply.get("incomplete_details")).get("reason")
        last = as_objects(reply.get("output"))[-1:]
        return reason == "max_output_tokens" and any(map(kinds.is_call, last))

    def _calls_are_fixed(self, body: Json, reply: Json) -> bool:
        # Only a client that has sent its steps back whole will not use the provider's copy.
        if not super()._calls_are_fixed(body, reply):
            return False
        items = self.items(body)
        refers = bool(self.parent(body)) or self.hides_calls(items)
        return refers or self.next_reply(items, 0) is None

    def rewritten(self, reply: Json, changes: Changes) -> Json:
        kinds.rewrite_output(reply, changes)
        return reply

    def rewritten_events(self, held: Sequence[Event], changes: Changes) -> list[Event]:
        return list(stream.rewritten(held, changes))

    def synthesise(self, request: Json, saying: Saying) -> Json:
        part = {"type": "output_text", "text": saying.text, "annotations": []}
        item: Json = {
            "type": "message",
            "id": saying.id("msg_"),
            "role": "assistant",
            "content": [part],
        }
        if saying.tool:
            item = {"type": "function_call", "id": saying.id("fc_"), "call_id": saying.id("call_")}
            item |= {"name": saying.tool, "arguments": as_text(saying.arguments)}
        return {
            "id": saying.id("resp_"),
            "object": "response",
            "created_at": saying.time,
            "model": model_of(request),
            "status": "completed",
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "output": [{**item, "status": "completed"}],
            "usage": {
                "input_tokens": 0,
                "output_tokens": 0,
                "total_tokens": 0,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens_details": {"reasoning_tokens": 0},
            },
        }

    def stream(self, request: Json, reply: Json) -> Iterator[Event]:
        return stream.events_of(reply)


def _answered_id(item: object) -> str:
    return kinds.call_id(as_object(item)) if kinds.is_output(item) else ""


def _conversation(body: Json) -> str:
    given = body.get("conversation")
    return as_text(given.get("id") if isinstance(given, dict) else given)


def _is_same(item: Json, shown: Json) -> bool:
    """Clients keep an item's id, or its content, or both."""
    if item.get("id") and item["id"] == shown.get("id"):
        return True
    if item.get("type") == "reasoning":
        return bool(item.get("encrypted_content", "") == shown.get("encrypted_content"))
    return "role" in item and text_of(item.get("content")) == text_of(shown.get("content"))
