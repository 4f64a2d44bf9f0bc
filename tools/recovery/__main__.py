"""Counts the stuck tasks that a real model finishes under each policy."""

import argparse
import asyncio
import json
import os
import sys
from pathlib import Path

from aiohttp import ClientSession

from loopwarden.config.loading import read_document
from loopwarden.config.problems import ConfigError
from loopwarden.trajectory.edits import Placement
from tools.recovery.arms import Arm, arms_of, proxy_for, standard_policies
from tools.recovery.relay import PATIENCE, NoReply, relaying
from tools.recovery.report import table
from tools.recovery.task import Json, Task
from tools.recovery.tasks import SETS
from tools.recovery.trial import Agent, Trial

FIELDS = {"temperature": 0, "max_tokens": 64, "parallel_tool_calls": False}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def json_object(text: str) -> Json:
    return dict(json.loads(text))


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(prog="make bench-recovery", description=__doc__)
    add = made.add_argument
    add("--url", required=True, help="the base URL of an OpenAI-compatible API")
    add("--model", required=True)
    add("--stronger", metavar="MODEL", help="a model at the same URL, to hand off to")
    add("--key-env", metavar="NAME", help="the variable that holds the API's key")
    add("--tasks", choices=SETS, default="all")
    add("--only", nargs="+", metavar="WORD", help="only tasks with such a name or kind")
    add("--config", type=Path, help="a configuration file whose policies are compared too")
    add("--arms", nargs="+", metavar="POLICY", help="only these policies")
    add(
        "--placements",
        nargs="+",
        type=Placement,
        choices=Placement,
        default=[Placement.RESULT],
        help="where nudges go (default: result)",
    )
    add("--steps", type=positive, default=10, help="the model's steps in a run (default: 10)")
    add("--parallel", type=positive, default=1, help="tasks at a time (default: 1)")
    add(
        "--fields",
        type=json_object,
        default=FIELDS,
        help=f"the other fields of each request (default: {json.dumps(FIELDS)})",
    )
    add("--cache", type=Path, default=Path("build/recovery"), help="where replies are kept")
    add("--transcripts", type=Path, help="a file for every run, in JSON Lines")
    return made


def chosen_arms(options: argparse.Namespace) -> dict[str, Arm]:
    policies = standard_policies(options.stronger)
    if options.config:
        policies |= read_document(options.config).get("policies") or {}
    for name in options.arms or ():
        if name not in policies:
            sys.exit(f"There is no policy {name!r}. Choose from: {', '.join(policies)}.")
    chosen = {name: policies[name] for name in options.arms or policies}
    return arms_of(chosen, options.placements)


def chosen_tasks(options: argparse.Namespace) -> list[Task]:
    tasks = SETS[options.tasks]
    if options.only:
        tasks = [task for task in tasks if {task.name, task.kind} & set(options.only)]
    return tasks or sys.exit("No task has such a name or kind.")


async def measure(options: argparse.Namespace, arms: dict[str, Arm]) -> list[Trial]:
    key = os.environ.get(options.key_env, "").strip() if options.key_env else ""
    if options.key_env and not key:
        sys.exit(f"{options.key_env} is not set.")
    waiting, trials = list(chosen_tasks(options)), []

    async def work(agent: Agent) -> None:
        """A task's arms follow each other, since they share their first requests."""
        while waiting:
            task = waiting.pop(0)
            for arm in arms:
                trial = await agent.attempt(task, arm)
                trials.append(trial)
                print(f"{task.name}, {arm}: {trial.ending}", file=sys.stderr)
                if options.transcripts:
                    with options.transcripts.open("a") as file:
                        print(json.dumps(trial.transcript()), file=file)

    async with (
        relaying(options.url, key, options.cache) as relay,
        proxy_for(arms, relay.url) as proxy_url,
        ClientSession(timeout=PATIENCE) as http,
    ):
        fields = {**options.fields, "model": options.model}
        agent = Agent(http, proxy_url, relay, fields, options.steps)
        await asyncio.gather(*(work(agent) for _ in range(options.parallel)))
    return trials


def main() -> None:
    options = parser().parse_args()
    try:
        arms = chosen_arms(options)
        if options.transcripts:
            options.transcripts.write_text("")
        trials = asyncio.run(measure(options, arms))
    except (ConfigError, NoReply, OSError) as error:
        sys.exit(str(error))
    print(table(trials, list(arms)))


if __name__ == "__main__":
    main()
