from agents import Agent, Runner, function_tool, set_default_openai_client
from common import LIMIT, MODEL, VARIANT, Report, converse, read_file
from openai import AsyncOpenAI

set_default_openai_client(AsyncOpenAI(max_retries=LIMIT), use_for_tracing=False)
agent = Agent(
    name="reader",
    instructions="Use the tools.",
    model=MODEL,
    tools=[function_tool(read_file)],
    output_type=Report if VARIANT == "structured" else None,
)
results = []


def ask(prompt):
    items, options = [{"role": "user", "content": prompt}], {}
    if VARIANT == "chained":
        parent = results[-1].last_response_id if results else None
        options = {"auto_previous_response_id": True, "previous_response_id": parent}
    elif results:
        items = results[-1].to_input_list() + items
    results.append(Runner.run_sync(agent, items, max_turns=LIMIT, **options))
    return results[-1].final_output


converse(ask)
