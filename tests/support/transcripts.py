"""Writes runs as transcripts, and judges them as `replay` does."""

import json
from itertools import count

from loopwarden.config.policies import resolve
from loopwarden.replay.judging import Replayer
from tests.support.chat import user

TREES = ["alder", "birch", "cedar", "elm", "fir", "hazel", "larch", "maple", "oak", "pine", "yew"]

_ids = count()


def chapter(name, lines=range(8)):
    return "\n".join(f"{n + 1}\tThe {name} survey, plot {n}: canopy is intact" for n in lines)


def batch(*calls):
    """One reply with parallel calls, each a tool, its arguments and its result."""
    made, results = [], []
    for tool, arguments, result in calls:
        call_id = f"call_t{next(_ids)}"
        function = {"name": tool, "arguments": _text(arguments)}
        made.append({"id": call_id, "type": "function", "function": function})
        results.append({"role": "tool", "tool_call_id": call_id, "content": _text(result)})
    return [{"role": "assistant", "content": None, "tool_calls": made}, *results]


def did(tool, result, **arguments):
    return batch((tool, arguments, result))


def said(reply, answer):
    """A reply without a call, and the user message that follows it."""
    return [{"role": "assistant", "content": reply}, user(answer)]


def transcript(*steps, task="Please see to it."):
    return [user(task), *(message for step in steps for message in step)]


def policy(**settings):
    problems = []
    policies = resolve({"tested": settings}, problems)
    assert not problems
    return policies["tested"]


def _raise(watcher, error):
    raise error


def verdicts(messages, on_crash=_raise, gaps=None, **settings):
    run = {"messages": messages, "gaps": gaps}
    return Replayer(policy(**settings), on_crash).judge(run).verdicts


def actions(messages, **settings):
    """What is done at each step where anything is, up to the first halt."""
    found = verdicts(messages, **settings)
    return {one.step: one.finding.action.value for one in found if not one.again}


def assert_caught(steps, by, saying, advising="", **settings):
    found = verdicts(transcript(*steps), **settings)
    assert found, "the stall was missed"
    assert found[0].step <= by
    assert saying in found[0].finding.reason
    assert advising in found[0].finding.evidence.advice()


def assert_left_alone(steps, **options):
    found = verdicts(transcript(*steps, **options))
    assert [(one.step, one.finding.reason) for one in found] == []


def _text(value):
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
