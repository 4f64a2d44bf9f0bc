"""CPU per request for the things that clients do beside adding a step."""

from statistics import median

from tools.benchmarks.conversations import DIALECTS, PLAIN, Habits
from tools.benchmarks.load import in_turn, loading
from tools.benchmarks.tables import figure, ratio, row, size, table

KB = (100, 1000)
AGENTS = 4
CASES = {
    "messages": {
        "Plain": PLAIN,
        "A moving cache marker": Habits(marker=True),
        "A changing system prompt": Habits(clock=True),
        "An image in one step of five": Habits(images=True),
        "Four calls a step": Habits(calls=4),
        "Streamed": Habits(stream=True),
    },
    "chat": {"Plain": PLAIN, "A changing system message": Habits(clock=True)},
}


async def habits(options):
    headings = ("Dialect", "Traffic", "Request", "Pass-through", "Loopwarden", "Ratio", "To plain")
    table(f"Clients' habits, with {AGENTS} agents, CPU ms per request:", *headings)
    for name, cases in CASES.items():
        async with loading(DIALECTS[name]) as load:
            targets = await load.start_all(options.ledger[:1])
            for kb in KB:
                await _compare(load, targets, cases, kb, options.rounds)


async def _compare(load, targets, cases, kb, rounds):
    """The cases take turns too, so that each is compared with plain traffic of the same round."""
    runs = {case: load.conversations(kb * 1000, AGENTS, habits=cases[case]) for case in cases}
    samples = {(case, target): [] for case in cases for target in targets}
    for turn in range(rounds):
        for case, conversations in runs.items():
            for target in in_turn(targets, turn):
                samples[case, target].append(await load.measure(target, conversations, AGENTS))
            for conversation in conversations:
                conversation.carry_on()
    for case in cases:
        bare, ours = (samples[case, target] for target in targets)
        costs = (figure(one.cpu_ms for one in some) for some in (bare, ours))
        to_plain = "" if case == "Plain" else ratio(ours, samples["Plain", targets[1]])
        request = size(median(one.size for one in bare))
        row(load.dialect.name, case, request, *costs, ratio(ours, bare), to_plain)
