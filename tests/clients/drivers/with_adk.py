import asyncio
import subprocess
import time

from common import MODEL, VARIANT, converse, read_or_explain
from google.adk.agents import LlmAgent
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import InMemoryRunner
from google.genai.types import Content, Part


def read_file(path: str) -> str:
    """Reads a text file."""
    return read_or_explain(path)


def shell(command: str) -> dict:
    """Runs a shell command."""
    done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
    return {"exit_code": done.returncode, "stdout": done.stdout, "stderr": done.stderr}


def sleep(seconds: int) -> None:
    """Waits for some seconds."""
    time.sleep(seconds)


def agent(name, job, sub_agents=()):
    return LlmAgent(
        name=name,
        description=job,
        instruction=f"{job} Use the tools.",
        model=LiteLlm(f"openai/{MODEL}"),
        tools=[read_file, shell, sleep],
        sub_agents=list(sub_agents),
    )


team = [agent("reader", "Reads notes."), agent("checker", "Checks facts.")]
runner = InMemoryRunner(agent("planner", "Plans the work.", team if VARIANT == "team" else ()))
loop = asyncio.new_event_loop()
session = loop.run_until_complete(
    runner.session_service.create_session(app_name=runner.app_name, user_id="tester")
)


async def ask(prompt):
    message = Content(role="user", parts=[Part(text=prompt)])
    events = runner.run_async(user_id="tester", session_id=session.id, new_message=message)
    *_, last = [event async for event in events]
    return last.content.parts[0].text


converse(lambda prompt: loop.run_until_complete(ask(prompt)))
