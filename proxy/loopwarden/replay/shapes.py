"""Reads a list of messages, in a provider's own shape or in that of a framework.

A framework's messages are first respelt as Chat Completions. What cannot be read is an error, since
a run whose steps were passed over would look healthy.
"""

import json
import re
from collections.abc import Iterator

from loopwarden.dialects.base import Dialect
from loopwarden.dialects.bodies import Json, Unreadable, as_object, as_objects, as_text
from loopwarden.dialects.routes import dialect_of_body
from loopwarden.trajectory.messages import Call, Message, Output, Reply

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_OTHER_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "toolresult": "tool"}
_CONTENT = ("content", "tool_calls", "function_call", "refusal", "tools")
_LISTS = ("messages", "contents", "input", "output")

# OpenTelemetry's, the AI SDK's, pi's, Gemini's and Bedrock's names for such parts.
_CALLS = ("tool_call", "tool-call", "toolCall", "functionCall", "function_call", "toolUse")
_RESULTS = (
    *("tool_call_response", "tool-result"),
    *("functionResponse", "function_response", "toolResult"),
)
_THOUGHTS = ("reasoning", "thinking")
_WHOLE_NUMBER = re.compile(r"([0-9]{1,15})(?:\.0*)?")


def decoded(value: object) -> object:
    """Exports hold JSON in strings, some of it twice over. Other text is returned as it is."""
    while isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            break
    return value


def with_counts(fields: Json, depth: int = 1) -> Json:
    """A table's export may write a count as `"12"` or `12.0`. This makes each an integer again."""
    found = dict(fields)
    for name, value in fields.items():
        if isinstance(value, dict) and depth:
            found[name] = with_counts(value, depth - 1)
        elif isinstance(value, str | float) and (whole := _WHOLE_NUMBER.fullmatch(str(value))):
            found[name] = int(whole[1])
    return found


def first_of(fields: Json, *names: str) -> object:
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def read_body(body: Json) -> list[Message]:
    """The messages of a request body. Raises `Unreadable`."""
    dialect = dialect_of_body(body)
    items = dialect.items({dialect.history_field: body.get("messages")} | body)
    return _read(items, dialect if dialect.recognises(body) else None)


def read_logged(value: object, role: str) -> list[Message]:
    """The messages in a logged input or output. Bare text is `role`'s. Raises `Unreadable`."""
    found = decoded(value)
    fields = as_object(found)
    if choices := as_objects(fields.get("choices")) or as_objects(fields.get("candidates")):
        found = first_of(choices[0], "message", "content", "text")
    elif "role" not in fields:
        found = decoded(first_of(fields, *_LISTS)) or found
    if isinstance(found, str):
        if role == "user" and found.lstrip().startswith(("[{", '{"')):
            raise Unreadable("its messages are not valid JSON, and may have been cut short")
        return _read([{"role": role, "content": found}] if found else [])
    if isinstance(found, dict):
        return _read([found] if found else [])
    items = found if isinstance(found, list) else []
    return _read(items[0] if len(items) == 1 and isinstance(items[0], list) else items)


