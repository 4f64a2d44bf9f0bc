"""Takes a withheld tool out of the model's choice, in the gentlest way that a request allows."""

from yarl import URL

from loopwarden.dialects.bodies import Json, as_objects, dump
from loopwarden.dialects.hiding import is_signed
from loopwarden.gateway.request import Request
from loopwarden.supervision import slots
from loopwarden.supervision.refusals import Kind, Suspect, Try
from loopwarden.trajectory.edits import Form
from loopwarden.watchers.base import Action

_HOSTS_WITH_ALLOWED_TOOLS = ("api.openai.com", ".openai.azure.com")


def narrowed(request: Request, body: Json, forms: Try) -> Json:
    return next(iter(_bodies_left(request, body, forms).values()), body)


def suspect_in(request: Request, body: Json, forms: Try) -> Suspect | None:
    """The narrowing as an edit that the upstream may refuse. None if there is none."""
    left = _bodies_left(request, body, forms)
    if not left:
        return None
    slot = slots.remedy(request.anchor, Action.WITHHOLD)
    return Suspect(slot, Kind.WITHHOLD, request.anchor, (*left, Form.WITHDRAWN))


def _bodies_left(request: Request, body: Json, forms: Try) -> dict[Form, Json]:
    """The narrowed body in each form that has not been given up, the best first."""
    remedy, dialect = request.remedy(Action.WITHHOLD), request.dialect
    form = forms.get(slots.remedy(request.anchor, Action.WITHHOLD), Form.KEPT)
    if not (remedy and remedy.tool) or form is Form.WITHDRAWN or dialect.expects(body).call:
        return {}
    without = dialect.without_tools(body, lambda name: name == remedy.tool)
    tools, choice = as_objects(without.get("tools")), without.get("tool_choice")
    if not tools or tools == body.get("tools") or choice == dialect.no_calls:
        return {}
    bodies = {}
    if form is Form.KEPT and _takes_allowed_tools(request) and (only := dialect.allowing(tools)):
        # A client's own list of allowed tools has been narrowed already.
        bodies[Form.KEPT] = {**body, "tool_choice": choice if isinstance(choice, dict) else only}
    would_last = dialect.keeps_tools and dialect.kept_as(body, "any")
    if not (would_last or is_signed(dump(body))):
        bodies[Form.REMOVED] = without
    return bodies


def _takes_allowed_tools(request: Request) -> bool:
    settings = request.caller.upstream.settings
    if settings.allowed_tools is not None:
        return settings.allowed_tools
    host = URL(settings.base_url).host or ""
    return request.dialect.takes_allowed_tools or host.endswith(_HOSTS_WITH_ALLOWED_TOOLS)
