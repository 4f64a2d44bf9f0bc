"""Reads and checks the configuration file."""

import ssl
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson
from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from loopwarden.config import policies
from loopwarden.config.problems import ConfigError, Problem, problems_of, unknown
from loopwarden.config.settings import (
    DEFAULT,
    UNKNOWN,
    KeySettings,
    Settings,
    UpstreamSettings,
    spelt_as_in,
)
from loopwarden.dialects.provider import Provider
from loopwarden.supervision.policy import Mode
from loopwarden.watchers.reviewer import REVIEWER, ReviewerSettings

LARGEST_FILE = 16 << 20

Providers = Mapping[Provider, str]
"""Base URLs that stand in for the providers' own, where no default upstream is set."""


@dataclass(frozen=True, slots=True)
class Overrides:
    """What the command line says, which outlasts every reload."""

    upstream: str | None = None
    shadow: bool = False
    policy: str | None = None
    """For every key."""
    private: bool = False
    """The proxy serves one command, so `console.url` is another's."""
    providers: Providers = field(default_factory=dict)


def load(
    path: Path | None, overrides: Overrides | None = None, *, may_be_empty: bool = True
) -> Settings:
    """The settings in `path`, or the defaults. Raises `ConfigError`."""
    document = read_document(path, may_be_empty=may_be_empty) if path else CommentedMap()
    return _overridden(validate(document, path), overrides or Overrides())


def load_to_serve(
    path: Path | None, overrides: Overrides, *, may_be_empty: bool = True
) -> Settings:
    """As `load`, and also checks what only the serving machine has: variables and CA bundles."""
    settings = load(path, overrides, may_be_empty=may_be_empty)
    if problems := list(missing_here(settings)):
        raise ConfigError(path, problems, read_document(path) if path else None)
    return settings


def read_document(
    path: Path, yaml: YAML | None = None, *, may_be_empty: bool = True
) -> CommentedMap:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise ConfigError(path, [Problem((), f"is larger than {LARGEST_FILE >> 20} MiB")])
        content = path.read_bytes()
    except OSError as error:
        raise ConfigError(path, [Problem((), f"cannot be read: {error.strerror}")]) from None
    try:
        document = (yaml or YAML()).load(content)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cause = str(error.problem or error.context).partition(" with value")[0]
        if "escape" in cause:
            cause += "; write a pattern or a path with backslashes in single quotes"
        elif mark and _has_no_break_space(content, mark.line):
            cause += "; a no-break space here or on the line before may be the cause"
        problem = Problem((), f"is not valid YAML: {cause}", mark.line + 1 if mark else None)
        raise ConfigError(path, [problem]) from None
    except (YAMLError, ValueError, RecursionError):
        cause = "is not YAML text in UTF-8 or UTF-16, or is nested too deeply"
        raise ConfigError(path, [Problem((), cause)]) from None
    except Exception:  # The parser meets some input with an assertion, or a failed look-up.
        cause = "is not valid YAML: it has a `%YAML` version, a tag or a key that cannot be read"
        raise ConfigError(path, [Problem((), cause)]) from None
    if document is None and not may_be_empty:
        raise ConfigError(path, [Problem((), "is empty; to go back to the defaults, write `{}`")])
    if document is None:
        return CommentedMap()
    if not isinstance(document, CommentedMap):
        raise ConfigError(path, [Problem((), "must be a mapping of sections, such as `keys:`", 1)])
    return document


def _has_no_break_space(content: bytes, line: int) -> bool:
    near = content.splitlines()[max(0, line - 1) : line + 1]
    return any("\N{NO-BREAK SPACE}".encode() in one for one in near)


def validate(document: Mapping[str, Any], path: Path | None) -> Settings:
    sections: dict[str, Any] = {name: part for name, part in document.items() if part is not None}
    problems: list[Problem] = []
    written = sections.get("policies", {})
    if isinstance(written, Mapping):
        sections["policies"] = policies.resolve(written, problems)
    try:
        settings = Settings.model_validate(sections)
    except ValidationError as error:
        raise ConfigError(path, problems + problems_of(error, Settings), document) from None
    keys = tuple(_with_known_names(key, settings) for key in settings.keys)
    settings = settings.model_copy(update={"keys": keys})
    problems = problems or [
        *_bad_keys(settings),
        *_bad_webhooks(settings),
        *_bad_reviewers(settings, written),
        *_bad_hand_offs(settings, written),
    ]
    if problems:
        raise ConfigError(path, problems, document)
    folder = path.parent if path else Path()
    upstreams = {name: _with_bundle_in(one, folder) for name, one in settings.upstreams.items()}
    return settings.model_copy(update={"upstreams": upstreams})


def missing_here(settings: Settings) -> Iterator[Problem]:
    for index, webhook in enumerate(settings.webhooks):
        yield from webhook.missing_here(index)
    for name, upstream in settings.upstreams.items():
        if upstream.api_key_env and not upstream.own_key():
            yield Problem(("upstreams", name, "api_key_env"), "names a variable that is not set")
        try:
            if upstream.ca_bundle:
                ssl.create_default_context(cafile=upstream.ca_bundle)
        except OSError as error:
            yield Problem(("upstreams", name, "ca_bundle"), f"cannot be read: {error.strerror}")


