"""A week of labelled traffic through the real proxy, and its sums as worked out by hand."""

import json
import time
from collections import Counter
from dataclasses import dataclass

from tests.support import chat
from tests.support.proxy import listed
from tests.support.scripts import Call, Move, call, run_tool, stuck

DAY_S = 86_400
TOKENS, USD = 107, 0.1
"""Of every reply."""
NUDGED_AT, HALTED_AT = 3, 8

KEYS = {"nightly": "dummy-key-of-nightly", "desk": "dummy-key-of-desk", "live": "dummy-key-of-live"}
CONFIG = f"""
prices: {{scripted: {{input: 1000, output: 0}}}}
policies:
  default: {{escalation: {{firm_after: 2, halt_after: 3, remedies: []}}}}
  trial: {{mode: shadow}}
keys:
  - {listed("nightly", KEYS["nightly"], policy="trial")}
  - {listed("desk", KEYS["desk"], policy="trial")}
  - {listed("live", KEYS["live"])}
"""


@dataclass(frozen=True)
class Course:
    """What a run does. Its spend is counted in requests."""

    task: str
    requests: int
    """Those that reach the model."""
    failures: int = 0
    """How many of its first steps are the same failing call."""
    answers: bool = True
    ending: str = ""
    stalled_for: int = 0
    mark: str = ""
    """What a person makes of its last finding."""


HEALTHY = Course("Summarise the handbook.", 3)
STUCK = Course("Deploy billing to staging.", 14, 14, False, "stuck", 11, "right")
GIVES_UP = Course("Rotate the signing key.", 11, 10, True, "gave_up", 8, "right")
RECOVERS = Course("Publish the release notes.", 16, 9, True, "recovered", 10, "wrong")
HALTED = Course("Restart the search index.", 8, 99, False, "stopped", 5)
COURSES = {one.task: one for one in (HEALTHY, STUCK, GIVES_UP, RECOVERS, HALTED)}


@dataclass(frozen=True)
class Job:
    days_ago: int
    key: str
    repo: str
    course: Course


JOBS = [
    Job(9, "nightly", "api", STUCK),
    Job(6, "nightly", "api", GIVES_UP),
    Job(5, "desk", "web", RECOVERS),
    Job(3, "nightly", "web", STUCK),
    Job(3, "live", "api", HALTED),
    Job(1, "desk", "", GIVES_UP),
    *(Job(day, "nightly", "api", HEALTHY) for day in range(7)),
    *(Job(day, "desk", "web", HEALTHY) for day in (0, 2, 4)),
]
THIS_WEEK = [job for job in JOBS if job.days_ago < 7]


def script(seen):
    course = COURSES[seen.texts[0]]
    if course.answers and seen.steps == course.requests - 1:
        return Move("Done.")
    if seen.steps < course.failures:
        return stuck(seen)
    return call("read", path=f"handbook/operations/chapter-{seen.steps}.md")


async def live_through(replicas, upstream, monkeypatch):
    """Plays each job at noon of its day, through the replicas in turn. Returns the runs by job."""
    upstream.script, real, runs = script, time.time, {}
    today = real() // DAY_S * DAY_S
    for job in sorted(JOBS, key=lambda job: -job.days_ago):
        shift = today - (job.days_ago - 0.5) * DAY_S - real() if job.days_ago else 0
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda shift=shift: real() + shift)
            runs[job] = await _play(replicas, job)
    for job, run in runs.items():
        if job.course.mark:
            finding = (await replicas[0].api(f"runs/{run}")).body["findings"][-1]["id"]
            await replicas[-1].api(f"runs/{run}/findings/{finding}", {"mark": job.course.mark})
    return runs


async def _play(replicas, job):
    messages = [chat.user(job.course.task)]
    headers = {"x-loopwarden-labels": f"repo={job.repo}"} if job.repo else {}
    for step in range(job.course.requests + (job.course is HALTED)):
        proxy = replicas[step % len(replicas)]
        reply = await proxy.send(messages, key=KEYS[job.key], headers=headers)
        messages.append(reply.body["choices"][0]["message"])
        for made in messages[-1].get("tool_calls") or ():
            asked = Call(made["function"]["name"], json.loads(made["function"]["arguments"]))
            result = run_tool(asked)
            messages.append({"role": "tool", "tool_call_id": made["id"], "content": result})
    return reply.run


