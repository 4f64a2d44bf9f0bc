"""Two models on one history, in Responses, where ids tie a reply's items to its reasoning."""

from itertools import groupby
from typing import Any

from loopwarden.dialects.bodies import Json, as_object, as_objects, as_text
from loopwarden.dialects.handover import Handover, IsForeign, has_tied_tool, marks_of
from loopwarden.dialects.hiding import without_fields
from loopwarden.dialects.responses.items import is_hosted_shell, is_in_reply, kind
from loopwarden.trajectory.edits import Form

_NEED_NO_ID = ("function_call", "custom_tool_call", "shell_call", "apply_patch_call")


class ResponsesHandover(Handover):
    def marks(self, said: list[Any]) -> set[int]:
        return {mark for item in as_objects(said) for mark in _marks(item)}

    def prepared(self, body: Json, is_foreign: IsForeign, form: Form) -> Json:
        items, kept = body["input"], []
        for is_reply, span in groupby(range(len(items)), lambda at: is_in_reply(items, at)):
            group = [items[at] for at in span]
            # A reference may be to reasoning, which needs the items after it to keep their ids.
            if not is_reply or "item_reference" in map(kind, group):
                kept += group
                continue
            for item in group:
                if form is not Form.BARE and not is_foreign(_marks(item)):
                    kept.append(item)
                elif kind(item) != "reasoning":
                    kept.append(_without_id(item))
        return {**body, "input": kept}

    def referable(self, said: list[Any]) -> list[Any]:
        return [item for item in as_objects(said) if item.get("id")]

    def inlined(self, body: Json, referable: list[Any]) -> Json:
        by_id = {as_text(item["id"]): item for item in referable}
        items = [
            by_id.get(as_text(item.get("id")), item) if kind(item) == "item_reference" else item
            for item in body["input"]
        ]
        return {**body, "input": items}

    def declines(self, reply: Json) -> bool:
        output, details = as_objects(reply.get("output")), reply.get("incomplete_details")
        kinds = [part.get("type") for item in output for part in as_objects(item.get("content"))]
        return "refusal" in kinds or as_object(details).get("reason") == "content_filter"

    def is_tied(self, body: Json) -> bool:
        items = as_objects(body.get("input"))
        has_reference = "item_reference" in map(kind, items)
        return super().is_tied(body) or has_reference or any(map(has_tied_tool, items))

    def is_portable(self, said: list[Any]) -> bool:
        kinds = ("message", "reasoning", *_NEED_NO_ID)
        return all(kind(item) in kinds and not is_hosted_shell(item) for item in said)


def _marks(item: Json) -> set[int]:
    """Clients keep an item's id, or its content, or both."""
    if kind(item) != "reasoning":
        return marks_of([item.get("id")])
    parts = as_objects(item.get("content")) + as_objects(item.get("summary"))
    words = "".join(as_text(part.get("text")) for part in parts)
    return marks_of([item.get("id"), item.get("encrypted_content") or words])


def _without_id(item: Json) -> Json:
    """OpenAI refuses an item that has its id, and not the reasoning that came before it."""
    if kind(item) in _NEED_NO_ID:
        return without_fields(item, "id")
    if kind(item) != "message" or "id" not in item:
        return item
    content = item.get("content")
    if isinstance(content, list):
        parts = map(as_object, content)
        content = "".join(as_text(part.get("text") or part.get("refusal")) for part in parts)
    return {**without_fields(item, "id", "status"), "content": content}
