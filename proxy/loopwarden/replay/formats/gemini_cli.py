"""Gemini CLI's chats: one object with `messages`, or lines that add to and amend them."""

from collections.abc import Iterable, Iterator
from itertools import count, takewhile
from pathlib import Path

from loopwarden.dialects.bodies import Json, as_count, as_object, as_objects, as_text, model_of
from loopwarden.dialects.content import text_of
from loopwarden.replay.conversations import Conversation, time_of
from loopwarden.replay.shapes import call_of, output_of
from loopwarden.trajectory.messages import Output, Prompt, Reply
from loopwarden.trajectory.usage import Usage


def recognises(record: Json) -> bool:
    return "sessionId" in record and "projectHash" in record


def read(lines: Iterable[Json], path: Path) -> Iterator[Conversation]:
    entries: dict[object, Json] = {}
    numbers = count()
    for line in lines:
        if "$rewindTo" in line:
            kept = takewhile(as_text(line["$rewindTo"]).__ne__, entries)
            entries = {name: entries[name] for name in kept}
            continue
        fields = as_object(line.get("$set", line))
        if "messages" in fields:
            if recognises(line):  # Sessions that were joined into one file.
                yield _conversation(entries.values())
            entries = {}
        # A message is written again whenever it changes.
        for entry in as_objects(fields.get("messages", [line] if "type" in line else [])):
            entries[as_text(entry.get("id")) or next(numbers)] = entry
    yield _conversation(entries.values())


def _conversation(entries: Iterable[Json]) -> Conversation:
    conversation = Conversation()
    for entry in entries:
        text, time = _words(entry.get("content")), time_of(entry.get("timestamp"))
        if entry.get("type") == "user" and text:
            conversation.add(Prompt(0, text), time)
        elif entry.get("type") == "gemini":
            calls = as_objects(entry.get("toolCalls"))
            conversation.add(Reply(0, text, tuple(map(call_of, calls))), time)
            conversation.charge(model_of(entry), _usage(as_object(entry.get("tokens"))))
            for call in calls:
                if call.get("result"):
                    conversation.add(_output(call), time_of(call.get("timestamp")))
    return conversation


def _words(content: object) -> str:
    parts = content if isinstance(content, list) else [content]
    unspoken = {"functionCall", "functionResponse", "thought"}
    return text_of([part for part in parts if unspoken.isdisjoint(as_object(part))])


def _output(call: Json) -> Output:
    parts = call["result"] if isinstance(call["result"], list) else [call["result"]]
    responses = (as_object(part.get("functionResponse")) for part in as_objects(parts))
    outputs = [output_of(response) for response in responses if response]
    text = "\n".join(filter(None, [*(one.text for one in outputs), _words(parts)]))
    flagged = call.get("status") == "error" or any(one.flagged for one in outputs)
    return Output(0, as_text(call.get("id")), text, flagged)


def _usage(tokens: Json) -> Usage:
    return Usage(
        input=as_count(tokens.get("input")) + as_count(tokens.get("tool")),
        output=as_count(tokens.get("output")) + as_count(tokens.get("thoughts")),
        cached=as_count(tokens.get("cached")),
    )
