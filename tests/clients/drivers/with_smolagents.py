from common import LIMIT, MODEL, VARIANT, converse, read_file
from smolagents import CodeAgent, LogLevel, OpenAIServerModel, ToolCallingAgent, tool

agent = {"code": CodeAgent, "tools": ToolCallingAgent}[VARIANT](
    tools=[tool(read_file)],
    model=OpenAIServerModel(MODEL, client_kwargs={"max_retries": LIMIT}),
    max_steps=LIMIT,
    verbosity_level=LogLevel.OFF,
)

converse(lambda prompt: agent.run(prompt, reset=False))
