"""A tool loop through LiteLLM, whose callback writes each request's log to `litellm.jsonl`."""

import json
import sys
from pathlib import Path

import litellm
from litellm.integrations.custom_logger import CustomLogger
from litellm.litellm_core_utils.thread_pool_executor import executor

TOOL = {
    "type": "function",
    "function": {
        "name": "read_file",
        "parameters": {"type": "object", "properties": {"path": {"type": "string"}}},
    },
}


class ToFile(CustomLogger):
    def log_success_event(self, kwargs, response_obj, start_time, end_time):
        with Path("litellm.jsonl").open("a") as log:
            log.write(json.dumps(kwargs["standard_logging_object"], default=str) + "\n")


def read_file(path):
    return Path(path).read_text() if Path(path).exists() else f"Error: no such file: {path}"


litellm.callbacks = [ToFile()]
model, task = sys.argv[1:]
messages = [{"role": "user", "content": task}]
while True:
    reply = litellm.completion(model, list(messages), tools=[TOOL]).choices[0].message
    messages.append(reply.model_dump(exclude_none=True))
    if not reply.tool_calls:
        break
    for call in reply.tool_calls:
        result = read_file(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
print(reply.content)
executor.shutdown()  # The callbacks run in its threads.
