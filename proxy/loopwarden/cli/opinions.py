"""`loopwarden runs why` and `loopwarden runs review`."""

from collections.abc import Iterator
from typing import Annotated

import typer

from loopwarden.cli import showing
from loopwarden.cli.api import AdminUrl, AsJson, RunId, View, ask

PATIENCE_S = 600
"""The reviewer's own `timeout_s` normally ends the wait."""


def why(
    run: RunId,
    step: Annotated[int, typer.Argument(min=1, help="The step's number.")],
    admin_url: AdminUrl = None,
    as_json: AsJson = False,
) -> None:
    """Ask the reviewer why the agent took a step."""
    answer = ask(admin_url, "runs", run, "why", body={"step": step}, timeout_s=PATIENCE_S)
    showing.show(answer, as_json, _lines(answer))


def review(run: RunId, admin_url: AdminUrl = None, as_json: AsJson = False) -> None:
    """Have the reviewer assess a run: whether it did its task, and what to learn from it."""
    answer = ask(admin_url, "runs", run, "review", body={}, timeout_s=PATIENCE_S)
    showing.show(answer, as_json, _lines(answer))


def _lines(opinion: View) -> Iterator[str]:
    yield f"{opinion['label']} ({opinion['model']}):"
    if opinion["done"]:
        yield f"Task done: {opinion['done']}"
    yield opinion["text"]
    for heading, name in (("What went wrong:", "went_wrong"), ("Lessons:", "lessons")):
        if opinion[name]:
            yield from ("", heading, *(f"- {point}" for point in opinion[name]))
