"""Finds proofs: the ids and signatures in a body that nobody could have guessed."""

import re
from collections.abc import Iterator
from itertools import pairwise

from loopwarden.dialects.base import Dialect
from loopwarden.dialects.bodies import Json
from loopwarden.trajectory.messages import is_synthetic

SHORTEST = 20
"""How many random characters a proof has at least, after any prefix such as `call_`."""

_KEPT = 64  # Of a signature's last characters. Its first are often a fixed header.
_FEWEST_DISTINCT = 8
_FEWEST_SWITCHES = 4
_CONVERSATION = "conv_"
_GREETING_TOKENS = 16
_GREETING_KEEPS = ("model", "system", "instructions", "stream", "store")

# Inside a string the quotes are escaped, so no message's text can match. There is a pattern for
# each name, since one that begins with a literal is searched for many times faster.
_FIELDS = [
    re.compile(name + rb'"\s*:\s*"([\w+/=-]{%d,})"' % SHORTEST)
    for name in (b"id", b"conversation", b"signature", b"encrypted_content")
]


def values_in(raw: bytes) -> Iterator[str]:
    """Yields the long ids of a body or a stream, and then its signatures, each kind in order."""
    for field in _FIELDS:
        for value in dict.fromkeys(field.findall(raw)):
            yield value[-_KEPT:].decode()


def proofs_in(raw: bytes) -> list[str]:
    return list(filter(is_random, values_in(raw)))


def chain_proofs(dialect: Dialect, body: Json, reply_ids: set[str]) -> list[str]:
    """The random ids by which a later request may go on from this one's reply."""
    names = {dialect.kept_as(body, one) or "" for one in reply_ids if one}
    # A conversation's id comes from the client, and the provider refuses any but its own.
    made = [name for name in names if name in reply_ids or name.startswith(_CONVERSATION)]
    return [name[-_KEPT:] for name in made if is_random(name[-_KEPT:])]


def is_random(value: str) -> bool:
    """Whether it mixes digits and letters as chance does, and not as counters, times or words."""
    if is_synthetic(value):  # We drew it ourselves.
        return True
    longest = max(value.split("_"), key=len)
    tail = [character for character in longest if character.isalnum()]
    kinds = [(character.isdigit(), character.isupper()) for character in tail]
    switches = sum(one != other for one, other in pairwise(kinds))
    is_mixed = len(set(tail)) >= _FEWEST_DISTINCT and switches >= _FEWEST_SWITCHES
    return len(tail) >= SHORTEST and is_mixed


def greeting(dialect: Dialect, body: Json) -> Json:
    """Builds a tiny request that an upstream takes from any key which may send `body`."""
    kept = {name: body[name] for name in _GREETING_KEEPS if name in body}
    limits = {name: _GREETING_TOKENS for name in dialect.limit_fields if name in body}
    return kept | limits | {dialect.history_field: [{"role": "user", "content": "Say OK."}]}
