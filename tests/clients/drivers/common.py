"""What the Python drivers share. Each runs as `DRIVER VARIANT PROMPT...`, in the task's folder."""

import sys
from pathlib import Path

from pydantic import BaseModel

LIMIT = 40
"""For steps and for retries: high enough that only the proxy can end a stuck run."""

MODEL = "gpt-4.1"
VARIANT, *PROMPTS = sys.argv[1:]


class Report(BaseModel):
    summary: str
    files: int


def read_file(path: str) -> str:
    """Reads a text file.

    Args:
        path: The file's name.
    """
    return Path(path).read_text()


def read_or_explain(path):
    try:
        return read_file(path)
    except OSError as error:
        return f"Error: {error}"


def converse(ask):
    """Prints what the client gives its user for each prompt: an answer or an exception."""
    for prompt in PROMPTS:
        try:
            print("answer:", ask(prompt))
        except Exception as error:
            print("raised:", type(error).__name__, error)
