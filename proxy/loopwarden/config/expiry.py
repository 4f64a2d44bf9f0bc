"""The time at which a key expires, as people write it."""

from datetime import UTC, date, datetime
from typing import Annotated

from pydantic import BeforeValidator


def moment_of(written: object) -> datetime:
    """YAML gives a date, a time or text. A number is refused, since `30` may be meant as days."""
    try:
        text = written.isoformat() if isinstance(written, date) else written
        moment = datetime.fromisoformat(text.strip() if isinstance(text, str) else "")
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(
            "must be a date or a time, as in 2030-01-31 or 2030-01-31T18:00Z"
        ) from None


def spelt(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"


Expiry = Annotated[datetime, BeforeValidator(moment_of)]
