"""Where a body names its end user, and what else its client has attached to it."""

from collections.abc import Iterator

from loopwarden.dialects.bodies import Json, as_object, as_text

_USER_IN_METADATA = "user_id"  # Anthropic's only field there.


def user_of(body: Json) -> str:
    """OpenAI has replaced `user` with `safety_identifier`, and clients send either."""
    in_metadata = as_object(body.get("metadata")).get(_USER_IN_METADATA)
    named = (body.get("user"), body.get("safety_identifier"), in_metadata)
    return next((as_text(one) for one in named if one and isinstance(one, str | int)), "")


def metadata_of(body: Json) -> Iterator[tuple[str, str]]:
    """The plain values in `metadata`, but for the one that `user_of` gives."""
    user = user_of(body)
    for name, value in as_object(body.get("metadata")).items():
        is_plain = isinstance(value, str | int | float)
        if is_plain and (name, as_text(value)) != (_USER_IN_METADATA, user):
            yield name, as_text(value)
