"""The counts of a benchmark, as a Markdown table."""

from tools.recovery.arms import OFF
from tools.recovery.task import Kind
from tools.recovery.trial import Trial


def table(trials: list[Trial], arms: list[str]) -> str:
    models = list(dict.fromkeys(model for one in trials for model in one.tokens))
    head = ["Policy", "Stuck, finished", "Blocked, reported", "Healthy, finished", "Healthy, lost"]
    head += ["Halted", *(f"Tokens, {model}" for model in models)]
    rows = [head, ["---", *["--:"] * (len(head) - 1)]]
    unaided = {one.task.name for one in trials if one.arm == OFF and one.is_done}
    for arm in arms:
        own = [one for one in trials if one.arm == arm]
        row = [arm]
        for kind in Kind:
            done = [one.is_done for one in own if one.task.kind is kind]
            row.append(f"{sum(done)} of {len(done)}")
        failed = {one.task.name for one in own if one.task.kind is Kind.HEALTHY and not one.is_done}
        row.append(str(len(failed & unaided)) if OFF in arms else "")
        row.append(str(sum(one.ending == "halted" for one in own)))
        row += [f"{sum(one.tokens[model] for one in own):,}" for model in models]
        rows.append(row)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
