"""Checks each reviewer against the rest of the settings."""

from collections.abc import Iterator, Mapping
from typing import Any

import orjson

from loopwarden.config.problems import Problem, unknown
from loopwarden.config.settings import DEFAULT, Settings
from loopwarden.watchers.reviewer import REVIEWER, ReviewerSettings


def bad_reviewers(settings: Settings, written: Mapping[str, Any]) -> Iterator[Problem]:
    """Only in the policies that spell one out, since the others have no line to point to."""
    upstreams = {DEFAULT, *settings.upstreams}
    for name, layer in written.items():
        if REVIEWER not in ((layer or {}).get("watchers") or {}):
            continue
        reviewer: ReviewerSettings = getattr(settings.policies[name].watchers, REVIEWER)
        where = ("policies", name, "watchers", REVIEWER)
        for setting in ("upstream", "model") if reviewer.enabled else ():
            if getattr(reviewer, setting) is None:
                yield Problem((*where, setting), "this setting is required")
        if reviewer.upstream is not None and reviewer.upstream not in upstreams:
            yield Problem((*where, "upstream"), unknown("upstream", reviewer.upstream, upstreams))
        if len(orjson.dumps(reviewer.instructions)) > reviewer.max_prompt_bytes // 4:
            yield Problem((*where, "instructions"), "must fit in a quarter of `max_prompt_bytes`")
