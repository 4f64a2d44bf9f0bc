"""What Loopwarden costs, beside a bare pass-through in the same run. Prints Markdown tables."""

import argparse
import gc
import shutil
import sys
from pathlib import Path

import uvloop

from tools.benchmarks.chunks import chunks
from tools.benchmarks.conversations import DIALECTS
from tools.benchmarks.footprint import idle, memory
from tools.benchmarks.length import length
from tools.benchmarks.pauses import pauses
from tools.benchmarks.per_request import requests
from tools.benchmarks.targets import LEDGERS, Spoilt

PARTS = {part.__name__: part for part in (requests, chunks, idle, memory, length, pauses)}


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
    add("--part", choices=PARTS, nargs="+", help="requests and chunks; with --kb, requests alone")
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
    options = parser.parse_args()
    usual = ["requests"] if options.kb else ["requests", "chunks"]
    options.part = options.part or (list(PARTS) if options.all else usual)
    options.dialect = options.dialect or (list(DIALECTS) if options.all else ["chat"])
    options.ledger = options.ledger or (list(LEDGERS) if options.all else ["sqlite"])
    options.kb = options.kb or [2, 100, 1000]
    return options


options = read_options()
gc.freeze()  # A full collection in this process would count as a pause.
try:
    for name in options.part:
        uvloop.run(PARTS[name](options))
except Spoilt as error:
    sys.exit(str(error))