def _read(items: list[object], dialect: Dialect | None = None) -> list[Message]:
    respelt = [one for item in items for one in _respelt(as_object(item))]
    dialect = dialect or dialect_of_body({"messages": respelt})
    messages = list(dialect.read(respelt, 0, len(respelt)))
    replies = [one for one in messages if isinstance(one, Reply)]
    if items and not messages:
        raise Unreadable("none of its messages has a role that is known")
    strange = sum(not _is_known(item) for item in respelt)
    if strange > (len(respelt) // 4 + 1 if replies else 0):
        raise Unreadable(f"{strange} of its {len(items)} messages have a shape that is not known")
    calls = [call for reply in replies for call in reply.calls]
    is_missed = any(item.get("toolCalls") or item.get("toolInvocations") for item in respelt)
    if (calls or is_missed) and not any(call.tool or call.arguments for call in calls):
        raise Unreadable("its tool calls have a shape that is not known")
    return messages


def reply_among(messages: list[Message]) -> Reply | None:
    return next((one for one in reversed(messages) if isinstance(one, Reply)), None)


def call_of(fields: Json) -> Call:
    return Call(
        as_text(first_of(fields, "id", "toolCallId", "toolUseId", "tool_call_id")),
        as_text(first_of(fields, "name", "toolName", "function_name")),
        as_text(first_of(fields, "arguments", "args", "input")),
    )


def output_of(fields: Json) -> Output:
    call_id = as_text(first_of(fields, "id", "toolCallId", "toolUseId"))
    result = first_of(fields, "response", "result", "output", "content")
    flagged = fields.get("isError") is True or fields.get("status") == "error"
    wrapper = as_object(result)
    if wrapper.keys() == {"type", "value"}:  # The AI SDK's.
        result, flagged = wrapper["value"], as_text(wrapper["type"]).startswith("error")
    elif wrapper and wrapper.keys() <= {"output", "error"}:  # Gemini's.
        result = wrapper.get("error") or wrapper.get("output")
        flagged = bool(wrapper.get("error"))
    elif (logged := as_object(decoded(result))).get("type") == "function_result":
        # Microsoft's Agent Framework logs the call's id too, so that no two results would be equal.
        result = logged.get("result") or logged.get("exception")
    return Output(0, call_id, as_text(result), flagged)


def _is_known(item: Json) -> bool:
    if "role" not in item:
        return "type" in item and "content" not in item  # An item of the Responses API.
    return item["role"] in _ROLES and (len(item) == 1 or any(name in item for name in _CONTENT))


def _respelt(item: Json) -> Iterator[Json]:
    item = _with_known_role(item)
    if _defines_a_tool(item):
        return
    if extra := as_object(item.get("additional_kwargs")):
        item = extra | {name: value for name, value in item.items() if value or name not in extra}
    parts = item.get("parts", item.get("content"))
    parts = as_objects(parts) if item.get("role") in _ROLES else []
    calls = [call_of(found) for part in parts if (found := _part(part, _CALLS))]
    results = [output_of(found) for part in parts if (found := _part(part, _RESULTS))]
    has_words = any("text" in part or "content" in part for part in parts)
    if not (calls or results or (has_words and "parts" in item)):
        listed = as_objects(item.get("tool_calls"))
        if listed and all("function" not in one and "custom" not in one for one in listed):
            item = {**item, "tool_calls": [_as_chat(call_of(one)) for one in listed]}
        yield item
        return
    for one in results:
        flag = {"is_error": one.flagged}
        yield {"role": "tool", "tool_call_id": one.call_id, "content": one.text, **flag}
    spoken = [_as_content(part) for part in parts if _is_spoken(part)]
    if calls or spoken or not results:
        yield {**item, "content": spoken, "tool_calls": [_as_chat(call) for call in calls]}


def _defines_a_tool(item: Json) -> bool:
    """Langfuse's handler for LangChain logs the tools that were offered as messages."""
    is_schema = not {"function", "input_schema"}.isdisjoint(as_object(item.get("content")))
    return item.get("role") == "tool" and is_schema and "tool_call_id" not in item


def _with_known_role(item: Json) -> Json:
    """LangChain names a role in `type`, and may wrap a message in its constructor's `kwargs`."""
    if item.get("type") == "constructor" and isinstance(path := item.get("id"), list) and path:
        role = as_text(path[-1]).removesuffix("Chunk").removesuffix("Message")
        item = {**as_object(item.get("kwargs")), "role": role}
    elif "data" in item and "role" not in item and "content" in as_object(item["data"]):
        item = {**item["data"], "role": item.get("type")}
    role = as_text(item.get("role", item.get("type"))).lower()
    role = _OTHER_ROLES.get(role, role)
    return {**item, "role": role} if role in _ROLES and role != item.get("role") else item


def _part(part: Json, kinds: tuple[str, ...]) -> Json:
    """The fields of a part of one of these kinds, which it names in `type` or by its key."""
    if part.get("type") in kinds:
        return part
    return as_object(first_of(part, *kinds))


def _is_spoken(part: Json) -> bool:
    is_thought = part.get("type") in _THOUGHTS or part.get("thought")
    return not (is_thought or _part(part, _CALLS) or _part(part, _RESULTS))


def _as_content(part: Json) -> Json:
    return {"text": part["content"]} if part.get("type") == "text" and "content" in part else part


def _as_chat(call: Call) -> Json:
    return {"id": call.id, "function": {"name": call.tool, "arguments": call.arguments}}
