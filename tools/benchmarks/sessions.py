"""CPU per request on recorded sessions, sent the way that Claude Code and Codex send them."""

import gzip
import random
import sys
from statistics import median

from orjson import dumps, loads

from tools.benchmarks.conversations import DIALECTS, WORDS, Exchange
from tools.benchmarks.load import in_turn, loading
from tools.benchmarks.spellings import MARKER
from tools.benchmarks.tables import figure, ratio, row, size, table


def _prose(length):
    """Recordings leave out the vendors' prompts, so words of the same length stand in."""
    rng = random.Random(length)
    lines = (" ".join(rng.choices(WORDS, k=12)) for _ in range(length // 80))
    return ".\n".join(lines)


def _tools(count):
    fields = {word: {"type": "string", "description": _prose(80)} for word in WORDS[:5]}
    schema = {"type": "object", "properties": fields}
    about = {"description": _prose(1000), "input_schema": schema}
    return [{"name": f"tool_{number}", **about} for number in range(count)]


class ClaudeCode:
    """It marks its latest block, and sends 40 KB of prompt and tools after the messages."""

    name, client, dialect = "Claude Code", "claude-code", DIALECTS["messages"]

    def __init__(self):
        settings = {
            "system": [{"type": "text", "text": _prose(7_500), **MARKER}],
            "tools": _tools(20),
            "max_tokens": 32_000,
            "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
            "stream": True,
        }
        self._head = dumps({"model": self.dialect.model, "messages": []})[:-2]
        self._tail = b"]," + dumps(settings)[1:]

    def body(self, earlier, last):
        marked = last | {"content": [*last["content"][:-1], last["content"][-1] | MARKER]}
        return self._head + b",".join([*earlier, dumps(marked)]) + self._tail

    def headers(self, session):
        return ("anthropic-version", "2023-06-01"), ("x-claude-code-session-id", session)


class Codex:
    """It sends 55 KB of tools and prompt as its first items."""

    name, client, dialect = "Codex", "codex", DIALECTS["responses"]

    def __init__(self):
        tools = {"type": "additional_tools", "role": "developer", "tools": _tools(17)}
        prompt = {"type": "message", "role": "developer", "content": _prose(27_000)}
        opening = {"model": self.dialect.model, "stream": True, "input": [tools, prompt]}
        self._head = dumps(opening)[:-2]
        self._tail = b"]," + dumps({"store": False, "client_metadata": {"turn": _prose(1200)}})[1:]

    def body(self, earlier, last):
        return b",".join([self._head, *earlier, dumps(last)]) + self._tail

    def headers(self, session):
        return ("session-id", session), ("thread-id", session)


def exchanges(client, session):
    """Every request of a session, each with the recorded reply as a stream."""
    items, dialect = session["messages"], client.dialect
    spelt = list(map(dumps, items))
    for at in range(1, len(items)):
        if dialect.is_the_models(items[at]) and not dialect.is_the_models(items[at - 1]):
            body = client.body(spelt[: at - 1], items[at - 1])
            yield Exchange(body, dialect.answer(items[at:], True), client.headers(session["id"]))


async def sessions(options):
    recorded = []
    for path in sorted(options.corpus.glob("sessions/*.jsonl.gz")):
        with gzip.open(path) as lines:
            recorded += map(loads, lines)
    if not recorded:
        print(f"\n{options.corpus} has no sessions/, so that part is left out.", file=sys.stderr)
        return
    random.Random(0).shuffle(recorded)
    headings = ("Client", "Agents", "Requests", "Request", "Pass-through", "Loopwarden", "Ratio")
    table("Recorded sessions, CPU ms per request:", *headings)
    for client in (ClaudeCode(), Codex()):
        own = [one for one in recorded if one["client"] == client.client]
        async with loading(client.dialect) as load:
            targets = await load.start_all(options.ledger[:1])
            for agents in (1, options.sessions):
                await _compare(load, targets, client, own, agents, options)


async def _compare(load, targets, client, unused, agents, options):
    """Takes its sessions out of `unused`, so that no proxy gets a body twice."""
    samples = {target: [] for target in targets}
    for turn in range(options.rounds):
        if len(unused) < options.sessions:
            sys.exit(f"{client.name} has too few sessions for so many rounds.")
        chosen = [unused.pop() for _ in range(options.sessions)]
        for target in in_turn(targets, turn):
            runs = [exchanges(client, session) for session in chosen]
            sample = await load.cost(target, runs, agents, ("forward", "notify", "nudge"))
            samples[target].append(sample)
    bare, ours = samples.values()
    requests, request = sum(one.count for one in bare), size(median(one.size for one in bare))
    costs = (figure(one.cpu_ms for one in some) for some in (bare, ours))
    row(client.name, agents, f"{requests:,}", request, *costs, ratio(ours, bare))
