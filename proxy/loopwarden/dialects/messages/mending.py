"""Mends a step whose results are blocks within the user's messages."""

from loopwarden.dialects.base import Items
from loopwarden.dialects.bodies import Json, as_object, as_objects, as_text
from loopwarden.dialects.mending import LEFT_OUT, ResultCounter


def mend_blocks(step: Items, results: Items, orphans: dict[str, int]) -> Items:
    counter = ResultCounter(orphans, _answered_id)
    holders = [at for at, item in enumerate(step) if any(map(_answered_id, _blocks(item)))]
    contents = {at: counter.without_orphans(_blocks(step[at])) for at in holders}
    missing = counter.still_missing([block for item in results for block in _blocks(item)])
    mended = list(step)
    if holders:
        blocks = contents[holders[-1]]
        after = max((at + 1 for at, block in enumerate(blocks) if _answered_id(block)), default=0)
        blocks[after:after] = missing
    elif missing:
        mended.append({"role": "user", "content": missing})
    for at, blocks in contents.items():
        mended[at] = {**step[at], "content": blocks or [{"type": "text", "text": LEFT_OUT}]}
    return mended


def _blocks(item: object) -> list[Json]:
    return as_objects(as_object(item).get("content"))


def _answered_id(block: Json) -> str:
    return as_text(block.get("tool_use_id")) if block.get("type") == "tool_result" else ""
