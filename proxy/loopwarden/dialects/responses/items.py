"""The kinds of item in a Responses history. Kinds that are not named here pass untouched."""

from collections.abc import Sequence
from typing import Any

from loopwarden.dialects.bodies import Changes, Json, as_object, as_objects, as_text
from loopwarden.dialects.content import text_of
from loopwarden.trajectory.messages import (
    PREFIX,
    Call,
    Instructions,
    Message,
    Output,
    Prompt,
    Reply,
    is_synthetic,
)

TEXT_OUTPUTS = ("function_call_output", "custom_tool_call_output")

BLANK_SCREEN = {
    "type": "computer_screenshot",
    "image_url": "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNoAAAAggCBd81ytgAAAABJRU5ErkJggg==",
}
"""One grey pixel. A computer call's output can be nothing but a screenshot."""

MOST_PARALLEL_SHELLS = 64

# What the provider puts within a reply, besides the model's words and calls.
_ASIDES = ("program", "program_output", "mcp_list_tools")

# The calls that a client runs, and the field that holds what each asks for.
_PAYLOADS = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "shell_call": "action",
    "local_shell_call": "action",
    "apply_patch_call": "operation",
    "computer_call": "action",
    "tool_search_call": "arguments",
}


def kind(item: object) -> str:
    fields = as_object(item)
    named = fields.get("type")
    if isinstance(named, str):
        return named
    return "item_reference" if "id" in fields and "role" not in fields else "message"


def is_call(item: object) -> bool:
    is_hosted = as_object(item).get("execution") == "server" or is_hosted_shell(item)
    return kind(item) in _PAYLOADS and not is_hosted


def is_output(item: object) -> bool:
    is_servers = as_object(item).get("execution") == "server"
    return kind(item).endswith(("_call_output", "tool_search_output")) and not is_servers


def is_prompt(item: object) -> bool:
    return as_object(item).get("role") == "user"


def is_the_models(item: object) -> bool:
    named = kind(item)
    if named == "message":
        return as_object(item).get("role") == "assistant"
    return named.endswith("_call") or named in ("reasoning", "item_reference")


def is_hosted_shell(item: object) -> bool:
    environment = as_object(as_object(item).get("environment"))
    return kind(item) == "shell_call" and environment.get("type") == "container_reference"


def is_aside(items: Sequence[Any], at: int) -> bool:
    """Whether the provider has put an item within a reply, such as its own tool's output."""
    named = kind(items[at])
    if named == "tool_search_output":
        return bool(items[at].get("execution") == "server")
    if named == "shell_call_output":  # Only its call shows who has run it.
        before = reversed(items[max(0, at - 2 * MOST_PARALLEL_SHELLS) : at])
        calls = (one for one in before if kind(one) == "shell_call")
        return is_hosted_shell(next((c for c in calls if call_id(c) == call_id(items[at])), None))
    return named in _ASIDES


def is_in_reply(items: Sequence[Any], at: int) -> bool:
    return is_the_models(items[at]) or is_aside(items, at)


def is_stored_elsewhere(item: Json) -> bool:
    is_bare_reasoning = kind(item) == "reasoning" and not item.get("encrypted_content")
    return "id" in item and (kind(item) == "item_reference" or is_bare_reasoning)


def call_id(item: Json) -> str:
    return as_text(item.get("call_id") or item.get("id"))


def reply(items: Sequence[Any], span: Sequence[int]) -> Reply:
    calls, texts = [], []
    for item in (items[at] for at in span if not is_aside(items, at)):
        if is_call(item):
            calls.append(_call(item))
        elif kind(item) == "message":
            texts.append(text_of(item.get("content")))
        elif kind(item) != "reasoning":  # A reference, or a call that the provider has run.
            texts.append(PREFIX if is_synthetic(item.get("id")) else text_of([item]))
    # A halt of ours can follow text that the client was shown before a veto.
    if is_synthetic(items[span[-1]].get("id")):
        texts = texts[-1:]
    return Reply(span[-1], "\n".join(texts), tuple(calls))


def message(at: int, item: Json) -> Message | None:
    if is_output(item):
        return _output(at, item)
    if kind(item) == "compaction":
        return Prompt(at, f"[Earlier messages were compacted.] {text_of([item])}")
    if is_prompt(item):
        return Prompt(at, text_of(item.get("content")))
    if item.get("role") in ("system", "developer") and "content" in item:
        return Instructions(at, text_of(item["content"]))
    return None


def answer(call_type: str, call: Call, text: str) -> Json:
    """An error result for a call of any kind."""
    if call_type == "mcp_approval_request":
        refusal = {"approval_request_id": call.id, "approve": False, "reason": text}
        return {"type": "mcp_approval_response", **refusal}
    if call_type == "tool_search_call":
        return {
            "type": "tool_search_output",
            "call_id": call.id,
            "execution": "client",
            "tools": [],
        }
    output_type = f"{call_type}_output"
    item = {"type": output_type, "call_id": call.id, **output(output_type, text)}
    if call_type == "local_shell_call":
        item["id"] = call.id
    return item | ({"status": "failed"} if call_type == "apply_patch_call" else {})


def output(output_type: str, text: str) -> Json:
    if output_type == "shell_call_output":
        outcome = {"type": "exit", "exit_code": 1}
        return {"output": [{"stdout": "", "stderr": text, "outcome": outcome}]}
    return {"output": BLANK_SCREEN if output_type == "computer_call_output" else text}


def new_arguments(item: Json, changes: Changes) -> str:
    name = as_text(item.get("call_id"))
    return as_text(changes[name]) if kind(item) == "function_call" and name in changes else ""


def rewrite_output(response: Json, changes: Changes) -> None:
    for item in as_objects(response.get("output")):
        if arguments := new_arguments(item, changes):
            item["arguments"] = arguments


def _call(item: Json) -> Call:
    name = as_text(item.get("name")) or kind(item).removesuffix("_call")
    tool = f"{item['namespace']}.{name}" if item.get("namespace") else name
    arguments = as_text(item.get(_PAYLOADS[kind(item)], item.get("actions")))
    return Call(call_id(item), tool, arguments, is_async=item.get("async") is True)


def _output(at: int, item: Json) -> Output:
    given, failed = item.get("output", item.get("tools")), item.get("status") == "failed"
    if kind(item) == "shell_call_output":
        commands = as_objects(given)
        failed |= any(as_object(one.get("outcome")).get("exit_code") != 0 for one in commands)
        given = [as_text(one.get("stdout")) + as_text(one.get("stderr")) for one in commands]
    return Output(at, call_id(item), text_of([given] if isinstance(given, dict) else given), failed)