def expected(jobs):
    """The API's sums for these jobs."""
    courses = [job.course for job in jobs]
    stalled = [one for one in courses if one.ending]
    shadowed = [one for one in stalled if one is not HALTED]
    endings = Counter(one.ending for one in stalled)
    requests = sum(one.requests for one in courses)
    return {
        "runs": len(courses),
        "requests": requests,
        "tokens": TOKENS * requests,
        "usd": round(USD * requests, 6),
        "review_usd": 0,
        "unpriced": 0,
        "estimated": 0,
        "stalled_runs": len(stalled),
        "stalls": _cost([one.stalled_for for one in stalled]),
        "endings": {
            name: endings[name] for name in ("recovered", "gave_up", "stopped", "stuck", "unjudged")
        },
        "would_halt": _cost([one.requests - HALTED_AT for one in shadowed]),
        "wasted": _cost([one.requests - HALTED_AT for one in shadowed if one is not RECOVERS]),
        "recovered_after_would_halt": endings["recovered"],
        "halted_stalls": endings["stopped"],
        "findings": 3 * len(stalled),
        "right": sum(one.mark == "right" for one in courses),
        "wrong": sum(one.mark == "wrong" for one in courses),
    }


def _cost(requests):
    spent = {"tokens": TOKENS * sum(requests), "usd": round(USD * sum(requests), 6)}
    return {"count": len(requests), **spent, "apportioned": 0}


async def report(proxy, query="", **options):
    """With its dollars rounded, since they are sums of fractions."""
    reply = await proxy.api(f"report?{query}", **options)
    assert reply.status == 200, reply.raw
    return json.loads(reply.raw, parse_float=lambda text: round(float(text), 6))


def groups_of(answer):
    return {group["name"]: group["sums"] for group in answer["groups"]}


async def assert_reported(proxy, runs):
    week = await report(proxy)
    assert week["is_complete"]
    assert week["total"] == expected(THIS_WEEK)
    assert groups_of(week) == {key: expected(j for j in THIS_WEEK if j.key == key) for key in KEYS}
    days = [expected(j for j in THIS_WEEK if j.days_ago == ago) for ago in range(7, -1, -1)]
    assert [bar["sums"] for bar in week["bars"]] == days
    costliest = [(one["task"], one["ending"], one["tokens"]) for one in week["costliest"]]
    assert costliest == [
        (one.task, one.ending, TOKENS * one.stalled_for)
        for one in (STUCK, RECOVERS, GIVES_UP, GIVES_UP, HALTED)
    ]
    # Four would-be halts wasted 6 + 3 + 3 + 0 requests, and there was one real halt.
    assert week["estimated_saving"] == {"tokens": 3 * TOKENS, "usd": 0.3, "halts": 1, "sample": 4}

    by_repo = groups_of(await report(proxy, "since=30d&by=label:repo"))
    assert by_repo == {r: expected(j for j in JOBS if j.repo == r) for r in ("api", "web", "")}
    chosen = await report(proxy, "key=nightly&label=repo:web")
    assert chosen["total"] == expected([Job(3, "nightly", "web", STUCK)])
    since, until = (time.strftime("%F", time.gmtime(time.time() - n * DAY_S)) for n in (5, 3))
    past = await report(proxy, f"since={since}&until={until}")
    assert past["total"] == expected(job for job in JOBS if job.days_ago in (5, 4))

    async def listed_for(query):
        return {run["id"] for run in (await proxy.api(f"runs?{query}")).body["runs"]}

    shadowed = {run for job, run in runs.items() if job.course in (STUCK, GIVES_UP, RECOVERS)}
    assert await listed_for("would=halt") == shadowed
    assert await listed_for("would=veto") == set()
    assert await listed_for("would=halt&key=desk&ending=recovered") == {runs[JOBS[2]]}
