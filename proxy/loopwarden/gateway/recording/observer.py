"""The interface for whatever follows requests from outside the pipeline, such as tracing."""

from loopwarden.dialects.bodies import Json
from loopwarden.gateway.request import Request
from loopwarden.supervision.verdict import Verdict
from loopwarden.trajectory.usage import Spend, Usage
from loopwarden.watchers.base import Action


class Observer:
    """Each method is called on the request's own path, so it must neither wait nor raise."""

    reads_replies = False
    """Whether replies are to be read for it, which would otherwise be relayed as bytes."""

    def decided(self, request: Request, verdict: Verdict) -> None:
        """Takes each verdict on the request, or on a reply's calls."""

    def charged(self, request: Request, usage: Usage, spend: Spend) -> None:
        """Takes the cost of each time that the model was asked."""

    def replied(self, request: Request, reply: Json | None) -> None:
        """Takes a halt or a reply, or None for a whole one that was relayed without being read."""

    def ended(self, request: Request, action: Action) -> None:
        """Comes last, however the request has ended."""
