"""What it takes for two models to share one history. Each dialect has its own subclass."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

from loopwarden.dialects.bodies import Json, as_objects, as_text
from loopwarden.dialects.hiding import without_fields
from loopwarden.trajectory.edits import Form
from loopwarden.trajectory.text import fingerprint

IsForeign = Callable[[set[int]], bool]
"""Says from the marks of a part of a reply whether another model has made it."""

# Gateways take each provider's credentials in the body, under names of that provider's.
_OF_THE_ACCOUNT = re.compile(
    r"user|user_config|safety_identifier"
    r"|.*(key|key_id|token|secret|password|credentials|headers|metadata)",
    re.IGNORECASE,
)
_TYING_FIELDS = ("container", "prompt", "mcp_servers", "data_sources")
_SAMPLING = ("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty")


class Handover(ABC):
    # Reasoning

    @abstractmethod
    def marks(self, said: list[Any]) -> set[int]:
        """Hashes by which a reply's reasoning is known, wherever a history has it."""

    @abstractmethod
    def prepared(self, body: Json, is_foreign: IsForeign, form: Form) -> Json:
        """`body` without the reasoning of other models.

        `FITTED` also does what a provider may demand where reasoning is missing. `BARE` removes
        the model's own reasoning too, and gives calls such ids as every provider takes.
        """

    def referable(self, said: list[Any]) -> list[Any]:
        """The items of a stored reply that a client may send back as references."""
        return []

    def inlined(self, body: Json, referable: list[Any]) -> Json:
        """`body` with these items in place of the references to them."""
        return body

    # Refusals

    @abstractmethod
    def declines(self, reply: Json) -> bool:
        """Whether the model, or its provider's filter, has refused to go on with the task."""

    def may_break_client(self, body: Json, reply: Json) -> bool:
        """Whether a reply departs from the dialect in a way that the client has not met."""
        return False

    def without_refused(self, body: Json, error: bytes) -> Json:
        """`body` without the sampling settings that an error names. Many reasoners take none."""
        return without_fields(body, *(name for name in _SAMPLING if name.encode() in error))

    # Another upstream

    def without_account(self, body: Json) -> Json:
        """`body` without the fields that name the client's account, or hold a key for a gateway."""
        return without_fields(body, *filter(_OF_THE_ACCOUNT.fullmatch, body))

    def is_tied(self, body: Json) -> bool:
        """Whether a request names something that its provider keeps, or a server's credentials."""
        return any(map(body.get, _TYING_FIELDS)) or has_tied_tool(body)

    def is_portable(self, said: list[Any]) -> bool:
        """Whether a provider that has not made this reply can take it, without its reasoning."""
        return True


def has_tied_tool(holder: Json) -> bool:
    """Gateways take such tools in any dialect. A container is named by its id, or else is new."""
    return any(
        tool.get("type") == "mcp"
        or tool.get("vector_store_ids")
        or isinstance(tool.get("container"), str)
        for tool in as_objects(holder.get("tools"))
    )


def marks_of(values: Iterable[object]) -> set[int]:
    return {fingerprint(as_text(value)) for value in values if value}


def common_id(call_id: object) -> str:
    """Nine letters and digits, which is all that the strictest provider, Mistral, has allowed."""
    return f"{fingerprint(as_text(call_id)):016x}"[:9]
