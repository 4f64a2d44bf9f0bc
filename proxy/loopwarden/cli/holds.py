"""`loopwarden holds`."""

from enum import StrEnum
from typing import Annotated

import typer

from loopwarden.cli import output
from loopwarden.cli.api import AdminUrl, AsJson, Message, call_api
from loopwarden.cli.support import has_no_subcommand

holds = typer.Typer(help="List and decide what waits for a person. By itself, it lists.")


class Choice(StrEnum):
    CONTINUE = "continue"
    NUDGE = "nudge"
    WITHHOLD = "withhold"
    HAND_OFF = "hand_off"
    STOP = "stop"
    APPROVE = "approve"
    REFUSE = "refuse"


@holds.callback(invoke_without_command=True)
@holds.command("list")
def list_holds(context: typer.Context, admin_url: AdminUrl = None, as_json: AsJson = False) -> None:
    """List the open holds, the oldest first."""
    if has_no_subcommand(context):
        answer = call_api(admin_url, "holds")
        output.show(answer, as_json, output.hold_cards(answer))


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
    answer = call_api(admin_url, "holds", hold, body=body)
    output.show(answer, as_json, [f"Decided `{decision}` for hold {hold}."])
