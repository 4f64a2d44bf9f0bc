"""Writes one run in each format of log, apart from the readers so as to check them.

Step n is asked for at 10n seconds, and answered 2 s later. Its tool then takes 3 s.
"""

import json
from datetime import UTC, datetime

from tests.support import chat

TASK = "Ship it."
MODEL = "gpt-4.1"
START = 1_780_000_000
INPUT, CACHED, OUTPUT = 1_000, 400, 50
USD = (600 * 2 + 400 * 0.5 + 50 * 8) / 1e6
"""What each request costs at that model's prices."""

LOOP = [("make deploy", "Error: permission denied")] * 12
HEALTHY = [
    (f"cat {name}.txt", f"All about {name}.") for name in ("oak", "elm", "ash", "yew", "fir")
]


def iso(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat().replace("+00:00", "Z")


def timed(steps, agent="a"):
    """Each step's call id, arguments, result and the time of its request."""
    for number, (command, result) in enumerate(steps):
        yield f"call_{agent}{number}", {"command": command}, result, 10 * number


def chained(records, own="uuid", parent="parentUuid", prefix="r"):
    for number, record in enumerate(records):
        yield {
            own: f"{prefix}{number}",
            parent: f"{prefix}{number - 1}" if number else None,
        } | record


def claude_code(steps, prefix="r"):
    def record(kind, at, **message):
        return {"type": kind, "sessionId": "s", "timestamp": iso(at), "message": message}

    usage = {"input_tokens": 600, "cache_read_input_tokens": CACHED, "output_tokens": OUTPUT}
    records = [record("user", 0, role="user", content=TASK)]
    for name, arguments, result, at in timed(steps, prefix):
        reply = {"id": f"msg_{name}", "role": "assistant", "model": MODEL}
        thought = {"type": "thinking", "thinking": f"Try {at}."}
        call = {"type": "tool_use", "id": name, "name": "shell", "input": arguments}
        answer = {"type": "tool_result", "tool_use_id": name, "content": result}
        records += [
            record("assistant", at + 1, **reply, content=[thought], usage={"input_tokens": 600}),
            record("assistant", at + 2, **reply, content=[call], usage=usage),
            record("user", at + 5, role="user", content=[answer]),
        ]
    return [{"type": "queue-operation"}, *chained(records, prefix=prefix)]


def codex_line(kind, at, **payload):
    return {"timestamp": iso(at), "type": kind, "payload": payload}


def codex(steps):
    task = [{"type": "input_text", "text": TASK}]
    lines = [
        codex_line("session_meta", 0, id="s"),
        codex_line("turn_context", 0, model=MODEL),
        codex_line("response_item", 0, type="message", role="user", content=task),
        codex_line("event_msg", 0, type="user_message", message=TASK),
    ]
    used = {"input_tokens": INPUT, "cached_input_tokens": CACHED, "output_tokens": OUTPUT}
    for name, arguments, result, at in timed(steps):
        call = {"call_id": name, "name": "shell", "arguments": json.dumps(arguments)}
        output = {
            "call_id": name,
            "output": f"Chunk ID: {at:06x}\nWall time: 3 s\nOutput:\n{result}",
        }
        info = {"last_token_usage": used, "total_token_usage": {"total_tokens": at}}
        lines += [
            codex_line("response_item", at + 2, type="function_call", **call),
            codex_line("event_msg", at + 2, type="token_count", info=info),
            codex_line("response_item", at + 5, type="function_call_output", **output),
            codex_line("event_msg", at + 5, type="token_count", info=info),
        ]
    return lines


def gemini_cli(steps):
    messages = [
        {"id": "m", "type": "user", "timestamp": iso(0), "content": [{"text": TASK}]},
        {"id": "i", "type": "info", "content": "An update is out."},
    ]
    tokens = {"input": INPUT, "cached": CACHED, "output": 30, "thoughts": 20}
    for name, arguments, result, at in timed(steps):
        answer = [{"functionResponse": {"id": name, "response": {"output": result}}}]
        call = {"id": name, "name": "shell", "args": arguments, "result": answer}
        reply = {"id": name, "type": "gemini", "timestamp": iso(at + 2), "content": ""}
        calls = [call | {"timestamp": iso(at + 5)}]
        messages.append(reply | {"model": MODEL, "tokens": tokens, "toolCalls": calls})
    return [{"sessionId": "s", "projectHash": "p", "messages": messages}]


def gemini_cli_lines(steps):
    lines = [{"sessionId": "s", "projectHash": "p"}]
    for message in gemini_cli(steps)[0]["messages"]:
        lines += [message | {"toolCalls": []}, {"$set": {"lastUpdated": iso(0)}}, message]
    return lines


def opencode(steps):
    def ms(seconds):
        return (START + seconds) * 1000

    task = {"type": "text", "text": TASK}
    messages = [{"info": {"role": "user", "time": {"created": ms(0)}}, "parts": [task]}]
    tokens = {"input": 600, "output": OUTPUT, "cache": {"read": CACHED, "write": 0}}
    for name, arguments, result, at in timed(steps):
        time = {"start": ms(at + 2), "end": ms(at + 5)}
        state = {"status": "completed", "input": arguments, "output": result, "time": time}
        parts = [
            {"type": "step-start"},
            {"type": "tool", "callID": name, "tool": "shell", "state": state},
            {"type": "step-finish", "tokens": tokens, "cost": 0},
        ]
        messages.append({"info": {"role": "assistant", "modelID": MODEL}, "parts": parts})
    return [{"info": {"id": "ses_1"}, "messages": messages}]


def pi(steps):
    def record(at, **message):
        return {"type": "message", "timestamp": iso(at), "message": message}

    usage = {"input": 600, "cacheRead": CACHED, "output": OUTPUT, "cost": {"total": USD}}
    records = [record(0, role="user", content=TASK)]
    for name, arguments, result, at in timed(steps):
        call = {"type": "toolCall", "id": name, "name": "shell", "arguments": arguments}
        text = [{"type": "text", "text": result}]
        records += [
            record(at + 1, role="assistant", content=[], stopReason="error"),
            record(at + 2, role="assistant", content=[call], model="own", usage=usage),
            record(at + 5, role="toolResult", toolCallId=name, content=text),
        ]
    return [{"type": "session", "version": 3, "id": "s"}, *chained(records, "id", "parentId")]


def atif(steps):
    written = [{"source": "user", "timestamp": iso(0), "message": TASK}]
    metrics = {"prompt_tokens": INPUT, "cached_tokens": CACHED, "completion_tokens": OUTPUT}
    for name, arguments, result, at in timed(steps):
        call = {"tool_call_id": name, "function_name": "shell", "arguments": arguments}
        observation = {"results": [{"source_call_id": name, "content": result}]}
        written += [
            {"source": "agent", "message": "Next.", "metrics": metrics},
            {"source": "agent", "timestamp": iso(at + 2), "tool_calls": [call]}
            | {"observation": observation},
        ]
    return [{"schema_version": "ATIF-v1.6", "agent": {"model_name": MODEL}, "steps": written}]


def requests(steps, agent="a"):
    """Each request's Chat messages, its reply and its time. The last result is never sent."""
    messages = [chat.user(TASK)]
    for name, arguments, result, at in timed(steps, agent):
        reply, answer = chat.step(name, "shell", result, **arguments)
        yield [{"role": "system", "content": f"It is {iso(at)}."}, *messages], reply, at
        messages += [reply, answer]


def litellm(steps, agent="a"):
    usage = {
        "prompt_tokens": INPUT,
        "completion_tokens": OUTPUT,
        "prompt_tokens_details": {"cached_tokens": CACHED},
    }
    return [
        {"id": f"{agent}{at}", "call_type": "acompletion", "trace_id": None, "model": MODEL}
        | {"startTime": START + at, "endTime": START + at + 2, "messages": messages}
        | {"response": {"choices": [{"message": reply}], "usage": usage}}
        for messages, reply, at in requests(steps, agent)
    ]


def litellm_spend(steps):
    return [
        {"request_id": row["id"], "spend": USD, "messages": "{}"}
        | {"startTime": iso(row["startTime"] - START).replace("T", " ").removesuffix("Z")}
        | {"proxy_server_request": json.dumps({"messages": row["messages"]})}
        | {"response": json.dumps(row["response"])}
        for row in litellm(steps)
    ]


def langfuse_rows(steps):
    usage = {"input": 600, "input_cache_read": CACHED, "output": OUTPUT, "total": 1_050}
    rows = [{"type": "SPAN", "traceId": "t", "input": '"Ship it."', "output": None}]
    for messages, reply, at in requests(steps):
        rows.append(
            {"type": "GENERATION", "traceId": "t", "model": MODEL, "usageDetails": usage}
            | {"startTime": iso(at), "endTime": iso(at + 2)}
            | {"input": json.dumps(messages), "output": json.dumps(reply)}
        )
    return rows[::-1]


def langfuse(steps):
    return [{"trace": {"id": "t"}, "observations": langfuse_rows(steps)}]


def as_parts(message):
    parts = [{"type": "tool_call", "id": one["id"], **one["function"]} for one in calls(message)]
    if message["role"] == "tool":
        answer = {"id": message["tool_call_id"], "response": message["content"]}
        parts = [{"type": "tool_call_response", **answer}]
    return {
        "role": message["role"],
        "parts": parts or [{"type": "text", "content": message["content"]}],
    }


def calls(message):
    return message.get("tool_calls", ())


def span(at, fields):
    attributes = [
        {
            "key": f"gen_ai.{name}",
            "value": {"intValue" if type(one) is int else "stringValue": str(one)},
        }
        for name, one in fields.items()
    ]
    times = {
        "startTimeUnixNano": f"{START + at}{0:09}",
        "endTimeUnixNano": f"{START + at + 2}{0:09}",
    }
    spans = [{"traceId": "t", "attributes": attributes, **times}]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def opentelemetry(steps):
    common = {
        "operation.name": "chat",
        "request.model": MODEL,
        "usage.input_tokens": INPUT,
        "usage.cache_read.input_tokens": CACHED,
        "usage.output_tokens": OUTPUT,
    }
    lines = []
    for messages, reply, at in requests(steps):
        fields = common | {
            "input.messages": json.dumps([as_parts(one) for one in messages]),
            "output.messages": json.dumps([as_parts(reply)]),
        }
        lines.append(span(at, fields))
    return [*lines, span(0, fields | {"operation.name": "invoke_agent"})]


WRITERS = (
    *(claude_code, codex, gemini_cli, gemini_cli_lines, opencode, pi, atif),
    *(litellm, litellm_spend, langfuse, langfuse_rows, opentelemetry),
)


def save(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(one)}\n" for one in records))
    return path
