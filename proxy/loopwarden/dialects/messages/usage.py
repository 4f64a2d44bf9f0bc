"""Reads the `usage` of a Messages reply."""

from msgspec.structs import replace

from loopwarden.dialects.bodies import Json, as_count, as_object, as_objects, as_text, model_of
from loopwarden.trajectory.usage import Usage

_BESIDE_THE_CONVERSATION = ("compaction", "advisor_message")


def read_usage(reported: Json) -> Usage:
    """Adds up the iterations, since the totals leave out a compaction's and an advisor's."""
    speed = as_text(reported.get("speed"))
    totals, iterations = _counts(reported, speed), as_objects(reported.get("iterations"))
    if not iterations:
        return totals
    parts = tuple(_counts(one, speed) for one in iterations)
    turns = [one for one in iterations if one.get("type") not in _BESIDE_THE_CONVERSATION]
    context = _counts(turns[-1], speed).tokens if turns else parts[-1].output
    if sum(part.tokens for part in parts) < totals.tokens:
        return replace(totals, context=context)
    return Usage(
        input=sum(part.input for part in parts),
        output=sum(part.output for part in parts),
        cached=sum(part.cached for part in parts),
        context=context,
        parts=parts,
    )


def _counts(reported: Json, speed: str) -> Usage:
    cached = as_count(reported.get("cache_read_input_tokens"))
    written = as_count(reported.get("cache_creation_input_tokens"))
    kept = as_count(as_object(reported.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    return Usage(
        input=as_count(reported.get("input_tokens")) + cached + written,
        output=as_count(reported.get("output_tokens")),
        cached=cached,
        cache_written=written,
        cache_written_1h=min(kept, written),
        speed=speed,
        model=model_of(reported),
    )
