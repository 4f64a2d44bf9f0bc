"""Runs `loopwarden replay` in this process."""

import asyncio
import json

from typer.testing import CliRunner

from loopwarden.cli.main import app

ESCALATION = [(3, "nudge"), (5, "nudge"), (6, "withhold"), (7, "withhold"), (8, "halt")]
"""What the default policy does about one call that keeps failing."""
REMEDIES = {"remedies": ["withhold", "hand_off"], "hand_off": {"model": "strong"}}


def replay(*arguments):
    return CliRunner().invoke(app, ["replay", *map(str, arguments)], catch_exceptions=False)


def replayed(*arguments):
    """What `--json` says of each run, if all could be judged."""
    done = replay("--json", *arguments)
    assert done.exit_code == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


async def from_store(store, *options):
    """The command has an event loop of its own."""
    return await asyncio.to_thread(replayed, "--store", store, *options)


def actions(run, part="interventions"):
    return [(one["step"], one["action"]) for one in run[part]]
