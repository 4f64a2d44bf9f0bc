"""Ends a run, in the form that its client understands."""

from contextlib import suppress
from dataclasses import replace

from aiohttp import web

from loopwarden.dialects.bodies import Json, as_text, dump
from loopwarden.dialects.errors import Halted, UpstreamUnreachable
from loopwarden.gateway.actions.forward import Model
from loopwarden.gateway.actions.net import is_about_content
from loopwarden.gateway.outgoing import outgoing_body
from loopwarden.gateway.recording.recorder import Recorder
from loopwarden.gateway.reply.buffered import HoldBack, Proposal
from loopwarden.gateway.reply.writer import Writer, saying
from loopwarden.gateway.request import Request
from loopwarden.supervision import halting, slots
from loopwarden.supervision.halting import Form
from loopwarden.supervision.policy import Policy
from loopwarden.supervision.records import WrapUp
from loopwarden.supervision.refusals import EDIT_REFUSALS, Kind, Lesson, placements
from loopwarden.supervision.situation import Situation
from loopwarden.supervision.verdict import Finding
from loopwarden.supervision.wording import NOT_RUN, render
from loopwarden.trajectory.edits import Placement
from loopwarden.trajectory.halts import as_code
from loopwarden.trajectory.history import Place
from loopwarden.trajectory.text import storable


async def halt(
    record: Recorder,
    model: Model,
    request: Request,
    situation: Situation,
    finding: Finding,
    writer: Writer,
) -> web.StreamResponse:
    dialect = request.dialect
    expects = dialect.expects(request.body)
    form, text, wraps_up = halting.plan(situation, finding, expects)
    if form is Form.ERROR:
        if not writer.has_begun:  # An error in a stream has no status, and clients try again.
            record.journal.gave(request, None)
        await record.links.of_refusal(request)
        return await writer.fail(Halted(text))
    if wraps_up:
        slot = slots.wrap_up(request.at)
        if slot not in request.opened.records:  # A resend gets the same last words.
            words = ""
            with suppress(UpstreamUnreachable):
                request, words = await _sum_up(model, request, situation.policy, finding, writer)
            record.journal.keep_wrap_up(request, WrapUp(storable(words, request.caller.key)))
        summary = slot.read(request.opened.records)
        if summary and summary.text:
            text += f"\n\n{summary.text}"
    said = saying(as_code(text) if form is Form.CODE else text)
    if form is Form.FINISH_TOOL and (tool := halting.finish_tool(expects)):
        said = saying(text, tool[0], {tool[1]: text})
    reply = dialect.synthesise(request.body, said)
    record.proofs.of_reply(request, reply, writer.splicer.shown_id)
    record.journal.gave(request, reply, writer.earlier_text)
    await record.links.of_halt(request, reply, writer.splicer.shown_id)
    # A client that had asked for a summary will take the halt for one.
    await record.summaries.consider(request, reply)
    return await writer.say(reply)


async def _sum_up(
    model: Model, request: Request, policy: Policy, finding: Finding, writer: Writer
) -> tuple[Request, str]:
    """Asks for the model's last words. Also returns the request, as the provider now has it."""
    dialect = request.dialect
    question = render(policy.wording.wrap_up, finding.evidence, quote=False)
    asked = await _ask_last(model, request, policy, question, writer)
    if asked is None:
        return request, ""
    body, proposal = asked
    writer.add_hidden_usage(proposal.reply)
    reply = next(iter(dialect.replies(proposal.reply)), None)
    if reply is None:
        return request, ""
    parent = dialect.kept_as(body, as_text(proposal.reply.get("id")))
    if parent and parent == dialect.parent(body):  # A conversation has taken the input in.
        unanswered = [(call, NOT_RUN) for call in reply.calls]
        results = dialect.results(unanswered, dialect.said(proposal.reply)[0])
        request = replace(request, follow_up=dialect.chained(body, parent, results))
    return request, reply.text.strip()


async def _ask_last(
    model: Model, request: Request, policy: Policy, question: str, writer: Writer
) -> tuple[Json, Proposal] | None:
    """Puts the question in each place until one is accepted. Returns that body, and its reply."""
    dialect, lessons, history = request.dialect, model.net.lessons, outgoing_body(request)
    known, refused = lessons.of(request), set[Lesson]()
    sent: list[Json] = []
    for form in placements(request.placement) if dialect.items(history) else ():
        if known & {(Kind.NUDGE, form), (Kind.WRAP_UP, form)}:
            continue
        items = list(dialect.items(history))
        dialect.nudge(items, Place(0, len(items) - 1), question, Placement(form))
        body = dialect.without_calls({**history, dialect.history_field: items})
        if body not in sent:
            sent.append(body)
            proposal = await model.ask(
                request, policy, writer, dump(body), HoldBack.EVERYTHING, as_it_is=True
            )
            if proposal.ok:
                if refused:  # Only its place has changed, so a nudge would fare the same.
                    model.record.journal.edit_refused(request)
                    as_nudges = {(Kind.NUDGE, one) for _, one in refused}
                    lessons.learn(request, as_nudges, {(Kind.NUDGE, form)})
                return body, proposal
            if proposal.status not in EDIT_REFUSALS or is_about_content(proposal.raw):
                return None
        refused.add((Kind.WRAP_UP, form))
    if refused:
        lessons.learn(request, refused, set())
    return None
