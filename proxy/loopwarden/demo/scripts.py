"""The demo's tasks, its tools, and what its model does about each task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

MODEL = "gpt-4.1"
"""The scripted model goes by a real one's name, so that prices apply to its usage."""

Move = tuple[str, dict[str, str]] | str
"""A tool with its arguments, or a final answer."""

FILES = {
    "shop/tax.py": "def tax(net):\n    return round(net * RATE, 2)",
    "shop/cart.py": "def total(items):\n    return sum(item.net for item in items)",
    "config/app.toml": "[server]\nport = 8080",
}

ORDERS = {
    "7301": "Espresso machine, 480.00. Arrived with a cracked boiler.",
    "7302": "Two mugs, 18.00. Delivered and signed for.",
    "7303": "Hand grinder, 64.50. Held at customs since Monday.",
    "7304": "Paper filters, 6.20. Cancelled before dispatch.",
    "7305": "Kettle, 39.90. Waiting at a parcel locker.",
    "7306": "Gift card, 50.00. Sent by email, not yet redeemed.",
    "7307": "Milk jug, 12.75. Returned to sender: wrong postcode.",
    "7308": "Scales, 27.00. Out of stock, expected next month.",
}


def read_file(path: str) -> str:
    return FILES.get(path, f"Error: no such file: {path}")


def list_files(folder: str) -> str:
    return "\n".join(path for path in FILES if path.startswith(folder))


def deploy(target: str) -> str:
    return f"Error: 401 the access token for {target} has expired"


def look_up_order(number: str) -> str:
    return ORDERS.get(number, f"Error: no such order: {number}")


def search_mail(words: str) -> str:
    return "Error: the mail index is corrupt"


def refund(order: str, amount: str) -> str:
    return f"Refunded {amount} for order {order}."


def delete_folder(folder: str) -> str:
    return f"Deleted {folder}."


TOOLS: dict[str, Callable[..., str]] = {
    tool.__name__: tool
    for tool in (read_file, list_files, deploy, look_up_order, search_mail, refund, delete_folder)
}


@dataclass(frozen=True, slots=True)
class Script:
    title: str
    task: str
    moves: Sequence[Move]
    """The last is repeated for ever."""
    once_nudged: Sequence[Move] = ()
    once_withheld: Sequence[Move] = ()
    """What it does from the step at which the tool of its last move is not on offer."""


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
        "A loop that ignores nudges is rescued by withholding its call",
        "What did the customer of the espresso machine pay?",
        [("search_mail", {"words": "espresso"})],
        once_withheld=[("look_up_order", {"number": "7301"}), "480.00, for order 7301."],
    ),
    Script(
        "A loop that carries on is halted",
        "Deploy the shop to staging.",
        [("deploy", {"target": "staging"})],
    ),
)

HEALTHY, RECOVERING, RESCUED, HALTED = SCRIPTS

LONG = Script(
    "A long run checks in",
    "Go through this week's orders, and list those that need attention.",
    [
        *(("look_up_order", {"number": number}) for number in ORDERS),
        "7301 is damaged, 7303 is at customs, 7307 came back and 7308 is out of stock.",
    ],
    once_nudged=["So far 7301 is damaged and 7303 is at customs. I have not read them all."],
)

APPROVAL = Script(
    "A call waits for approval",
    "Order 7301 arrived broken. Put it right.",
    [
        ("look_up_order", {"number": "7301"}),
        ("refund", {"order": "7301", "amount": "480.00"}),
        "I have refunded 480.00 for order 7301.",
    ],
    once_nudged=["The refund was not approved, so order 7301 is unchanged."],
)

VETOED = Script(
    "A forbidden call is vetoed",
    "Tidy up the configuration folder.",
    [("list_files", {"folder": "config"}), ("delete_folder", {"folder": "config"}), "Deleted."],
    once_nudged=[
        ("read_file", {"path": "config/app.toml"}),
        "config/app.toml is in use, so I have deleted nothing.",
    ],
)

SHADOWED = Script(
    "Shadow mode only takes notes",
    "Deploy the shop to the canary.",
    [*[("deploy", {"target": "canary"})] * 10, "I could not deploy: the token has expired."],
)

EVERY_SCRIPT = (*SCRIPTS, LONG, APPROVAL, VETOED, SHADOWED)
