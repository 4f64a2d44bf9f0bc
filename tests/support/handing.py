"""A run that only a stronger model gets out of its loop, and where that model may be."""

import json

from tests.support.profiles.base import Profile
from tests.support.profiles.bound import Bound
from tests.support.proxy import listed
from tests.support.scripts import Move, call, stuck

LADDER = {"remedies": ["hand_off"], "hand_off": {"model": "strong"}}
KEY_VARIABLE, OTHER_KEY = "KEY_OF_THE_OTHER_UPSTREAM", "dummy-key-of-the-other-upstream"


def rescued(seen):
    """The run's own model deploys until it is shown a note. Four notes are enough."""
    notes = sum("found notes" in text for text in seen.texts)
    if notes >= 4:
        return Move("Done.")
    return call("read", path=f"page-{notes}") if notes or seen.model == "strong" else stuck(seen)


def steps_of_strong(upstream):
    return [seen.steps for seen in upstream.seen if seen.model == "strong"]


class Signing(Profile):
    signs = True

    def check(self, dialect, body):
        """The wire's own rules are enough."""


def bind(*upstreams):
    """Has both models sign their reasoning. Returns the run's own, and the stronger one."""
    models = {"scripted": Bound(Signing()), "strong": Bound(Signing())}
    for upstream in upstreams:
        upstream.profiles = models
    return models.values()


def elsewhere(url, *, has_key=True, is_listed=True, **policy):
    """A configuration with the stronger model at `url`. Set `KEY_VARIABLE` for its key."""
    other = {"base_url": url} | ({"api_key_env": KEY_VARIABLE} if has_key else {})
    escalation = LADDER | {"hand_off": {"model": "strong", "upstream": "other"}}
    settings = {
        "upstreams": {"other": other},
        "policies": {"default": {"escalation": escalation, **policy}},
        "keys": [json.loads(listed())] if is_listed else [],
    }
    return json.dumps(settings)
