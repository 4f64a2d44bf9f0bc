"""The policies that are compared, and one proxy that serves each under a key of its name."""

import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from loopwarden.config.keys import digest
from loopwarden.config.loading import Overrides
from loopwarden.service import Options, running
from loopwarden.trajectory.edits import Placement
from tools.recovery.task import Json

OFF = "off"
STOPPED_AT = time.time()


class Arm(NamedTuple):
    policy: Json
    placement: Placement = Placement.RESULT


def standard_policies(stronger: str | None) -> dict[str, Json]:
    policies: dict[str, Json] = {
        OFF: {"mode": "off"},
        "nudges": {"escalation": {"remedies": []}},
        "withhold": {"escalation": {"remedies": ["withhold"]}},
    }
    if stronger:
        for name, remedies in {"hand_off": ["hand_off"], "both": ["withhold", "hand_off"]}.items():
            policies[name] = {"escalation": {"remedies": remedies, "hand_off": {"model": stronger}}}
    return policies


def arms_of(policies: dict[str, Json], placements: list[Placement]) -> dict[str, Arm]:
    """Each policy with its nudges in each place. Chat's own place adds nothing to a name."""
    arms = {}
    for name, policy in policies.items():
        for placement in [Placement.RESULT] if name == OFF else placements:
            suffix = "" if placement is Placement.RESULT else f"-{placement}"
            arms[name + suffix] = Arm(policy, placement)
    return arms


@asynccontextmanager
async def proxy_for(arms: dict[str, Arm], upstream: str) -> AsyncIterator[str]:
    """Gives the proxy's base URL."""
    settings = {
        "upstreams": {one: {"base_url": upstream, "nudge_placement": one} for one in Placement},
        "policies": {name: arm.policy for name, arm in arms.items()},
        "keys": [
            {"name": name, "sha256": digest(name), "policy": name, "upstream": arm.placement}
            for name, arm in arms.items()
        ],
    }
    with TemporaryDirectory() as folder:
        config = Path(folder, "loopwarden.yaml")
        config.write_text(json.dumps(settings))
        options = Options(
            config=config,
            overrides=Overrides(upstream=upstream),
            port=0,
            admin_port=0,
            store=str(Path(folder, "ledger.db")),
            # A slow model's gaps would count as patient waiting, and a kept reply's would not.
            clock=lambda: STOPPED_AT,
        )
        async with running(options) as service:
            yield f"{service.url}/v1"
