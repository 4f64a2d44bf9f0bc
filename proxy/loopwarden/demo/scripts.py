"""The demo's tasks, its tools, and what its model does about each task."""

from collections.abc import Sequence
from dataclasses import dataclass

Move = tuple[str, dict[str, str]] | str
"""A tool with its arguments, or a final answer."""

FILES = {
    "shop/tax.py": "def tax(net):\n    return round(net * RATE, 2)",
    "shop/cart.py": "def total(items):\n    return sum(item.net for item in items)",
    "config/app.toml": "[server]\nport = 8080",
}


def read_file(path: str) -> str:
    return FILES.get(path, f"Error: no such file: {path}")


def list_files(folder: str) -> str:
    return "\n".join(path for path in FILES if path.startswith(folder))


def deploy(target: str) -> str:
    return f"Error: 401 the access token for {target} has expired"


TOOLS = {tool.__name__: tool for tool in (read_file, list_files, deploy)}


@dataclass(frozen=True, slots=True)
class Script:
    title: str
    task: str
    moves: Sequence[Move]
    """The last is repeated for ever."""
    once_nudged: Sequence[Move] = ()


SCRIPTS = (
    Script(
        "A healthy run is left alone",
        "How does the shop round its tax?",
        [
            ("list_files", {"folder": "shop"}),
            ("read_file", {"path": "shop/cart.py"}),
            ("read_file", {"path": "shop/tax.py"}),
            "To two decimals, in shop/tax.py.",
        ],
    ),
    Script(
        "A loop recovers after a nudge",
        "Which port does the app listen on?",
        [("read_file", {"path": "config.toml"})],
        once_nudged=[
            ("list_files", {"folder": "config"}),
            ("read_file", {"path": "config/app.toml"}),
            "Port 8080, set in config/app.toml.",
        ],
    ),
    Script(
        "A loop that carries on is halted",
        "Deploy the shop to staging.",
        [("deploy", {"target": "staging"})],
    ),
)
