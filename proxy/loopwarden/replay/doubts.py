"""Notices a log that was read without error, but whose steps were not understood.

A format changes, or another program borrows a part of it. Its runs would then look healthy.
"""

from loopwarden.replay.conversations import Conversation

FEWEST_STEPS = 2
"""One odd step may be a request that was interrupted."""


def doubt_about(conversation: Conversation) -> str | None:
    opening, steps = conversation.steps[0], conversation.steps[1 + conversation.copied :]
    if opening.outputs and len(steps) < FEWEST_STEPS:
        return "a request has tool results, and the history that it goes on from is not in the log"
    replies = [step.reply for step in steps if step.reply]
    calls = [call for reply in replies for call in reply.calls]
    if len(calls) >= FEWEST_STEPS and not any(call.tool or call.arguments for call in calls):
        return "its tool calls have a shape that is not known"
    if len(replies) >= FEWEST_STEPS and not (calls or any(reply.text for reply in replies)):
        return "its replies are empty, or have a shape that is not known"
    if calls and any(step.outputs for step in steps):
        return None
    # A call gets a result, and any other reply gets a prompt.
    unanswered = sum(not step.rest or bool(step.reply and step.reply.calls) for step in steps[:-1])
    if unanswered >= max(FEWEST_STEPS, len(steps) // 2):
        return "its tool calls or their results are missing, or have a shape that is not known"
    return None
