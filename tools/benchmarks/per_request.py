"""CPU per request, by size and concurrency."""

import itertools
from statistics import median

from tools.benchmarks.conversations import DIALECTS
from tools.benchmarks.load import in_turn, loading
from tools.benchmarks.tables import figure, ratio, row, size, table
from tools.benchmarks.targets import litellm

LONG_KB = 500
"""From here a round adds little to a conversation, so the next round carries on with it."""
FEWEST_FOR_PEER = 4
"""Conversations. LiteLLM is slow, so it takes some of them, in the first round alone."""


async def requests(options):
    """Dialects after the first get only the first ledger and the most agents, to save time."""
    for name in options.dialect:
        is_first = name == options.dialect[0]
        async with loading(DIALECTS[name]) as load:
            targets = await load.start_all(options.ledger if is_first else options.ledger[:1])
            has_peer = options.litellm and name == "chat"
            peer = await load.start(litellm, options.litellm) if has_peer else None
            headings = ["Request", "Agents", targets[0].name]
            for target in targets[1:]:
                headings += [target.name, "Ratio", *["Redis server"] * bool(target.redis_pid)]
            if peer:
                headings += [peer.name, f"{peer.name} / {targets[1].name}"]
            table(f"{load.dialect.name}, CPU ms per request:", *headings)
            crowds = options.concurrency if is_first else [max(options.concurrency)]
            for kb, agents in itertools.product(options.kb, crowds):
                await _compare(load, targets, peer, kb, agents, options)


async def _compare(load, targets, peer, kb, agents, options):
    samples, runs = {target: [] for target in targets}, []
    for turn in range(options.rounds):
        if runs and kb >= LONG_KB:
            for conversation in runs:
                conversation.carry_on()
        else:
            runs = load.conversations(kb * 1000, agents, options.requests)
        for target in in_turn(targets, turn):
            samples[target].append(await load.measure(target, runs, agents))
        if peer and not turn:
            theirs = await load.measure(peer, runs[: max(agents, FEWEST_FOR_PEER)], agents)
    bare = samples[targets[0]]
    cells = [size(median(one.size for one in bare)), agents, figure(one.cpu_ms for one in bare)]
    for target in targets[1:]:
        cells += [figure(one.cpu_ms for one in samples[target]), ratio(samples[target], bare)]
        if target.redis_pid:
            cells.append(figure(one.redis_ms for one in samples[target]))
    if peer:
        ours = median(one.cpu_ms for one in samples[targets[1]])
        cells += [figure([theirs.cpu_ms]), f"{theirs.cpu_ms / ours:.1f}"]
    row(*cells)
