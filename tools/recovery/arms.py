"""The policies that are compared, and one proxy that serves each under a key of its name."""

import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from loopwarden.config.keys import digest
from loopwarden.config.loading import Overrides
from loopwarden.service import Options, running
from tools.recovery.task import Json

OFF = "off"
STOPPED_AT = time.time()


def standard_arms(stronger: str | None) -> dict[str, Json]:
    arms = {
        OFF: {"mode": "off"},
        "nudges": {"escalation": {"remedies": []}},
        "withhold": {"escalation": {"remedies": ["withhold"]}},
    }
    if stronger:
        for name, remedies in {"hand_off": ["hand_off"], "both": ["withhold", "hand_off"]}.items():
            arms[name] = {"escalation": {"remedies": remedies, "hand_off": {"model": stronger}}}
    return arms


@asynccontextmanager
async def proxy_for(arms: dict[str, Json], upstream: str) -> AsyncIterator[str]:
    """Gives the proxy's base URL."""
    keys = [{"name": name, "sha256": digest(name), "policy": name} for name in arms]
    with TemporaryDirectory() as folder:
        config = Path(folder, "loopwarden.yaml")
        config.write_text(json.dumps({"policies": arms, "keys": keys}))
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
