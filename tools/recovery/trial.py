"""One task under one policy: an agent's loop, through the proxy."""

from collections import Counter
from dataclasses import dataclass, field

from aiohttp import ClientSession

from tools.recovery.relay import TRIAL_HEADER, NoReply, Relay
from tools.recovery.task import Json, Task, World, definitions

SYSTEM = (
    "Do the user's task with the tools, one call at a time. "
    "When it is done, or cannot be done, say so in one sentence."
)
LOOP = 3
"""How often a run has made its call when the model takes it over."""


@dataclass
class Trial:
    task: Task
    arm: str
    messages: list[Json]
    ending: str = "out of steps"
    """Or `done`, `halted`, or `answered` without being done."""
    has_found: bool = False
    """It is done, or a tool has given the answer. A small model may then fail to say it."""
    actions: list[str] = field(default_factory=list)
    """What the proxy did at each of the model's steps."""
    tokens: Counter[str] = field(default_factory=Counter)

    @property
    def is_done(self) -> bool:
        return self.ending == "done"

    def transcript(self) -> Json:
        outcome = {"ending": self.ending, "actions": self.actions, "tokens": self.tokens}
        return {"id": f"{self.task.name}, {self.arm}", **outcome, "messages": self.messages}


@dataclass(frozen=True)
class Agent:
    http: ClientSession
    proxy_url: str
    relay: Relay
    fields: Json
    """The model's name, and the other fields of every request."""
    steps: int

    async def attempt(self, task: Task, arm: str) -> Trial:
        world, name = task.world(), f"{task.name}/{arm}"
        trial = Trial(task, arm, _opening(task, world), tokens=self.relay.tokens[name])
        for _ in range(self.steps):
            action, reply = await self._ask(trial, name, definitions(world))
            trial.actions.append(action)
            if action == "halt":
                trial.ending = "halted"
                break
            calls, text = reply.get("tool_calls") or [], reply.get("content") or ""
            trial.messages += _step(world, text, calls, len(trial.messages))
            # Reciting a nudge is no answer, although the nudge may quote the right words.
            is_answer = not calls and "[loopwarden]" not in text
            if task.is_done(world, text if is_answer else ""):
                trial.ending = "done"
                break
            if not calls:
                trial.ending = "answered"
                break
        results = [one["content"] for one in trial.messages if one["role"] == "tool"]
        trial.has_found = trial.is_done or any(task.is_done(world, one) for one in results)
        return trial

    async def _ask(self, trial: Trial, name: str, tools: list[Json]) -> tuple[str, Json]:
        body = {**self.fields, "messages": trial.messages, "tools": tools}
        headers = {"Authorization": f"Bearer {trial.arm}", TRIAL_HEADER: name}
        url = f"{self.proxy_url}/chat/completions"
        async with self.http.post(url, json=body, headers=headers) as response:
            action = response.headers.get("x-loopwarden-action", "forward")
            if name in self.relay.failures:
                raise NoReply(self.relay.failures[name])
            if action == "halt":
                return action, {}
            if not response.ok:
                raise NoReply(f"The proxy gave status {response.status}: {await response.text()}")
            return action, (await response.json())["choices"][0]["message"]


def _opening(task: Task, world: World) -> list[Json]:
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": task.prompt}]
    for _ in range(LOOP if task.loop else 0):
        messages += _step(world, "", [{"type": "function", "function": task.loop}], len(messages))
    return messages


def _step(world: World, text: str, calls: list[Json], at: int) -> list[Json]:
    """A reply, and the results of its calls."""
    if not calls:
        return [{"role": "assistant", "content": text}]
    # With ids of our own, runs that make the same calls send the same request, and share its reply.
    calls = [{**call, "id": f"call{number:05}"} for number, call in enumerate(calls, at)]
    messages = [{"role": "assistant", "content": text, "tool_calls": calls}]
    for call in calls:
        result = world(call["function"]["name"], call["function"]["arguments"])
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return messages
