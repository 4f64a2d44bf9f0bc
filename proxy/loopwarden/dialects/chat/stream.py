"""Chat Completions as a stream of chunks."""

from collections.abc import Iterable, Iterator, Sequence

from loopwarden.dialects.bodies import Json, as_count, as_object, as_objects, as_text
from loopwarden.dialects.chat import reasoning
from loopwarden.dialects.chat.fragments import Calls, has_calls
from loopwarden.dialects.events import Event, event
from loopwarden.dialects.splicing import Splicer, add_usage
from loopwarden.trajectory.messages import is_synthetic

DONE = Event(b"data: [DONE]\n\n")


class ChatSplicer(Splicer):
    def __init__(self, opening: Json) -> None:
        super().__init__(opening)
        self._envelope = _envelope(opening)
        self._introduced: set[int] = set()
        self._spoken: set[int] = set()
        self._details: dict[int, int] = {}
        """For each choice, how many indexes of `reasoning_details` the client has had."""
        self._earlier_details: dict[int, int] = {}

    def begin(self, spent: Json) -> None:
        super().begin(spent)
        self._earlier_details = dict(self._details)

    def is_call(self, data: Json) -> bool:
        return any(map(has_calls, as_objects(data.get("choices"))))

    def is_ending(self, one: Event, data: Json) -> bool:
        finished = any(choice.get("finish_reason") for choice in as_objects(data.get("choices")))
        return finished or "error" in data or (not data and one.payload == DONE.payload)

    def _rewrite(self, data: Json) -> Json:
        if "choices" not in data:
            return data
        if not self.shown_id and data.get("id"):
            self.shown_id, self._envelope = as_text(data["id"]), _envelope(data)
        choices = [self._without_repeated_role(choice) for choice in as_objects(data["choices"])]
        choices = [self._set_halt_apart(choice, data.get("id")) for choice in choices]
        choices = [self._set_details_apart(choice) for choice in choices]
        chunk = {**data, "id": self.shown_id, "choices": choices}
        if data.get("usage"):
            chunk["usage"] = add_usage(as_object(data["usage"]), self._spent)
        return chunk

    def _without_repeated_role(self, choice: Json) -> Json:
        """Drop a repeated role, which clients would join into "assistantassistant"."""
        index, delta = as_count(choice.get("index")), as_object(choice.get("delta"))
        if not delta.get("role"):
            return choice
        if index not in self._introduced:
            self._introduced.add(index)
            return choice
        return {**choice, "delta": {name: v for name, v in delta.items() if name != "role"}}

    def _set_halt_apart(self, choice: Json, reply_id: object) -> Json:
        """Put a blank line before a halt that follows the text of a vetoed reply."""
        index, delta = as_count(choice.get("index")), as_object(choice.get("delta"))
        if not delta.get("content"):
            return choice
        if index in self._spoken and is_synthetic(as_text(reply_id).replace("-", "_")):
            return {**choice, "delta": {**delta, "content": f"\n\n{delta['content']}"}}
        self._spoken.add(index)
        return choice

    def _set_details_apart(self, choice: Json) -> Json:
        """Number reasoning after that of a vetoed reply, or clients would join the two."""
        index, delta = as_count(choice.get("index")), as_object(choice.get("delta"))
        if not delta.get("reasoning_details"):
            return choice
        details = reasoning.moved(delta["reasoning_details"], self._earlier_details.get(index, 0))
        self._details[index] = max(self._details.get(index, 0), reasoning.next_index(details))
        return {**choice, "delta": {**delta, "reasoning_details": details}}

    def _keep_alive_events(self) -> list[Json]:
        self.shown_id = self.shown_id or self._envelope["id"]
        delta = {} if 0 in self._introduced else {"role": "assistant"}
        self._introduced.add(0)
        return [
            {**self._envelope, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        ]

    def _frame(self, data: Json) -> bytes:
        return event(data).raw


def events_of(reply: Json, with_usage: bool) -> Iterator[Event]:
    envelope = _envelope(reply)
    for choice in reply["choices"]:
        said = dict(choice["message"])
        if "tool_calls" in said:
            said["tool_calls"] = [{"index": 0, **said["tool_calls"][0]}]
        for delta, reason in ((said, None), ({}, choice["finish_reason"])):
            part = {"index": choice["index"], "delta": delta, "finish_reason": reason}
            yield event({**envelope, "choices": [part]})
    if with_usage:
        yield event({**envelope, "choices": [], "usage": reply["usage"]})
    yield DONE


def assemble(events: Iterable[Event]) -> Json:
    reply: Json = {}
    choices: dict[int, Json] = {}
    contents: dict[int, list[object]] = {}
    for chunk in (one.data() for one in events):
        reply |= {name: value for name, value in chunk.items() if value}
        for part in as_objects(chunk.get("choices")):
            index = as_count(part.get("index"))
            choice = choices.setdefault(index, {"index": index, "message": {}})
            _merge(choice["message"], _part(part))
            contents.setdefault(index, []).append(_part(part).get("content"))
            if part.get("finish_reason"):
                choice["finish_reason"] = part["finish_reason"]
    for index, deltas in contents.items():
        message = choices[index]["message"]
        if any(isinstance(delta, list) for delta in deltas):
            message["content"] = reasoning.joined_parts(deltas)
        if "reasoning_details" in message:
            message["reasoning_details"] = reasoning.joined_details(message["reasoning_details"])
    return reply | {"choices": [_finished(choice) for choice in choices.values()]}


def with_calls(held: Sequence[Event], calls: list[Json]) -> Iterator[Event]:
    """Put all of `calls`, whole, into the first chunk that had a piece of one."""
    whole = [{"index": index, **call} for index, call in enumerate(calls)]
    for one in held:
        data, changed = one.data(), False
        for choice in as_objects(data.get("choices")):
            for part in (as_object(choice.get("delta")), as_object(choice.get("message"))):
                changed |= bool(had := part.pop("tool_calls", None))
                if had and whole:
                    part["tool_calls"], whole = whole, []
        yield event(data) if changed else one


def _envelope(reply: Json) -> Json:
    named = {name: reply.get(name) for name in ("id", "created", "model")}
    return named | {"object": "chat.completion.chunk"}


def _part(choice: Json) -> Json:
    return as_object(choice.get("delta") or choice.get("message"))


class _Pieces(list[str]):
    """A string that is still arriving. Joining once at the end keeps the cost linear."""


def _merge(whole: Json, delta: Json) -> None:
    for name, value in delta.items():
        held = whole.get(name)
        if name == "tool_calls":
            calls = whole[name] = held if isinstance(held, Calls) else Calls()
            for part in as_objects(value):
                _merge(calls.continued_by(part), {n: v for n, v in part.items() if n != "id"})
        elif isinstance(value, dict):
            whole[name] = as_object(held)
            _merge(whole[name], value)
        elif isinstance(value, str) and name not in ("role", "type", "id"):
            whole[name] = held if isinstance(held, _Pieces) else _Pieces()
            if value and not (name == "name" and held == [value]):  # Some repeat it in each chunk.
                whole[name].append(value)
        elif value and name != "index":
            whole[name] = held + value if type(held) is type(value) is list else value


def _finished(whole: Json) -> Json:
    for name, value in whole.items():
        if isinstance(value, _Pieces):
            whole[name] = "".join(value)
        elif isinstance(value, Calls):
            whole[name] = [_finished(call) for call in value]
        elif isinstance(value, dict):
            _finished(value)
    return whole
