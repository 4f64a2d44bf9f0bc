"""Who is calling, and so which policy and which upstream apply. These checks never fail open."""

import time
from dataclasses import dataclass

from multidict import CIMultiDictProxy

from loopwarden.config.expiry import spelt
from loopwarden.config.keys import digest
from loopwarden.config.loading import Providers
from loopwarden.config.settings import DEFAULT, UNKNOWN, KeySettings, Settings, UpstreamSettings
from loopwarden.dialects.base import Dialect
from loopwarden.dialects.errors import Forbidden, KeyRefused
from loopwarden.dialects.routes import KEY_HEADERS, PROVIDERS, dialect_of_client
from loopwarden.gateway.upstream.client import Answer, Upstream, Upstreams
from loopwarden.supervision.facts import LABELS_HEADER, bounded, labels_in
from loopwarden.supervision.policy import Policy
from loopwarden.trajectory.text import redacted


@dataclass(slots=True, repr=False)
class Caller:
    key: str
    owner: str
    """The key's digest."""
    name: str
    policy: Policy
    upstream: Upstream
    policy_name: str = DEFAULT
    hand_off_upstream: Upstream | None = None
    """Where the key's policy has its stronger model, if it names an upstream."""
    trial: tuple[bytes, Answer] | None = None
    """What was sent to see whether a refreshed token is accepted, and the answer, still unread."""

    def end_trial(self, wanted: bytes | None = None) -> Answer | None:
        """Gives the trial's answer if its request was `wanted`, and otherwise lets go of it."""
        if self.trial is None:
            return None
        (sent, answer), self.trial = self.trial, None
        if sent == wanted:
            return answer
        answer.response.close()
        return None

    @property
    def listed(self) -> bool:
        return self.name != UNKNOWN

    def redacted(self, data: bytes) -> bytes:
        """Remove the key from JSON that is about to be stored. A tool or a model may echo it."""
        return redacted(data, self.key)


class Directory:
    """Looks up a request's key in one version of the settings."""

    def __init__(self, settings: Settings, upstreams: Upstreams, providers: Providers) -> None:
        self.settings = settings
        self._keys = {key.sha256: key for key in settings.keys}
        self._upstreams = {
            name: upstreams.get(name, one) for name, one in settings.upstreams.items()
        }
        # If no default upstream is set, a request goes to its own provider, and so does its key.
        self._fallbacks = {
            one: upstreams.get(DEFAULT, UpstreamSettings(base_url=providers.get(one, one.base_url)))
            for one in PROVIDERS
        }

    def identify(
        self, headers: CIMultiDictProxy[str], method: str, route: str, dialect: Dialect
    ) -> Caller:
        key = _key_in(headers)
        owner = digest(key)
        listed = self._keys.get(owner) if key else None
        if listed and listed.revoked:
            raise KeyRefused("This API key has been revoked.")
        if listed and listed.expires and listed.has_expired(time.time()):
            raise KeyRefused(f"This API key expired on {spelt(listed.expires)}.")
        upstream = self._upstreams.get(listed.upstream if listed else DEFAULT)
        upstream = upstream or self._fallbacks[dialect_of_client(headers, dialect).provider]
        if listed is None and (upstream.has_key or self.settings.unknown_keys == "reject"):
            raise KeyRefused("This API key is not listed." if key else "An API key is required.")
        if upstream.has_key and not upstream.serves(f"{method} {route}"):
            raise Forbidden("This upstream does not list the route among its `routes`.")
        name, policy = (listed.name, _policy(listed, headers)) if listed else (UNKNOWN, DEFAULT)
        settings = self.settings.policies[policy]
        stronger = self._upstreams.get(settings.escalation.hand_off.upstream or "")
        return Caller(key, owner, name, settings, upstream, policy, stronger)


def _policy(key: KeySettings, headers: CIMultiDictProxy[str]) -> str:
    if not key.policy_by_label:
        return key.policy
    return key.policy_for(bounded(labels_in(headers.getall(LABELS_HEADER, ())), ""))


def _key_in(headers: CIMultiDictProxy[str]) -> str:
    values = [value for name in KEY_HEADERS for value in headers.getall(name, ())]
    keys = set(map(_without_bearer, values)) - {""}
    if len(keys) > 1:
        raise KeyRefused("The request carries two different API keys.")
    return keys.pop() if keys else ""


def _without_bearer(value: str) -> str:
    scheme, _, rest = value.strip().replace("\t", " ").partition(" ")
    return rest.strip() if scheme.lower() == "bearer" else value.strip()
