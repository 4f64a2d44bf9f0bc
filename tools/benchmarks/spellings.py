"""How each dialect spells a conversation, a reply and a stream. The models have list prices."""

from itertools import takewhile

from orjson import dumps, loads

from tests.support import chat, messages, responses

TOOLS = {"read_file": "path", "run_tests": "target", "http_get": "url", "grep": "pattern"}
SYSTEM = "You are a careful coding agent."
SAID = "I will read the next file."
WORD = " next"
STREAMED = b'{"stream":true'
"""How the body of every request for a stream begins."""
MARKER = {"cache_control": {"type": "ephemeral"}}


def _schema(field):
    return {"type": "object", "properties": {field: {"type": "string"}}}


def _items(*items):
    return b"," + dumps(items)[1:-1]


def _event(kind, **fields):
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), dumps({"type": kind, **fields}))


class Spelling:
    """`reply` is a whole answer. A stream is `head`, any number of `chunk`, and `tail`."""

    streaming = (("stream", True),)

    def opening(self, task, stream=False):
        """The body up to its last message, left open."""
        return dumps(dict(self.streaming if stream else ()) | self.fields(task))[:-2]

    def turn(self, task):
        return _items({"role": "assistant", "content": "Done."}, {"role": "user", "content": task})

    def closed(self, body):
        return body + b"]}"

    def giving(self, step, stream=False):
        """The reply that a client turns into this step."""
        return self.answer(loads(b"[%b]" % step[1:]), stream)

    def answer(self, items, stream):
        """The reply that holds the model's part of `items`, up to the first that is another's."""
        reply = loads(self.reply) | self.saying(items)
        return b"".join(self.wire.stream(dict(self.streaming), reply)) if stream else dumps(reply)


class Chat(Spelling):
    name, path, model = "Chat", "/chat/completions", "gpt-4.1"
    wire = chat
    streaming = (*Spelling.streaming, ("stream_options", {"include_usage": True}))

    def __init__(self):
        about = {"id": "chatcmpl-1", "created": 1_750_000_000, "model": self.model}
        usage = {"prompt_tokens": 900, "completion_tokens": 20, "total_tokens": 920}
        message = {"role": "assistant", "content": SAID}
        choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
        self.reply = dumps(
            about | {"object": "chat.completion", "choices": choices, "usage": usage}
        )

        def event(**fields):
            return b"data: %b\n\n" % dumps(about | {"object": "chat.completion.chunk"} | fields)

        def delta(finish_reason=None, **fields):
            return event(choices=[{"index": 0, "delta": fields, "finish_reason": finish_reason}])

        self.head, self.chunk = delta(role="assistant", content=""), delta(content=WORD)
        self.tail = delta("stop") + event(choices=[], usage=usage) + b"data: [DONE]\n\n"

    def fields(self, task):
        tools = [
            {"type": "function", "function": {"name": tool, "parameters": _schema(field)}}
            for tool, field in TOOLS.items()
        ]
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": task}]
        return {"model": self.model, "tools": tools, "messages": messages}

    def step(self, calls):
        """Each call is its id, its tool, its arguments and its result."""
        made, results = [], []
        for call_id, tool, arguments, result in calls:
            function = {"name": tool, "arguments": dumps(arguments).decode()}
            made.append({"id": call_id, "type": "function", "function": function})
            results.append({"role": "tool", "tool_call_id": call_id, "content": result})
        return _items({"role": "assistant", "content": None, "tool_calls": made}, *results)

    def saying(self, items):
        ending = "tool_calls" if "tool_calls" in items[0] else "stop"
        return {"choices": [{"index": 0, "message": items[0], "finish_reason": ending}]}


