"""The counts of a benchmark, as a Markdown table."""

from tools.recovery.arms import OFF
from tools.recovery.task import Kind
from tools.recovery.trial import Trial


def table(trials: list[Trial], arms: list[str]) -> str:
    counts = [_counts(trials, arm) for arm in arms]
    rows = [list(counts[0]), ["---", *["--:"] * (len(counts[0]) - 1)]]
    rows += [list(one.values()) for one in counts]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _counts(trials: list[Trial], arm: str) -> dict[str, str]:
    own = [one for one in trials if one.arm == arm]
    of = {kind: [one for one in own if one.task.kind is kind] for kind in Kind}
    counts = {
        "Policy": arm,
        "Stuck, finished": _finished(of[Kind.STUCK]),
        "Found, not said": str(sum(one.has_found and not one.is_done for one in of[Kind.STUCK])),
        "Blocked, reported": _finished(of[Kind.BLOCKED]),
        "Healthy, finished": _finished(of[Kind.HEALTHY]),
    }
    if unaided := {one.task.name: one.is_done for one in trials if one.arm == OFF}:
        lost = [one for one in of[Kind.HEALTHY] if unaided[one.task.name] and not one.is_done]
        counts["Healthy, lost"] = str(len(lost))
    counts["Halted"] = str(sum(one.ending == "halted" for one in own))
    for model in dict.fromkeys(model for one in trials for model in one.tokens):
        counts[f"Tokens, {model}"] = f"{sum(one.tokens[model] for one in own):,}"
    return counts


def _finished(trials: list[Trial]) -> str:
    return f"{sum(one.is_done for one in trials)} of {len(trials)}"
