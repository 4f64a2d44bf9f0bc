"""A plug-in that writes down what it is shown, by the names that the release's manual gives."""

import json
from pathlib import Path

from loopwarden.plugin import Hook, Watcher, WatcherSettings


def note(**seen):
    with Path("witnessed.jsonl").open("a") as file:
        print(json.dumps(seen), file=file)


def describe(attempt):
    result, failure = attempt.result, attempt.result.failure
    return {
        "tool": attempt.tool,
        "hashes": [type(attempt.call).__name__, type(result.fingerprint).__name__],
        "size": result.size,
        "failure": failure and {"cause": failure.cause, "headline": failure.headline},
    }


class Steps(Watcher[WatcherSettings]):
    Settings = WatcherSettings

    def see(self, step):
        attempts = [describe(attempt) for attempt in step.attempts]
        note(number=step.number, progressed=step.progressed, attempts=attempts)


class Calls(Hook):
    def check(self, call):
        given = {"tool": call.tool, "arguments": call.arguments, "text": call.text}
        note(**given, key=call.key, run=type(call.run).__name__)
