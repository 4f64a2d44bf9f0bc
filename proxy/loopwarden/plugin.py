"""What a plug-in may import. Every other module of Loopwarden can change without notice.

A `Watcher` goes in the entry-point group `loopwarden.watchers`, and a `Hook` in `loopwarden.hooks`.
"""

from loopwarden.trajectory.entries import Attempt
from loopwarden.trajectory.steps import Step
from loopwarden.watchers.base import Watcher, WatcherSettings
from loopwarden.watchers.evidence import Evidence
from loopwarden.watchers.hooks import Block, Hook, HookSettings, ProposedCall, Rewrite

__all__ = [
    "Attempt",
    "Block",
    "Evidence",
    "Hook",
    "HookSettings",
    "ProposedCall",
    "Rewrite",
    "Step",
    "Watcher",
    "WatcherSettings",
]
