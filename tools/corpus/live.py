"""Checks that the live proxy, warm and cold, finds what `replay` finds, given the same gaps.

Each planted run and each scenario is sent request by request through a proxy in shadow mode.
"""

import argparse
import asyncio
import json
import logging
import random
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from loopwarden.dialects.routes import dialect_of_body
from loopwarden.replay.judging import Replayer
from loopwarden.trajectory.attempts import AttemptReader
from loopwarden.trajectory.history import History, Reading, extend
from tests.support.proxy import Proxy, http_session
from tests.support.transcripts import policy
from tests.support.upstream import serving

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
GAPS = (0.05, 0.4, 0.99, 1.0, 1.5, 2.0, 9.96, 10.0, 61.0)
RESTARTS = 2
"""In each cold run."""


def read(path):
    with path.open() as lines:
        return [json.loads(line) for line in lines]


def planted(corpus, folder, seed, sample):
    """By kind, up to `sample` of the runs that the corpus plants with this seed."""
    saved, kinds = folder / "planted.jsonl", defaultdict(list)
    command = [sys.executable, corpus / "planted.py", "--seed", str(seed), "--save", saved]
    command += ["--loopwarden", Path(sys.executable).with_name("loopwarden")]
    subprocess.check_output([*command, *sorted(corpus.glob("sessions/*.gz"))])
    for run in read(saved):
        kinds[run["id"].split()[0]].append(run)
    dice = random.Random(seed)
    return {kind: dice.sample(runs, min(sample, len(runs))) for kind, runs in kinds.items()}


def requests_of(run):
    """The path of a run's requests, its number of steps, and by step the body that it sent."""
    dialect = dialect_of_body(run)
    items = run.get(dialect.history_field) or run["messages"]
    history = extend(History(), dialect.read(items, 0, len(items)), Reading(AttemptReader()))
    entries, bodies = history.entries, {}
    for entry, place, following in zip(entries, history.places, [*entries[1:], None], strict=True):
        ends_a_request = following.part == 0 if following else entry.speech is None
        if ends_a_request:
            sent = items[: place.last + 1]
            if place.cut is not None:  # The client has appended to this message since.
                sent[-1] = {**sent[-1], "content": sent[-1]["content"][: place.cut]}
            bodies[entry.step] = {"model": "scripted", dialect.history_field: sent}
    return PATHS[dialect.name], history.steps, bodies


def replayed(run, gaps):
    def crashed(watcher, error):
        raise error

    verdicts = Replayer(policy(), crashed).judge({**run, "gaps": gaps}).verdicts
    return {one.step: (one.finding.action.value, one.finding.watcher) for one in verdicts}


async def served(proxy, path, bodies, gaps, *, key, restarts):
    """By step, what the proxy would have done, and for which watcher."""
    found = {}
    for step, body in bodies.items():
        if step in restarts:
            await proxy.restart(shadow=True)
        proxy.clock.advance(gaps[step - 1] or 0 if step else 0)
        reply = await proxy.request("POST", path, key=key, json=body)
        if reply.status != 200 or reply.run is None:
            raise RuntimeError(f"step {step} was not supervised: status {reply.status}")
        if action := reply.headers.get("x-loopwarden-shadow"):
            found[step] = (action, reply.headers["x-loopwarden-watcher"])
    return found


async def compare(proxy, run, seed):
    """Counts what was compared in one run, and prints each disagreement."""
    dice = random.Random(f"{seed} {run['id']}")
    path, steps, bodies = requests_of(run)
    # The proxy cannot time a step whose request before it was never sent.
    gaps = [dice.choice(GAPS) if step in bodies else None for step in range(steps)]
    expected = replayed(run, gaps)
    counts = Counter(runs=1, requests=len(bodies), findings=len(expected))
    later = list(bodies)[1:]
    for cache, restarts in (("warm", []), ("cold", dice.sample(later, min(RESTARTS, len(later))))):
        key = f"dummy-key-{dice.random()}"  # Planted runs open alike.
        found = await served(proxy, path, bodies, gaps, key=key, restarts=restarts)
        if differing := [step for step in bodies if found.get(step) != expected.get(step)]:
            step = differing[0]
            print(f"{run['id']}, {cache}, step {step}: {found.get(step)} for {expected.get(step)}")
            counts["disagreements"] += 1
    return counts


async def check(groups, folder, seed):
    """Returns the number of disagreements."""
    disagreements = 0
    async with serving() as upstream, http_session() as http:
        upstream.answer_with(text="{}", content_type="application/json")
        proxy = await Proxy(folder, upstream.url, http).start(shadow=True)
        try:
            for name, runs in groups.items():
                counts = Counter()
                for run in runs:
                    counts += await compare(proxy, run, seed)
                    upstream.received.clear()
                columns = ("runs", "requests", "findings", "disagreements")
                print(f"{name:<16}", *(f"{counts[one]:>5} {one}" for one in columns), flush=True)
                disagreements += counts["disagreements"]
        finally:
            await proxy.stop()
    return disagreements


def main():
    parser = argparse.ArgumentParser("make score-live", description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--sample", type=int, default=5, help="planted runs of each kind")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if not (options.corpus / "planted.py").exists():
        parser.error(f"there is no corpus in {options.corpus}")
    logging.getLogger("loopwarden").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        folder, groups = Path(scratch), {}
        if options.sample > 0:
            groups = planted(options.corpus, folder, options.seed, options.sample)
        for name in ("scenarios", "field-scenarios"):
            groups[name] = read(options.corpus / f"{name}.jsonl")
        sys.exit(1 if asyncio.run(check(groups, folder, options.seed)) else 0)


if __name__ == "__main__":
    main()
