"""Resolves `extends`: each policy is its parent's settings, with its own laid over them."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from loopwarden.config.problems import Problem, problems_of, unknown
from loopwarden.config.settings import DEFAULT, spelt_as_in
from loopwarden.supervision.adjustments import Layer, merged, spelt_out
from loopwarden.supervision.policy import Policy

BUILT_IN: dict[str, Layer] = {
    DEFAULT: {},
    "patient": {
        "watchers": {
            "repeat": {"times": 8, "failures": 6},
            "error_streak": {"times": 10},
            "duplicates": {"copies": 10},
            "monologue": {"times": 6},
            "no_progress": {"rounds": 9},
        },
        "escalation": {"firm_after": 5, "halt_after": 7},
    },
    "strict": {
        "watchers": {
            "repeat": {"times": 3, "plain": True, "action": "veto"},
            "error_streak": {"times": 3, "plain": True},
            "no_progress": {"rounds": 3, "plain": True},
        },
    },
}


def resolve(written: Mapping[str, Any], problems: list[Problem]) -> dict[str, Policy]:
    """Every policy, built in or written. A written one with a built-in name adjusts it."""
    layers = {name: layer or {} for name, layer in written.items()}
    faults = [problem for name in layers for problem in _faults(name, layers)]
    problems.extend(faults)
    if faults:
        return {}
    return {name: Policy.model_validate(_flattened(name, layers)) for name in (*BUILT_IN, *layers)}


def _faults(name: str, layers: Mapping[str, Any]) -> list[Problem]:
    try:
        Policy.model_validate(layers[name])
    except ValidationError as error:
        return problems_of(error, Policy, ("policies", name))
    ancestry = [name]
    while (parent := _parent(ancestry[-1], layers)) is not None:
        if parent in ancestry:
            circle = " → ".join([*ancestry, parent])
            return [Problem(("policies", name, "extends"), f"goes in a circle: {circle}")]
        if parent not in layers and parent not in BUILT_IN:
            cause = unknown("policy", parent, {*BUILT_IN, *layers})
            return [Problem(("policies", ancestry[-1], "extends"), cause)]
        ancestry.append(parent)
    return []


def _parent(name: str, layers: Mapping[str, Any]) -> str | None:
    layer = layers.get(name)
    if isinstance(layer, Mapping) and "extends" in layer:
        return (
            None
            if name == layer["extends"] == DEFAULT
            else spelt_as_in(layers, str(layer["extends"]))
        )
    # `default: {extends: strict}` must not come back to itself through `strict`.
    return None if name in _ancestry_of_default(layers) else DEFAULT


def _ancestry_of_default(layers: Mapping[str, Any]) -> list[str]:
    """`default`, and the policies that it is written to extend."""
    ancestry = [DEFAULT]
    while isinstance(layer := layers.get(ancestry[-1]), Mapping):
        parent = spelt_as_in(layers, str(layer.get("extends", DEFAULT)))
        if parent in ancestry:
            break
        ancestry.append(parent)
    return ancestry


def _flattened(name: str, layers: Mapping[str, Layer]) -> Layer:
    parent = _parent(name, layers)
    inherited = {} if parent is None else _flattened(parent, layers)
    own = merged(spelt_out(BUILT_IN.get(name, {})), spelt_out(layers.get(name, {})))
    return merged(inherited, own)
