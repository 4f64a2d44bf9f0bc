"""Time to ready, and memory when idle and with many streams open."""

import resource
from functools import partial
from pathlib import Path

from tools.benchmarks.conversations import DIALECTS, Habits
from tools.benchmarks.load import loading, settle
from tools.benchmarks.tables import figure, row, table
from tools.benchmarks.targets import LEDGERS, Spoilt, litellm, loopwarden, passthrough


async def idle(options):
    table("Start-up, and resident memory when idle:", "Proxy", "Ready after, s", "Idle, MB")
    proxies = {"Pass-through": (passthrough, options.rounds)}
    for ledger in options.ledger:
        proxy = partial(loopwarden, ledger=ledger)
        proxies[f"Loopwarden, {LEDGERS[ledger]}"] = proxy, options.rounds
    if options.litellm:
        proxies["LiteLLM"] = partial(litellm, program=options.litellm), 1
    async with loading(DIALECTS["chat"]) as load:
        for name, (proxy, rounds) in proxies.items():
            ready, memory = [], []
            for conversation in load.conversations(2000, rounds):
                async with proxy(load.model.url) as target:
                    await load.send(target, next(conversation.exchanges()))  # It needs prices.
                    await settle(target)
                    ready.append(target.ready_s)
                    memory.append(target.memory_mb())
            row(name, figure(ready), figure(memory))


async def memory(options):
    allow_open_files(2 * options.streams + 256)
    caption = f"Resident MB with {options.streams:,} open streams, each of a new 100 KB run:"
    table(caption, "Proxy", "Before", "All open", "After they end")
    async with loading(DIALECTS[options.dialect[0]]) as load:
        runs = load.conversations(100_000, options.streams, habits=Habits(stream=True))
        for target in await load.start_all(options.ledger):
            before = target.memory_mb()
            async with load.streams(target, runs):
                during = target.memory_mb()
            name = f"Loopwarden, {target.name}" if target.store else target.name
            row(name, *(figure([mb]) for mb in (before, during, target.memory_mb())))


def peak_mb(pid):
    """The most that a process has had resident. On Linux alone."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def allow_open_files(needed):
    """The proxies inherit the limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, needed), hard))
    except ValueError:
        raise Spoilt(
            f"So many streams need {needed} open files, and the limit is {hard}."
        ) from None
