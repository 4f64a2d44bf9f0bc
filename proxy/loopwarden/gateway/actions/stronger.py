"""Makes the copy of a request that goes to the stronger model, with only what may go there."""

import re
from dataclasses import replace
from urllib.parse import quote

from aiohttp import web
from yarl import URL

from loopwarden.dialects.bodies import dump, parse_exactly
from loopwarden.dialects.routes import normalise
from loopwarden.gateway.outgoing import outgoing_body
from loopwarden.gateway.request import Request
from loopwarden.gateway.upstream.client import Upstream
from loopwarden.supervision.records import Remedy

# Any other header may hold a credential, or name an account. `via` is how a loop is noticed.
_PORTABLE_HEADERS = (
    *("accept", "content-type", "user-agent", "via"),
    *("anthropic-version", "anthropic-beta", "openai-beta"),
)
_DEPLOYMENT = re.compile(r"(?i)(?<=/deployments/)[^/]+")


class Obstacle(Exception):
    """Why the stronger model cannot answer a request, in a sentence for people."""


def copy_for(request: Request, remedy: Remedy) -> Request:
    """Raises `Obstacle`."""
    if request.dialect.answers_elsewhere(request.body):
        raise Obstacle("A background response is fetched later, where it cannot be read.")
    if remedy.upstream in ("", request.caller.upstream.name):
        handed = _on_own_upstream(request, remedy.model)
    else:
        handed = _on_another_upstream(request, remedy.model, _allowed_upstream(request, remedy))
    upstream, route = handed.caller.upstream, normalise(handed.http.rel_url.raw_path)
    if upstream.has_key and not upstream.serves(f"POST {route}"):
        raise Obstacle(f"The route is not among the `routes` of the upstream `{upstream.name}`.")
    return handed


def _on_own_upstream(request: Request, model: str) -> Request:
    """Azure goes by the deployment in the path, and ignores the body's model."""
    if _DEPLOYMENT.search(URL(request.caller.upstream.settings.base_url).raw_path):
        raise Obstacle("The upstream's `base_url` names one deployment, so it has no other model.")
    url = request.http.rel_url
    path = _DEPLOYMENT.sub(quote(model, safe=""), url.raw_path)
    if path == url.raw_path and (request.model == model or _DEPLOYMENT.search(path)):
        raise Obstacle("The run is on that model already.")
    target = URL.build(path=path, query_string=url.raw_query_string, encoded=True)
    http = request.http if path == url.raw_path else request.http.clone(rel_url=target)
    return replace(request, http=http, body={**request.body, "model": model}, is_handed=True)


def _allowed_upstream(request: Request, remedy: Remedy) -> Upstream:
    """The key's own policy decides. No setting for one run can open an upstream to it."""
    caller, upstream = request.caller, request.caller.hand_off_upstream
    configured = caller.policy.escalation.hand_off
    if upstream is None or (remedy.model, remedy.upstream) != (configured.model, upstream.name):
        raise Obstacle("The key's policy does not name that model on a configured upstream.")
    if upstream.has_key and not caller.listed:
        raise Obstacle(f"The upstream `{upstream.name}` has its own key, for listed keys only.")
    if not request.opened.accepted:
        raise Obstacle("This key is not listed, and no upstream has accepted it yet.")
    return upstream


def _on_another_upstream(request: Request, model: str, upstream: Upstream) -> Request:
    dialect, caller = request.dialect, request.caller
    sent = outgoing_body(request)
    if dialect.parent(sent) or dialect.handover.is_tied(sent):
        raise Obstacle(
            "The request refers to what its provider keeps, or names a server of its own, "
            "so it cannot go to another upstream."
        )
    body = dialect.handover.without_account(parse_exactly(request.raw))
    return replace(
        request,
        http=_anonymous(request.http, f"/v1{dialect.step_route}"),
        caller=replace(caller, upstream=upstream, trial=None),
        raw=caller.redacted(dump(body)),  # A tool may have printed the key.
        body={**request.body, "model": model},
        is_handed=True,
    )


def _anonymous(http: web.BaseRequest, path: str) -> web.BaseRequest:
    """The client's path and query stay behind too, since a gateway may take a key there."""
    headers = [
        (name, value)
        for name, value in http.headers.items()
        if name.lower() in _PORTABLE_HEADERS and value.isascii()
    ]
    return http.clone(rel_url=path, headers=headers)
