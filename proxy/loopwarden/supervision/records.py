"""What the ledger keeps about a run besides its entries. A change here is a change of its format.

Each record has a *slot*, unique in its run, and the first record written to a slot stays. That is
what makes asking twice change nothing. `at` is how many entries the run had at the time.
"""

from msgspec import Struct

from loopwarden.trajectory.edits import Nudge
from loopwarden.watchers.base import Action


class Intervention(Struct, frozen=True, tag="intervention"):
    at: int
    step: int
    time: float
    watcher: str
    action: Action
    reason: str
    shadow: bool = False


class Recovery(Struct, frozen=True, tag="recovery"):
    """The run changed course after the nudge that it was given `at` that point."""

    at: int
    time: float


Record = Nudge | Intervention | Recovery
