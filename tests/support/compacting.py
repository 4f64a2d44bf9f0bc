"""An agent that reads three files and compacts, lap after lap, and a model that goes along."""

from tests.support.scripts import Move, call

TASK = "Find out why the ferry timetable is wrong, and report back to the harbour office."
ASK = "Stop here. Write down what has been done so far, for whoever takes over."
FILES = ("tides", "berths", "crews")
SUMMARY = (
    f"The request was this: {TASK}\n"
    "I have read the notes on tides, berths and crews.\n"
    "The morning crossing clashes with low water.\n"
    "Next, the notes need another look."
)


class Model:
    """Reads the files in turn. With `progress`, it also writes something new on each lap."""

    def __init__(self, *, progress=False, summary=SUMMARY):
        self.lap = len(FILES) + progress
        self.summary = summary
        self._moves = 0

    def __call__(self, seen):
        if any(ASK in text for text in seen.texts[-2:]):
            return Move(f"<analysis>Let me see.</analysis>\n<summary>\n{self.summary}\n</summary>")
        lap, move = divmod(self._moves, self.lap)
        self._moves += 1
        if move < len(FILES):
            return call("read", path=FILES[move])
        return call("write", path=f"crossing-{lap}", text=f"A corrected timetable for route {lap}")


def wrapped(reply):
    summary = reply.partition("<summary>")[2].partition("</summary>")[0].strip() or reply
    return f"You are taking over from a colleague, who wrote: {summary} Take it from there."


def start_over(agent, *prompts):
    agent.messages = []
    for kept_by_provider in ("previous_response_id", "conversation", "thread"):
        agent.speaker.fields.pop(kept_by_provider, None)
    for prompt in prompts:
        agent.say(prompt)


async def summarise(agent):
    agent.say(ASK)
    return wrapped(await agent.run(1))


async def compact(agent):
    start_over(agent, TASK, await summarise(agent))


async def go_round(agent, model, laps, compact=compact):
    """The words that end the run, or None if it is still going after these laps."""
    for _ in range(laps):
        if ending := await agent.run(model.lap):
            return ending
        await compact(agent)
    return None
