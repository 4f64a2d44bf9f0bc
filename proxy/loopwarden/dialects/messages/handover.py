"""Two models on one history, in Messages, where thinking is signed by the model that did it."""

import re
from typing import Any

from loopwarden.dialects.bodies import Json, as_object, as_objects, as_text
from loopwarden.dialects.handover import Handover, IsForeign, common_id, marks_of
from loopwarden.dialects.hiding import without_fields
from loopwarden.trajectory.edits import Form

_THINKING = ("thinking", "redacted_thinking")
_PORTABLE = (*_THINKING, "text", "tool_use")
_ID_FIELDS = {"tool_use": "id", "tool_result": "tool_use_id"}
_VALID_ID = re.compile(r"[A-Za-z0-9_-]+")


class MessagesHandover(Handover):
    def marks(self, said: list[Any]) -> set[int]:
        thoughts = (block for one in said for block in _blocks(one) if _is_thinking(block))
        return {mark for block in thoughts for mark in _marks(block)}

    def prepared(self, body: Json, is_foreign: IsForeign, form: Form) -> Json:
        def stays(block: Json) -> bool:
            return not (_is_thinking(block) and (form is Form.BARE or is_foreign(_marks(block))))

        messages = []
        for message in body["messages"]:
            kept = list(filter(stays, _blocks(message)))
            if form is Form.BARE:
                kept = list(map(_with_valid_id, kept))
            if kept == _blocks(message):
                messages.append(message)
            elif kept:
                messages.append({**message, "content": kept})
        body = {**body, "messages": messages}
        # With a budget for thinking, a turn that is under way may have to have begun with some.
        has_budget = as_object(body.get("thinking")).get("type") == "enabled"
        if form is not Form.KEPT and has_budget and _turn_began_unthinking(messages):
            return without_fields(body, "thinking")
        return body

    def declines(self, reply: Json) -> bool:
        return reply.get("stop_reason") == "refusal"

    def is_portable(self, said: list[Any]) -> bool:
        return all(block.get("type") in _PORTABLE for one in said for block in _blocks(one))


def _blocks(message: object) -> list[Json]:
    return as_objects(as_object(message).get("content"))


def _is_thinking(block: Json) -> bool:
    return block.get("type") in _THINKING


def _marks(block: Json) -> set[int]:
    return marks_of([block.get("signature") or block.get("data") or block.get("thinking")])


def _with_valid_id(block: Json) -> Json:
    field = _ID_FIELDS.get(as_text(block.get("type")))
    if field is None or _VALID_ID.fullmatch(as_text(block.get(field))):
        return block
    return {**block, field: common_id(block.get(field))}


def _turn_began_unthinking(messages: list[Any]) -> bool:
    first_reply = None
    for message in reversed(as_objects(messages)):
        has_results = any(block.get("type") == "tool_result" for block in _blocks(message))
        if message.get("role") == "assistant":
            first_reply = message
        elif message.get("role") == "user" and not has_results:
            break
    return first_reply is not None and not any(map(_is_thinking, _blocks(first_reply)))
