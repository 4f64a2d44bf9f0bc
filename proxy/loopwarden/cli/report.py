"""`loopwarden report`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated

import typer

from loopwarden.cli import output
from loopwarden.cli.api import AdminUrl, AsJson, View, call_api


def report(
    since: Annotated[
        str, typer.Option(metavar="WHEN", help="A time ago such as 12h or 7d, or a date in UTC.")
    ] = "7d",
    until: Annotated[str | None, typer.Option(metavar="WHEN", help="By default, now.")] = None,
    key: Annotated[str | None, typer.Option(help="Only runs of the key with this name.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME:VALUE", help="Only runs with this label.")
    ] = None,
    by: Annotated[
        str, typer.Option(metavar="key|label:NAME", help="What the table's rows are.")
    ] = "key",
    admin_url: AdminUrl = None,
    as_json: AsJson = False,
) -> None:
    """Sum up the runs that started in a period: their stalls, how those ended, and their spend."""
    query = {"since": since, "until": until, "key": key, "label": label or None, "by": by}
    answer = call_api(admin_url, "report", query=query)
    output.show(answer, as_json, _lines(answer))


def _lines(answer: View) -> Iterator[str]:
    yield f"Runs that started from {_time(answer['since'])} to {_time(answer['until'])} UTC"
    if not answer["is_complete"]:
        yield "The ledger is still being indexed, so runs are missing. Ask again in a minute."
    if not answer["groups"]:
        yield "No runs."
        return
    yield from ("", "Measured", *output.table(list(_measured(answer["total"]))))
    yield from ("", "Estimated", *(f"  {line}" for line in _estimated(answer)))
    yield from ("", *_groups(answer))
    if answer["costliest"]:
        yield from ("", "The costliest stalls", *_costliest(answer))


def _measured(total: View) -> Iterator[tuple[str, str, str]]:
    would_halt, wasted = total["would_halt"], total["wasted"]
    yield "  Runs", f"{total['runs']:,}", f"{_spend(total)} in all"
    yield "  Stalls", f"{total['stalls']['count']:,}", f"{_spend(total['stalls'])} while stalled"
    for ending, count in total["endings"].items():
        if count or ending != "unjudged":
            yield f"    {output.ENDINGS[ending]}", f"{count:,}", ""
    yield "  Runs that would have halted", f"{would_halt['count']:,}", f"{_spend(would_halt)} since"
    yield "    stalls that then recovered", f"{total['recovered_after_would_halt']:,}", ""
    yield "    stalls that did not", f"{wasted['count']:,}", f"{_spend(wasted)} wasted"
    marks = f"{total['right']:,} marked right, {total['wrong']:,} wrong"
    if total["right"] + total["wrong"]:
        marks += f": {_share_right(total)} right"
    yield "  Findings", f"{total['findings']:,}", marks
    if total["review_usd"]:
        yield "  The reviewer", "", f"{_dollars(total['review_usd'])} besides"


def _estimated(answer: View) -> Iterator[str]:
    total, saving = answer["total"], answer["estimated_saving"]
    yield f"Stalls that were halted: {total['halted_stalls']:,}. What a halt saves cannot be seen."
    if saving:
        yield f"Going by the would-be halts ({saving['sample']:,}), about {_spend(saving)}."
    caveats = {
        "Requests with no known price, left out of the dollars": total["unpriced"],
        "Requests with no usage, whose tokens are estimated": total["estimated"],
        "Stalls of an earlier release, costed by their steps": total["stalls"]["apportioned"],
    }
    yield from (f"{words}: {count:,}." for words, count in caveats.items() if count)


def _groups(answer: View) -> Iterator[str]:
    name = answer["by"].removeprefix("label:").upper()
    rows = [(name, "RUNS", "SPEND", "STALLS", "RECOVERED", "WOULD HALT", "SPENT AFTER", "RIGHT")]
    for group in answer["groups"]:
        sums = group["sums"]
        row = (
            group["name"] or "(none)",
            f"{sums['runs']:,}",
            _cost(sums["usd"], sums["unpriced"]),
            f"{sums['stalls']['count']:,}",
            f"{sums['endings']['recovered']:,}",
            f"{sums['would_halt']['count']:,}",
            _cost(sums["would_halt"]["usd"], sums["would_halt"]["count"] and sums["unpriced"]),
            _share_right(sums),
        )
        rows.append(row)
    yield from output.table(rows)
    if answer["more_groups"]:
        yield f"And {answer['more_groups']:,} more, which spent less."


def _costliest(answer: View) -> Iterator[str]:
    rows = [("RUN", "KEY", "STEP", "WATCHER", "ENDING", "TOKENS", "COST", "TASK")]
    for stall in answer["costliest"]:
        where = stall["run"], stall["key"], str(stall["step"]), stall["watcher"]
        spend = f"{stall['tokens']:,}", _cost(stall["usd"], stall["unpriced"])
        rows.append((*where, output.ENDINGS[stall["ending"]], *spend, stall["task"]))
    return output.table(rows)


def _share_right(sums: View) -> str:
    marked = sums["right"] + sums["wrong"]
    return f"{sums['right'] / marked:.0%}" if marked else "-"


def _spend(spend: View) -> str:
    tokens = f"{spend['tokens']:,} tokens"
    return f"{_dollars(spend['usd'])} and {tokens}" if spend["usd"] else tokens


def _cost(usd: float, unpriced: int) -> str:
    """A model with no known price is never shown as free."""
    if not unpriced:
        return _dollars(usd)
    return f"≥ {_dollars(usd)}" if usd else "unpriced"


def _dollars(usd: float) -> str:
    return f"${usd:.4f}" if 0 < usd < 0.01 else f"${usd:,.2f}"


def _time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"
