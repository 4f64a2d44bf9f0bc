from common import LIMIT, MODEL, VARIANT, converse, read_file
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool, ToolException
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver


def read(path: str) -> str:
    """Reads a text file."""
    try:
        return read_file(path)
    except OSError as error:
        raise ToolException(error) from None


agent = create_agent(
    ChatOpenAI(model=MODEL, max_retries=LIMIT, use_responses_api=VARIANT == "responses"),
    tools=[StructuredTool.from_function(read, name="read_file", handle_tool_error=True)],
    checkpointer=InMemorySaver(),
)
# The graph takes two steps for a round: the model's, and the tools'.
CONFIG = {"recursion_limit": 2 * LIMIT, "configurable": {"thread_id": "only"}}

converse(lambda prompt: agent.invoke({"messages": [prompt]}, CONFIG)["messages"][-1].text)
