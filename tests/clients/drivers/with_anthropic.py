from anthropic import Anthropic, beta_tool
from common import LIMIT, VARIANT, converse, read_file

client = Anthropic(max_retries=LIMIT)
messages = []


def ask(prompt):
    messages.append({"role": "user", "content": prompt})
    runner = client.beta.messages.tool_runner(
        model="claude-sonnet-4-6",
        max_tokens=1024,
        messages=list(messages),
        tools=[beta_tool(read_file)],
        max_iterations=LIMIT,
        stream=VARIANT == "stream",
    )
    for step in runner:
        reply = step.get_final_message() if VARIANT == "stream" else step
        messages.append({"role": "assistant", "content": reply.content})
        if results := runner.generate_tool_call_response():
            messages.append(results)
    return "".join(block.text for block in reply.content if block.type == "text")


converse(ask)