class Responses(Spelling):
    """The client keeps the history, and sends all of it."""

    name, path, model = "Responses", "/responses", "gpt-4.1"
    wire = responses

    def __init__(self):
        item = {"id": "msg_1", "type": "message", "role": "assistant", "content": []}
        said = item | {"content": [{"type": "output_text", "text": SAID, "annotations": []}]}
        begun = {"id": "resp_1", "object": "response", "model": self.model, "store": False}
        begun |= {"status": "in_progress", "output": []}
        usage = {"input_tokens": 900, "output_tokens": 20, "total_tokens": 920}
        whole = begun | {"status": "completed", "output": [said], "usage": usage}
        self.reply = dumps(whole)
        self.head = _event("response.created", response=begun)
        self.head += _event("response.output_item.added", output_index=0, item=item)
        place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
        self.chunk = _event("response.output_text.delta", **place, delta=WORD)
        self.tail = _event("response.output_item.done", output_index=0, item=said)
        self.tail += _event("response.completed", response=whole)

    def fields(self, task):
        tools = [
            {"type": "function", "name": tool, "parameters": _schema(field)}
            for tool, field in TOOLS.items()
        ]
        settings = {"model": self.model, "store": False, "instructions": SYSTEM, "tools": tools}
        return settings | {"input": [{"role": "user", "content": task}]}

    def step(self, calls):
        made, results = [], []
        for call_id, tool, arguments, result in calls:
            call = {"call_id": call_id, "name": tool, "arguments": dumps(arguments).decode()}
            made.append({"type": "function_call", **call})
            results.append({"type": "function_call_output", "call_id": call_id, "output": result})
        return _items(*made, *results)

    def is_the_models(self, item):
        return item.get("role") == "assistant" or item.get("type", "").endswith("_call")

    def saying(self, items):
        output = []
        for number, item in enumerate(takewhile(self.is_the_models, items)):
            if isinstance(item.get("content"), str):
                item = item | {"content": [{"type": "output_text", "text": item["content"]}]}
            output.append({"id": f"item_{number}", "type": "message"} | item)
        return {"output": output}


class Messages(Spelling):
    name, path, model = "Messages", "/messages", "claude-sonnet-4-5"
    wire = messages

    def __init__(self):
        begun = {"id": "msg_1", "type": "message", "role": "assistant", "model": self.model}
        begun |= {"content": [], "usage": {"input_tokens": 900, "output_tokens": 1}}
        ended = {"stop_reason": "end_turn"}
        usage = {"input_tokens": 900, "output_tokens": 20}
        self.reply = dumps(
            begun | ended | {"content": [{"type": "text", "text": SAID}], "usage": usage}
        )
        self.head = _event("message_start", message=begun)
        block = {"type": "text", "text": ""}
        self.head += _event("content_block_start", index=0, content_block=block)
        delta = {"type": "text_delta", "text": WORD}
        self.chunk = _event("content_block_delta", index=0, delta=delta)
        self.tail = _event("content_block_stop", index=0)
        self.tail += _event("message_delta", delta=ended, usage=usage) + _event("message_stop")

    def fields(self, task):
        tools = [{"name": tool, "input_schema": _schema(field)} for tool, field in TOOLS.items()]
        settings = {"model": self.model, "max_tokens": 4096, "system": SYSTEM, "tools": tools}
        return settings | {"messages": [{"role": "user", "content": task}]}

    def step(self, calls):
        made, results = [], []
        for call_id, tool, arguments, result in calls:
            made.append({"type": "tool_use", "id": call_id, "name": tool, "input": arguments})
            results.append({"type": "tool_result", "tool_use_id": call_id, "content": result})
        return _items({"role": "assistant", "content": made}, {"role": "user", "content": results})

    def is_the_models(self, item):
        return item["role"] == "assistant"

    def saying(self, items):
        content = items[0]["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        calls = any(block["type"] == "tool_use" for block in blocks)
        return {"content": blocks, "stop_reason": "tool_use" if calls else "end_turn"}

    def marked(self, history):
        """A history that ends in a list of blocks, with a cache marker on the last."""
        return b"%b,%b]}" % (history.removesuffix(b"}]}"), dumps(MARKER)[1:])
