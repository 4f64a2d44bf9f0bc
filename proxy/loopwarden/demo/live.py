"""`loopwarden demo --live`: keeps the sample agents at work."""

import asyncio
import itertools
import secrets
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from openai import APIError, AsyncOpenAI

from loopwarden.demo.agent import client_for, work
from loopwarden.demo.model import scripted_model
from loopwarden.demo.samples import SAMPLES, Sample, configuration, key_of
from loopwarden.service import Options, running
from loopwarden.trajectory.text import excerpt

FAIL_EVERY = 23
REST_STEPS = 12
"""An agent's rest between two tasks, in steps."""


@dataclass(frozen=True, slots=True)
class Plan:
    proxies: Sequence[str]
    """Base URLs. With none, the demo starts a proxy of its own."""
    model_host: str
    model_port: int
    admin_port: int
    pace_s: float
    rounds: int | None


async def live(plan: Plan) -> None:
    """Run the scripted model and the sample agents. Raises `CannotStart`."""
    async with AsyncExitStack() as stack:
        model = scripted_model(
            host=plan.model_host,
            port=plan.model_port,
            think_s=plan.pace_s / 2,
            fail_every=FAIL_EVERY,
        )
        model_url = await stack.enter_async_context(model)
        print(f"The model is scripted, at {model_url}. The agents and the proxy are real.")
        proxies = plan.proxies or [await _own_proxy(stack, model_url, plan.admin_port)]
        print("Press Ctrl-C to stop.\n", flush=True)
        client = await stack.enter_async_context(client_for(proxies[0], "unused"))
        async with asyncio.TaskGroup() as agents:
            for index, sample in enumerate(SAMPLES):
                clients = [
                    client.with_options(base_url=url, api_key=key_of(sample.name))
                    for url in proxies
                ]
                agents.create_task(_keep_working(sample, clients, index, plan))


async def _own_proxy(stack: AsyncExitStack, model_url: str, admin_port: int) -> str:
    folder = Path(stack.enter_context(TemporaryDirectory(prefix="loopwarden-")))
    config = folder / "loopwarden.yaml"
    config.write_text(configuration(model_url), "utf-8")
    options = Options(config, port=0, admin_port=admin_port, store=str(folder / "ledger.db"))
    service = await stack.enter_async_context(running(options))
    print(f"Two agents will soon wait for you.\n\nConsole: {service.sign_in_url}\n")
    return f"{service.url}/v1"


async def _keep_working(
    sample: Sample, clients: Sequence[AsyncOpenAI], index: int, plan: Plan
) -> None:
    async def use_tool(step: int, call: str, result: str) -> None:
        await asyncio.sleep(plan.pace_s / 2)

    for number in itertools.islice(itertools.count(), plan.rounds):
        await asyncio.sleep(plan.pace_s * (REST_STEPS if number else index / 2))
        client = clients[(index + number) % len(clients)]
        task = f"{sample.script.task} (Ticket {secrets.token_hex(3)}.)"
        try:
            ending = await work(client, task, use_tool, sample.stream)
        except APIError as error:
            ending = f"The request failed: {error.message}"
        print(f"{sample.name:<9}{sample.script.title}: {excerpt(ending, 120)}", flush=True)
