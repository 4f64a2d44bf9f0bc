"""Claude Code's sessions: a tree of records, each with one block of an Anthropic message."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from loopwarden.dialects.bodies import Json, as_object, as_text, model_of
from loopwarden.dialects.content import text_of
from loopwarden.dialects.routes import MESSAGES
from loopwarden.replay.conversations import Conversation, Time, time_of
from loopwarden.replay.formats.trees import path_to
from loopwarden.trajectory.messages import Message, Output, Prompt, Reply


class _Record:
    """What is kept of a line. Most of a file is for the screen."""

    def __init__(self, line: Json) -> None:
        message = as_object(line.get("message"))
        self.parent = as_text(line.get("parentUuid")) or None
        self.time = time_of(line.get("timestamp"))
        self.reply_id = as_text(message.get("id") or line.get("uuid"))
        self.model = model_of(message)
        self.usage = MESSAGES.usage(as_object(message.get("usage")))
        self.messages = _messages(line, message)
        cleared = as_object(line.get("microcompactMetadata") or line).get("compactedToolIds")
        self.cleared = list(map(as_text, cleared)) if isinstance(cleared, list) else []
        self.may_open = not any(isinstance(one, Reply | Output) for one in self.messages)


_Thread = dict[str, _Record]


def recognises(record: Json) -> bool:
    return "uuid" in record and "parentUuid" in record and "sessionId" in record


def read(lines: Iterable[Json], path: Path) -> Iterator[Conversation]:
    threads: dict[object, _Thread] = defaultdict(dict)
    for line in lines:
        data = as_object(line.get("data"))
        if data.get("type") == "agent_progress":
            agent, inner = as_text(data.get("agentId")), as_object(data.get("message"))
            previous = next(reversed(threads[agent]), None)
            _add(threads[agent], {**line, "parentUuid": previous, **inner})
        _add(threads[bool(line.get("isSidechain"))], line)
    with_own_file = {one.name for one in (path.parent / path.stem).glob("subagents/*")}
    for name, thread in threads.items():
        if f"agent-{name}.jsonl" not in with_own_file:
            yield from _contexts(thread)


def _add(thread: _Thread, line: Json) -> None:
    if uuid := as_text(line.get("uuid")):
        thread.setdefault(uuid, _Record(line))


def _messages(line: Json, message: Json) -> list[Message]:
    attachment = as_object(line.get("attachment"))
    if attachment.get("type") == "queued_command":
        return [Prompt(0, text_of(attachment.get("prompt")))]
    is_sent = not line.get("isApiErrorMessage") and message.get("model") != "<synthetic>"
    if line.get("type") not in ("user", "assistant") or not is_sent:
        return []
    return list(MESSAGES.read([{**message, "role": line["type"]}], 0, 1))


def _contexts(thread: _Thread) -> Iterator[Conversation]:
    """Each tree is a context. A compaction, or a sub-agent, begins one."""
    parents: dict[str, str | None] = {}
    previous = None
    for uuid, record in thread.items():
        is_root = record.parent is None and record.may_open
        # A line may have been lost.
        parents[uuid] = record.parent if is_root or record.parent in thread else previous
        previous = uuid
    roots: dict[str, str] = {}
    trees: dict[str, list[str]] = defaultdict(list)
    for uuid, record in thread.items():
        roots[uuid] = roots.get(parents[uuid] or "") or path_to(uuid, parents)[0]
        if record.messages:
            trees[roots[uuid]].append(uuid)
    for tree in trees.values():
        live = [thread[uuid] for uuid in path_to(tree[-1], parents)]
        yield _conversation(live, [thread[uuid] for uuid in tree])


def _conversation(live: Sequence[_Record], tree: Sequence[_Record]) -> Conversation:
    """Parallel calls, and their results, may hang off the live branch."""
    blocks: dict[str, list[_Record]] = defaultdict(list)
    outputs: dict[str, list[tuple[Output, Time]]] = defaultdict(list)
    for record in tree:
        for message in record.messages:
            if isinstance(message, Reply):
                blocks[record.reply_id].append(record)
            elif isinstance(message, Output):
                outputs[message.call_id].append((message, record.time))

    conversation = Conversation()
    for record in live:
        if record.cleared:
            conversation.forget(record.cleared)
        for message in record.messages:
            if isinstance(message, Prompt):
                conversation.add(message, record.time)
            elif isinstance(message, Reply) and (parts := blocks.pop(record.reply_id, None)):
                reply = _joined(parts)
                conversation.add(reply, parts[-1].time)
                fullest = max(parts, key=lambda part: part.usage.tokens)
                conversation.charge(record.model, fullest.usage)
                for call in reply.calls:
                    if waiting := outputs.get(call.id):
                        conversation.answer(*waiting.pop(0))
    return conversation


def _joined(parts: Sequence[_Record]) -> Reply:
    replies = [one for part in parts for one in part.messages if isinstance(one, Reply)]
    text = "\n".join(one.text for one in replies if one.text)
    return Reply(0, text, tuple(call for one in replies for call in one.calls))
