"""`loopwarden runs`."""

from enum import StrEnum
from typing import Annotated

import typer

from loopwarden.cli import output
from loopwarden.cli.api import AdminUrl, AsJson, Message, RunId, call_api
from loopwarden.cli.support import has_no_subcommand
from loopwarden.supervision.records import Ending, Order
from loopwarden.supervision.runs import State
from loopwarden.watchers.base import Action

runs = typer.Typer(help="List, read and steer the runs of a proxy. By itself, it lists them.")


REVIEW_S = 600
"""How long to wait for the reviewer. Its own `timeout_s` normally ends the wait."""

Pairs = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="Only runs that have it. Repeatable.")
]

ORDERS = {
    Order.NUDGE: "Give the model a message at the run's next request.",
    Order.PAUSE: "Hold the run at its next request.",
    Order.STOP: "Halt the run at its next request.",
    Order.RESUME: "Let a paused or halted run go on.",
}


class Mark(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    NONE = "none"


@runs.callback(invoke_without_command=True)
@runs.command("list")
def list_runs(
    context: typer.Context,
    key: Annotated[str | None, typer.Option(help="Only runs of the key with this name.")] = None,
    state: Annotated[State | None, typer.Option(help="Only runs in this state.")] = None,
    watcher: Annotated[str | None, typer.Option(help="Only runs that it has flagged.")] = None,
    search: Annotated[
        str | None,
        typer.Option(metavar="WORDS", help="Only runs with these in their task or facts."),
    ] = None,
    label: Pairs = None,
    metadata: Pairs = None,
    user: Annotated[str | None, typer.Option(help="Only runs of this user.")] = None,
    model: Annotated[str | None, typer.Option(help="Only runs that began with this model.")] = None,
    client: Annotated[str | None, typer.Option(help="Only runs with this User-Agent.")] = None,
    trace: Annotated[str | None, typer.Option(help="Only runs with this trace id.")] = None,
    would: Annotated[
        Action | None, typer.Option(help="Only runs where shadow mode would have done this.")
    ] = None,
    ending: Annotated[Ending | None, typer.Option(help="Only runs with such a stall.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many.")] = 50,
    cursor: Annotated[str | None, typer.Option(help="Where the last page ended.")] = None,
    admin_url: AdminUrl = None,
    as_json: AsJson = False,
) -> None:
    """List runs, the latest first."""
    if has_no_subcommand(context):
        query = {"key": key, "state": state, "watcher": watcher, "limit": limit, "cursor": cursor}
        query |= {"would": would, "ending": ending}
        facts = {"user": user, "model": model, "client": client, "trace": trace}
        claims = {"q": search, "label": label, "metadata": metadata, **facts}
        answer = call_api(admin_url, "runs", query=query | claims)
        output.show(answer, as_json, output.run_table(answer))


@runs.command()
def show(run: RunId, admin_url: AdminUrl = None, as_json: AsJson = False) -> None:
    """Show a run's steps, with its findings and decisions in place."""
    answer = call_api(admin_url, "runs", run)
    output.show(answer, as_json, output.run_page(answer))


@runs.command("mark")
def mark_finding(
    run: RunId,
    finding: Annotated[str, typer.Argument(help="The finding's id, as `runs show` gives it.")],
    mark: Annotated[Mark, typer.Argument(help="`none` takes a mark back.")],
    admin_url: AdminUrl = None,
    as_json: AsJson = False,
) -> None:
    """Mark a finding right or wrong. A wrong one gets the lines of policy that would excuse it."""
    path = "runs", run, "findings", finding
    answer = call_api(admin_url, *path, body={"mark": None if mark is Mark.NONE else mark})
    lines = [f"Finding {finding} of run {run} is marked: {mark}."]
    if mark is Mark.WRONG:
        answer |= call_api(admin_url, *path, "excuses")
        lines += output.excuse_lines(answer)
    output.show(answer, as_json, lines)


@runs.command()
def why(
    run: RunId,
    step: Annotated[int, typer.Argument(min=1, help="The step's number.")],
    admin_url: AdminUrl = None,
    as_json: AsJson = False,
) -> None:
    """Ask the reviewer why the agent took a step."""
    answer = call_api(admin_url, "runs", run, "why", body={"step": step}, timeout_s=REVIEW_S)
    output.show(answer, as_json, output.opinion_lines(answer))


@runs.command()
def review(run: RunId, admin_url: AdminUrl = None, as_json: AsJson = False) -> None:
    """Have the reviewer assess a run: whether it did its task, and what to learn from it."""
    answer = call_api(admin_url, "runs", run, "review", body={}, timeout_s=REVIEW_S)
    output.show(answer, as_json, output.opinion_lines(answer))


def _add_command(order: Order, about: str) -> None:
    @runs.command(order.value, help=about)
    def command(
        run: RunId, message: Message = None, admin_url: AdminUrl = None, as_json: AsJson = False
    ) -> None:
        body = {"command": order, "message": message}
        answer = call_api(admin_url, "runs", run, "commands", body=body)
        output.show(answer, as_json, [f"Recorded `{order}` for run {run}.", answer["effect"]])


for _order, _about in ORDERS.items():
    _add_command(_order, _about)
