"""Reads from a request's headers and body whose run it is."""

import re

from multidict import CIMultiDictProxy

from loopwarden.dialects.bodies import Json, model_of
from loopwarden.dialects.users import metadata_of, user_of
from loopwarden.supervision.facts import LABELS_HEADER, LONGEST_VALUE, Facts, bounded, labels_in
from loopwarden.trajectory.text import excerpt

# https://www.w3.org/TR/trace-context/#traceparent-header
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")


def facts_of(headers: CIMultiDictProxy[str], body: Json, key: str, keeps_text: bool) -> Facts:
    """`user` and `metadata` can hold anything, so they are kept only where transcripts are."""
    traceparent = _TRACEPARENT.match(headers.get("traceparent", ""))
    return Facts(
        model=excerpt(model_of(body), LONGEST_VALUE, key),
        client=excerpt(headers.get("user-agent", ""), LONGEST_VALUE, key),
        user=excerpt(user_of(body), LONGEST_VALUE, key) if keeps_text else "",
        trace=traceparent[1] if traceparent else "",
        labels=bounded(labels_in(headers.getall(LABELS_HEADER, ())), key),
        metadata=bounded(metadata_of(body), key) if keeps_text else {},
    )
