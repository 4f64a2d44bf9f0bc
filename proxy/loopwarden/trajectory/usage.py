"""What a model's replies have used."""

from msgspec import Struct


class Usage(Struct, frozen=True, omit_defaults=True):
    """Tokens as an upstream reports them. `input` includes those read from or put in its cache."""

    input: int = 0
    output: int = 0
    cached: int = 0
    cache_written: int = 0
