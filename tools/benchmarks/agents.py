"""CPU per request and memory, as more and more long runs take turns."""

from statistics import median

from tools.benchmarks.conversations import DIALECTS, Conversation
from tools.benchmarks.load import loading
from tools.benchmarks.tables import figure, row, table
from tools.benchmarks.targets import loopwarden, passthrough

AT_ONCE = 32
RESULTS_OF_2_KB = 100_000
"""A conversation of this size or more has them."""


async def agents(options):
    caption = f"Live agents of {options.steps} steps that take turns, CPU ms per request:"
    headings = ("Agents", "Pass-through", "Loopwarden", "Times the first row", "Misses")
    table(caption, *headings, "Cache, MB", "Resident, MB")
    settings = options.memory_mb and {"memory_mb": options.memory_mb}
    async with loading(DIALECTS[options.dialect[0]]) as load:
        bare = await load.start(passthrough)
        target = await load.start(loopwarden, options.ledger[0], settings)
        live, first = [], None
        for count in options.agents:
            joining = [
                Conversation(load.dialect, RESULTS_OF_2_KB, f"{seed}a", past_steps=options.steps)
                for seed in range(len(live), count)
            ]
            await load.cost(target, [(one.past for one in joining)], 1)
            live += joining
            await _round(load, [target], live)  # The cache finds its balance.
            misses, answered = await target.metric("cache_misses_total"), target.answered
            rounds = max(options.rounds, options.rounds * options.requests // count)
            samples = [await _round(load, [bare, target], live) for _ in range(rounds)]
            theirs, ours = ([one.cpu_ms for one in some] for some in zip(*samples, strict=True))
            first = first or median(ours)
            misses = await target.metric("cache_misses_total") - misses
            row(
                f"{count:,}",
                figure(theirs),
                figure(ours),
                f"{median(ours) / first:.1f}",
                f"{misses / (target.answered - answered):.0%}",
                figure([await target.metric("cache_bytes") / 1e6]),
                figure([target.memory_mb()]),
            )


async def _round(load, targets, live):
    """Each agent takes one step."""
    samples = [
        await load.cost(target, [one.exchanges() for one in live], AT_ONCE) for target in targets
    ]
    for conversation in live:
        conversation.carry_on()
    return samples
