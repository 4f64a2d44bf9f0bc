"""Harbor's Agent Trajectory Interchange Format: steps, each with its calls and what came back."""

from collections.abc import Iterator

from loopwarden.dialects.bodies import Json, Unreadable, as_count, as_object, as_objects, as_text
from loopwarden.dialects.content import text_of
from loopwarden.replay.conversations import Conversation, time_of
from loopwarden.replay.shapes import call_of
from loopwarden.trajectory.messages import Output, Prompt, Reply
from loopwarden.trajectory.usage import Usage


def recognises(record: Json) -> bool:
    return as_text(record.get("schema_version")).startswith("ATIF-")


def read(record: Json) -> Iterator[Conversation]:
    if not isinstance(record.get("steps"), list):
        raise Unreadable("`steps` is not a list")
    conversation, model = Conversation(), as_object(record.get("agent")).get("model_name")
    for step in as_objects(record["steps"]):
        if step.get("source") == "user":
            conversation.add(Prompt(0, text_of(step.get("message"))))
            conversation.steps[-1].resumed = time_of(step.get("timestamp"))
        elif step.get("source") == "agent":
            _add_step(conversation, step, as_text(step.get("model_name") or model))
    yield conversation
    for trajectory in as_objects(record.get("subagent_trajectories")):
        yield from read(trajectory)


def _add_step(conversation: Conversation, step: Json, model: str) -> None:
    calls = tuple(map(call_of, as_objects(step.get("tool_calls"))))
    text, time = text_of(step.get("message")), time_of(step.get("timestamp"))
    last = conversation.steps[-1]
    # Some producers write a reply's text and its calls as two steps.
    if calls and last.reply and not (last.reply.calls or last.outputs or last.rest):
        conversation.steps.pop()
        conversation.add(Reply(0, f"{last.reply.text}\n{text}".strip(), calls), time)
        conversation.steps[-1].bills = last.bills
    else:
        conversation.add(Reply(0, text, calls), time)
    if step.get("is_copied_context"):
        conversation.copied = conversation.replies

    metrics = as_object(step.get("metrics"))
    counts = (as_count(metrics.get(f"{one}_tokens")) for one in ("prompt", "completion", "cached"))
    read, said, cached = counts
    conversation.charge(model, Usage(read, said, cached), metrics.get("cost_usd"))
    for result in as_objects(as_object(step.get("observation")).get("results")):
        content, call_id = text_of(result.get("content")), as_text(result.get("source_call_id"))
        # With no call, the action was written in the text, and its output returned as a prompt.
        conversation.add(Output(0, call_id, content) if calls else Prompt(0, content))