def _with_known_names(key: KeySettings, settings: Settings) -> KeySettings:
    policy = spelt_as_in(settings.policies, key.policy)
    upstream = spelt_as_in(settings.upstreams, key.upstream)
    by_label = {
        label: spelt_as_in(settings.policies, name) for label, name in key.policy_by_label.items()
    }
    names = {"policy": policy, "upstream": upstream, "policy_by_label": by_label}
    return key.model_copy(update=names)


def _bad_keys(settings: Settings) -> Iterator[Problem]:
    upstreams = {DEFAULT, *settings.upstreams}
    seen: Counter[tuple[str, str]] = Counter()
    for index, key in enumerate(settings.keys):
        if key.policy not in settings.policies:
            yield Problem(
                ("keys", index, "policy"), unknown("policy", key.policy, settings.policies)
            )
        for label, name in key.policy_by_label.items():
            if name not in settings.policies:
                cause = unknown("policy", name, settings.policies)
                yield Problem(("keys", index, "policy_by_label", label), cause)
        if key.upstream not in upstreams:
            yield Problem(("keys", index, "upstream"), unknown("upstream", key.upstream, upstreams))
        if key.name == UNKNOWN:
            yield Problem(
                ("keys", index, "name"), f"`{UNKNOWN}` stands for keys that are not listed"
            )
        for pair in (("name", key.name), ("sha256", key.sha256)):
            seen[pair] += 1
            if seen[pair] > 1:
                yield Problem(("keys", index, pair[0]), "an earlier key has the same one")


def _bad_webhooks(settings: Settings) -> Iterator[Problem]:
    """A misspelt key would lose its team's events without a word."""
    names = {UNKNOWN, *(key.name for key in settings.keys)}
    for index, webhook in enumerate(settings.webhooks):
        for at, name in enumerate(webhook.keys):
            if name not in names:
                yield Problem(("webhooks", index, "keys", at), unknown("key", name, names))


def _bad_reviewers(settings: Settings, written: Mapping[str, Any]) -> Iterator[Problem]:
    """Check the reviewers that policies spell out. An inherited one has no line to point to."""
    upstreams = {DEFAULT, *settings.upstreams}
    for name, layer in written.items():
        if REVIEWER not in ((layer or {}).get("watchers") or {}):
            continue
        reviewer: ReviewerSettings = getattr(settings.policies[name].watchers, REVIEWER)
        where = ("policies", name, "watchers", REVIEWER)
        for setting in ("upstream", "model"):
            if reviewer.enabled and getattr(reviewer, setting) is None:
                yield Problem((*where, setting), "this setting is required")
        if reviewer.upstream is not None and reviewer.upstream not in upstreams:
            yield Problem((*where, "upstream"), unknown("upstream", reviewer.upstream, upstreams))
        if len(orjson.dumps(reviewer.instructions)) > reviewer.max_prompt_bytes // 4:
            yield Problem((*where, "instructions"), "must fit in a quarter of `max_prompt_bytes`")


def _bad_hand_offs(settings: Settings, written: Mapping[str, Any]) -> Iterator[Problem]:
    upstreams = {DEFAULT, *settings.upstreams}
    for name, layer in written.items():
        if not (layer or {}).get("escalation"):
            continue
        escalation = settings.policies[name].escalation
        hand_off, where = escalation.hand_off, ("policies", name, "escalation", "hand_off")
        if "hand_off" in (escalation.remedies or ()) and hand_off.model is None:
            yield Problem((*where, "model"), "the remedy `hand_off` needs this setting")
        if hand_off.upstream is not None and hand_off.upstream not in upstreams:
            yield Problem((*where, "upstream"), unknown("upstream", hand_off.upstream, upstreams))


def _with_bundle_in(upstream: UpstreamSettings, folder: Path) -> UpstreamSettings:
    if upstream.ca_bundle is None:
        return upstream
    return upstream.model_copy(update={"ca_bundle": folder / upstream.ca_bundle})


def _overridden(settings: Settings, overrides: Overrides) -> Settings:
    upstreams, by_name = dict(settings.upstreams), dict(settings.policies)
    if overrides.upstream:
        default = upstreams.get(DEFAULT) or UpstreamSettings(base_url=overrides.upstream)
        upstreams[DEFAULT] = default.model_copy(update={"base_url": overrides.upstream})
    if chosen := spelt_as_in(by_name, overrides.policy or ""):
        if chosen not in by_name:
            cause = unknown("policy", chosen, by_name)
            raise ConfigError(None, [Problem((f"--policy {chosen}",), cause)])
        by_name = dict.fromkeys(by_name, by_name[chosen])
    if overrides.private:
        console = settings.console.model_copy(update={"url": None})
        settings = settings.model_copy(update={"console": console})
    if overrides.shadow:
        for name, policy in by_name.items():
            if policy.mode is Mode.ENFORCE:
                by_name[name] = policy.model_copy(update={"mode": Mode.SHADOW})
    return settings.model_copy(update={"upstreams": upstreams, "policies": by_name})
