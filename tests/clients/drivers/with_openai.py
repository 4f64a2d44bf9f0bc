import json

from common import LIMIT, MODEL, converse, read_or_explain
from openai import OpenAI

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOLS = [{"type": "function", "function": {"name": "read_file", "parameters": SCHEMA}}]

client = OpenAI(max_retries=LIMIT)
messages = []


def ask(prompt):
    messages.append({"role": "user", "content": prompt})
    for _ in range(LIMIT):
        reply = client.chat.completions.create(model=MODEL, messages=messages, tools=TOOLS)
        messages.append(message := reply.choices[0].message)
        if not message.tool_calls:
            return message.content
        for call in message.tool_calls:
            result = read_or_explain(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    raise RuntimeError("out of steps")


converse(ask)
