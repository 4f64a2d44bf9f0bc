"""Things to put in a store."""

import itertools
import time

from msgspec.structs import replace

from loopwarden.config.settings import Settings
from loopwarden.ledger.store import Batch, Change
from loopwarden.supervision.records import Hold, HoldKind, Outcome
from loopwarden.supervision.runs import Run
from loopwarden.trajectory.edits import Anchor, Nudge, Placement
from loopwarden.trajectory.entries import Entry

NOW = float(int(time.time()))
OURS, THEIRS = "a" * 64, "b" * 64
HUGE = 2**64 - 1

_numbers = itertools.count(1)


def run(run_id, **fields):
    return replace(Run(run_id, OURS, "ci", NOW, NOW, length=1), **fields)


def entry(step):
    return Entry(step, 0, HUGE - step, step)


def nudge(link):
    return Nudge(Anchor(1, 0, link, 0), "Try another way.", Placement.RESULT)


def hold(name):
    words = ("check_in", "A long turn.", "A long turn.", "Sum up.")
    return Hold(name, 1, 1, NOW, HoldKind.CHECK_IN, *words, Anchor(1, 0, 1, 0), NOW, Outcome.STOP)


def change(run, records=None):
    return Change(run, 0, [], records or {}, {})


async def write(store, *changes, spent=None):
    return await store.write(Batch(changes, {}, spent or {}, Settings(), ("w", next(_numbers))))
