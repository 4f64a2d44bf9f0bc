"""What Loopwarden costs, beside a bare pass-through in the same run. Prints Markdown tables."""

import argparse
import gc
import shutil
import sys
from pathlib import Path

import uvloop

from tools.benchmarks.agents import agents
from tools.benchmarks.bodies import bodies
from tools.benchmarks.chunks import chunks
from tools.benchmarks.conversations import DIALECTS
from tools.benchmarks.footprint import idle, memory
from tools.benchmarks.habits import habits
from tools.benchmarks.holds import holds
from tools.benchmarks.length import length
from tools.benchmarks.pauses import pauses
from tools.benchmarks.per_request import requests
from tools.benchmarks.report import report
from tools.benchmarks.sessions import sessions
from tools.benchmarks.targets import LEDGERS, Spoilt

USUAL = (requests, habits, sessions, agents, holds, idle, bodies)
PARTS = {part.__name__: part for part in (*USUAL, chunks, memory, length, pauses, report)}


def at_least(least):
    def number(text):
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return number


def program(text):
    if not (found := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return Path(found).absolute()


def read_options():
    parser = argparse.ArgumentParser("make bench ARGS=", description=__doc__)
    add = parser.add_argument
    add("--all", action="store_true", help="every part, dialect and ledger, unless some are named")
    add("--part", choices=PARTS, nargs="+", help="the first seven; with --kb, requests alone")
    add("--dialect", choices=DIALECTS, nargs="+", help="chat by default")
    add("--ledger", choices=LEDGERS, nargs="+", help="sqlite by default")
    add("--litellm", type=program, metavar="PROGRAM", help="LiteLLM's proxy, as a peer")
    add("--rounds", type=at_least(1), default=3, help="turns that each proxy takes")
    add("--kb", type=at_least(1), nargs="+", help="request sizes; 2 100 1000 by default")
    add("--concurrency", type=at_least(1), nargs="+", default=[1, 32], help="agents at once")
    add("--requests", type=at_least(1), default=200, help="the fewest requests in a round")
    add("--chunks", type=at_least(1), default=80, help="chunks of each stream in a round")
    add("--streams", type=at_least(1), default=1000, help="open streams, for memory")
    add("--mb", type=at_least(3), default=10, help="the largest request, for length and pauses")
    add("--corpus", type=Path, default=Path("../shared/corpus"), help="holds sessions/")
    add("--sessions", type=at_least(1), default=6, help="of each client in a round")
    add("--agents", type=at_least(1), nargs="+", default=[100, 300, 1000, 1200], help="live ones")
    add("--steps", type=at_least(1), default=200, help="that each live agent has taken")
    add("--holds", type=at_least(1), default=1000, help="requests that wait for a person")
    add("--seconds", type=at_least(1), default=20, help="for which they are watched")
    add("--memory-mb", type=at_least(1), help="the setting, for agents")
    add("--runs", type=at_least(1), default=100_000, help="runs in the ledger, for report")
    options = parser.parse_args()
    usual = ["requests"] if options.kb else [part.__name__ for part in USUAL]
    options.part = options.part or (list(PARTS) if options.all else usual)
    options.dialect = options.dialect or (list(DIALECTS) if options.all else ["chat"])
    options.ledger = options.ledger or (list(LEDGERS) if options.all else ["sqlite"])
    options.kb = options.kb or [2, 100, 1000]
    return options


options = read_options()
gc.freeze()  # A full collection in this process would count as a pause.
failures = []
for name in options.part:
    try:
        uvloop.run(PARTS[name](options))
    except Spoilt as error:
        failures.append(f"The part `{name}` has failed. {error}")
sys.exit("\n".join(failures) or None)
