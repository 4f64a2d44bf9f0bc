"""A conversation in no provider's words. `at` is a message's index in the request's own list."""

from msgspec import Struct

PREFIX = "[loopwarden]"
"""Begins every nudge and every halt."""

ATTACHMENT = "[attachment "
"""Begins the text that stands for an image or a file, which goes on with a hash of it."""

SYNTHETIC = "loopwarden"
"""Follows the provider's own prefix in each id that we make up, as in `msg_loopwarden…`."""
SYNTHETIC_BYTES = f"_{SYNTHETIC}".encode()
"""A body without these bytes holds no such id."""


class Call(Struct, frozen=True):
    id: str
    tool: str
    arguments: str
    is_known: bool = True
    """False if its type is new to us, so that `tool` and `arguments` are only a guess."""
    toolset: str = ""
    """If set, `tool` begins with it and a dot. Marks leave that out, as older ledgers' do."""
    is_async: bool = False
    """The conversation may go on before its result comes."""


class Instructions(Struct, frozen=True):
    """A system or developer message."""

    at: int
    text: str


class Prompt(Struct, frozen=True):
    """A user message, whoever wrote it."""

    at: int
    text: str


class Reply(Struct, frozen=True):
    at: int
    text: str
    calls: tuple[Call, ...] = ()


class Output(Struct, frozen=True):
    """A tool's answer. `flagged` is set where the dialect itself marks it as an error."""

    at: int
    call_id: str
    text: str
    flagged: bool = False
    running: bool = False
    """The call stays open, and more results may follow."""


Message = Instructions | Prompt | Reply | Output


def is_synthetic(identifier: object) -> bool:
    return isinstance(identifier, str) and identifier.partition("_")[2].startswith(SYNTHETIC)


def signed(text: str) -> str:
    return f"{PREFIX} {text.removeprefix(PREFIX).strip()}"
