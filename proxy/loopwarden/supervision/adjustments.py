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
        layer = orjson.loads(change.layer)
        Policy.model_validate(layer)
        own = merged(own, spelt_out(layer))
        for path in change.resets:
            own = _without(own, path)
    base = policy.model_dump(mode="json")
    whole = dict(merged(base, own))
    if "ask" in (own.get("tools") or {}):
        whole["tools"] = {**whole["tools"], "ask": [*base["tools"]["ask"], *own["tools"]["ask"]]}
    return Policy.model_validate(whole)


def _without(layer: Layer, path: Sequence[str]) -> Layer:
    name, *deeper = path
    rest = {other: value for other, value in layer.items() if other != name}
    if deeper and isinstance(layer.get(name), Mapping):
        rest[name] = _without(layer[name], deeper)
    return rest


def retuned(before: Policy, after: Policy) -> tuple[str, ...]:
    """The watchers that now look for something else, and do not merely act on it differently."""
    old = dict(before.watchers)
    return tuple(
        name
        for name, new in after.watchers
        if new.model_dump(exclude={"action"}) != old[name].model_dump(exclude={"action"})
    )


def spelt_out(layer: Layer) -> Layer:
    """Naming a watcher switches it on, and `false` switches it off without losing its settings."""
    hooks = {"hooks": _switched(layer["hooks"])} if layer.get("hooks") else {}
    return {**layer, "watchers": _switched(layer.get("watchers") or {}), **hooks}


def _switched(named: Layer) -> Layer:
    return {
        name: {"enabled": True, **(value or {})}
        if value is None or isinstance(value, Mapping)
        else {"enabled": value}
        for name, value in named.items()
    }


def merged(base: Layer, over: Layer) -> Layer:
    """Mappings are merged, a bare heading changes nothing, and any other value replaces."""
    result = dict(base)
    for name, value in over.items():
        if isinstance(result.get(name), Mapping) and isinstance(value, Mapping | None):
            value = merged(result[name], value or {})
        result[name] = value
    return result
