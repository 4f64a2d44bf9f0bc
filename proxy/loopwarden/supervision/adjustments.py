"""A policy with other settings laid over it."""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from loopwarden.supervision.policy import Policy
from loopwarden.supervision.records import Adjustment

Layer = Mapping[str, Any]


def adjusted(policy: Policy, changes: Sequence[Adjustment]) -> Policy:
    """Raises pydantic's `ValidationError`. A run's `tools.ask` adds to its policy's."""
    own: Layer = {}
    for change in changes:
        own = merged(own, orjson.loads(change.layer))
    base = policy.model_dump(mode="json")
    whole = dict(merged(base, own))
    if "ask" in own.get("tools", {}):
        whole["tools"] = {**whole["tools"], "ask": [*base["tools"]["ask"], *own["tools"]["ask"]]}
    return Policy.model_validate(whole)


def merged(base: Layer, over: Layer) -> Layer:
    """Mappings are merged, a bare heading changes nothing, and any other value replaces."""
    result = dict(base)
    for name, value in over.items():
        if isinstance(result.get(name), Mapping) and isinstance(value, Mapping | None):
            value = merged(result[name], value or {})
        result[name] = value
    return result
