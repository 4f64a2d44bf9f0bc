"""`loopwarden holds`."""

from enum import StrEnum
from typing import Annotated

import typer

from loopwarden.cli import showing
from loopwarden.cli.api import AdminUrl, AsJson, Message, ask
from loopwarden.cli.support import is_bare

holds = typer.Typer(help="List and decide what waits for a person. By itself, it lists.")


class Choice(StrEnum):
    CONTINUE = "continue"
    NUDGE = "nudge"
    STOP = "stop"
    APPROVE = "approve"
    REFUSE = "refuse"


@holds.callback(invoke_without_command=True)
@holds.command("list")
def list_holds(context: typer.Context, admin_url: AdminUrl = None, as_json: AsJson = False) -> None:
    """List the open holds, the oldest first."""
    if is_bare(context):
        answer = ask(admin_url, "holds")
        showing.show(answer, as_json, showing.hold_cards(answer))


@holds.command()
def decide(
    hold: Annotated[str, typer.Argument(help="The hold's id.")],
    decision: Annotated[Choice, typer.Argument(help="`approve` and `refuse` are for a call.")],
    message: Message = None,
    step: Annotated[bool, typer.Option("--step", help="Pause again at the next step.")] = False,
    admin_url: AdminUrl = None,
    as_json: AsJson = False,
) -> None:
    """Decide a hold. The first decision wins."""
    body = {"decision": decision, "message": message, "step": step}
    answer = ask(admin_url, "holds", hold, body=body)
    showing.show(answer, as_json, [f"Decided `{decision}` for hold {hold}."])
