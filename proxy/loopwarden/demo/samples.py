"""The live demo's agents, their keys, and the settings that a proxy needs for them."""

from dataclasses import dataclass
from io import StringIO
from typing import Any

from ruamel.yaml import YAML

from loopwarden.config.keys import digest
from loopwarden.demo import scripts

POLICIES: dict[str, dict[str, Any]] = {
    "coding": {"tools": {"deny": ["delete_*"]}},
    "release": {},
    "research": {"watchers": {"check_in": {"after": 5, "every": 5, "action": "ask"}}},
    "support": {"tools": {"ask": ["refund"]}},
    "trial": {"mode": "shadow"},
}
"""Each has one key, of the same name."""


@dataclass(frozen=True, slots=True)
class Sample:
    name: str
    """Of its key and its policy."""
    script: scripts.Script
    stream: bool = False


SAMPLES = (
    Sample("coding", scripts.HEALTHY, stream=True),
    Sample("coding", scripts.RECOVERING),
    Sample("coding", scripts.VETOED, stream=True),
    Sample("release", scripts.HALTED),
    Sample("research", scripts.LONG, stream=True),
    Sample("support", scripts.APPROVAL),
    Sample("support", scripts.RESCUED, stream=True),
    Sample("trial", scripts.SHADOWED),
)


def key_of(name: str) -> str:
    """Anyone can know these keys, so they must reach nothing but the scripted model."""
    return f"demo-key-{name}"


def configuration(model_url: str) -> str:
    keys = [
        {"name": name, "sha256": digest(key_of(name)), "policy": name, "upstream": "scripted"}
        for name in POLICIES
    ]
    upstreams = {"scripted": {"base_url": model_url}}
    text = StringIO()
    yaml = YAML()
    yaml.width = 100
    yaml.dump(
        {"upstreams": upstreams, "policies": POLICIES, "keys": keys, "unknown_keys": "reject"}, text
    )
    return text.getvalue()
