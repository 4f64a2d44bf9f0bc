"""OpenAI's Chat Completions."""

from collections.abc import Iterable, Iterator, Sequence

from loopwarden.dialects.base import Dialect, Items, Stamp
from loopwarden.dialects.bodies import Json, as_count, as_object, as_objects, as_text
from loopwarden.dialects.content import text_of, with_text
from loopwarden.dialects.events import Event, event
from loopwarden.trajectory.edits import Placement
from loopwarden.trajectory.history import Place
from loopwarden.trajectory.messages import (
    SYNTHETIC,
    Call,
    Instructions,
    Message,
    Output,
    Prompt,
    Reply,
)
from loopwarden.trajectory.usage import Usage

DONE = Event(b"data: [DONE]\n\n")
MOST_CHOICES = 128


class Chat(Dialect):
    name = "chat"
    # The only place that every server's rules on the order of roles allow, and that does not make
    # a chat template drop the model's earlier reasoning.
    placement = Placement.RESULT
    stream_endings = (b"[DONE]", b'"finish_reason":"', b'"finish_reason": "')

    def read(self, items: Items, start: int, stop: int) -> Iterator[Message]:
        for at in range(start, stop):
            item = as_object(items[at])
            match item.get("role"):
                case "assistant":
                    yield _reply(at, item)
                case "tool" | "function":
                    call_id = as_text(item.get("tool_call_id") or item.get("name"))
                    flagged = item.get("is_error") is True
                    yield Output(at, call_id, text_of(item.get("content")), flagged)
                case "user":
                    yield Prompt(at, text_of(item.get("content")))
                case "system" | "developer":
                    yield Instructions(at, text_of(item.get("content")))

    def nudge(self, items: Items, place: Place, text: str, placement: Placement) -> None:
        item = items[place.last]
        role = item.get("role")
        if role == "user" or (role != "assistant" and placement is Placement.RESULT):
            items[place.last] = {**item, "content": with_text(item.get("content"), text, place.cut)}
        else:
            author = "developer" if placement is Placement.DEVELOPER else "user"
            items.insert(place.last + 1, {"role": author, "content": text})

    def assemble(self, events: Iterable[Event]) -> Json:
        reply: Json = {}
        choices: dict[int, Json] = {}
        for chunk in (one.data() for one in events):
            reply |= {name: value for name, value in chunk.items() if value}
            for part in as_objects(chunk.get("choices")):
                index = as_count(part.get("index"))
                choice = choices.setdefault(index, {"index": index, "message": {}})
                _merge_delta(choice["message"], as_object(part.get("delta")))
                if part.get("finish_reason"):
                    choice["finish_reason"] = part["finish_reason"]
        for choice in choices.values():
            _join_pieces(choice["message"])
        return reply | {"choices": list(choices.values())}

    def replies(self, reply: Json) -> Sequence[Reply]:
        choices = as_objects(reply.get("choices"))
        return [_reply(0, as_object(choice.get("message"))) for choice in choices]

    def usage(self, reported: Json) -> Usage:
        return Usage(
            input=as_count(reported.get("prompt_tokens")),
            output=as_count(reported.get("completion_tokens")),
            cached=as_count(as_object(reported.get("prompt_tokens_details")).get("cached_tokens")),
        )

    def synthesise(self, request: Json, text: str, stamp: Stamp) -> Json:
        message = {"role": "assistant", "content": text}
        count = min(as_count(request.get("n")) or 1, MOST_CHOICES)
        return {
            "id": f"chatcmpl-{SYNTHETIC}{stamp.nonce}",
            "object": "chat.completion",
            "created": stamp.time,
            "model": as_text(request.get("model")),
            "choices": [
                {"index": index, "message": message, "finish_reason": "stop"}
                for index in range(count)
            ],
            "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
        }

    def stream(self, request: Json, reply: Json) -> Iterator[Event]:
        envelope = {name: reply[name] for name in ("id", "created", "model")}
        envelope["object"] = "chat.completion.chunk"
        for choice in reply["choices"]:
            for delta, reason in ((choice["message"], None), ({}, choice["finish_reason"])):
                part = {"index": choice["index"], "delta": delta, "finish_reason": reason}
                yield event({**envelope, "choices": [part]})
        if as_object(request.get("stream_options")).get("include_usage"):
            yield event({**envelope, "choices": [], "usage": reply["usage"]})
        yield DONE


def _reply(at: int, message: Json) -> Reply:
    calls = [_call(call) for call in as_objects(message.get("tool_calls"))]
    if legacy := as_object(message.get("function_call")):
        calls.append(_call({"id": legacy.get("name"), "function": legacy}))
    return Reply(at, text_of(message.get("content")), tuple(calls))


def _call(call: Json) -> Call:
    payload = as_object(call.get("function") or call.get("custom"))
    arguments = payload.get("arguments", payload.get("input"))
    return Call(as_text(call.get("id")), as_text(payload.get("name")), as_text(arguments))


class _Pieces(list[str]):
    """A string that is still arriving. Joining once at the end keeps the cost linear."""


def _merge_delta(whole: Json, delta: Json) -> None:
    for name, value in delta.items():
        held = whole.get(name)
        if name == "tool_calls":
            for part in as_objects(value):
                _merge_delta(_call_for(whole.setdefault(name, {}), part), part)
        elif isinstance(value, dict):
            whole[name] = as_object(held)
            _merge_delta(whole[name], value)
        elif isinstance(value, str) and name not in ("role", "type", "id"):
            whole[name] = held if isinstance(held, _Pieces) else _Pieces()
            whole[name].append(value)
        elif value and name != "index":
            whole[name] = value


def _call_for(calls: dict[int, Json], part: Json) -> Json:
    if isinstance(part.get("index"), int):
        return calls.setdefault(part["index"], {})
    # Gemini sends no index: there, each id begins a call.
    return calls.setdefault(len(calls) if part.get("id") or not calls else max(calls), {})


def _join_pieces(whole: Json) -> None:
    for name, value in whole.items():
        if isinstance(value, _Pieces):
            whole[name] = "".join(value)
        elif isinstance(value, dict):
            _join_pieces(value)
            if name == "tool_calls":
                whole[name] = list(value.values())
