"""Which repairs a policy asks for, and how far each may go."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime

from pydantic import Field

from loopwarden.dialects.errors import is_retryable
from loopwarden.supervision.records import RepairKind
from loopwarden.watchers.base import Section

LIMIT_GROWTH = 4
"""Each try is paid for, so the limit grows in few steps."""

SDK_RETRIES = 2
"""How often OpenAI's and Anthropic's SDKs send a request again, by default."""
SDK_WAIT_S = 120
"""The longest `Retry-After` that OpenAI's SDK waits for."""

NOT_TAKEN = (409, 429, 503)
"""After any other transient error, the provider may have carried the request out."""
_LASTING = (501, 505, 508)


class RepairSettings(Section, frozen=True):
    missing_results: bool = Field(
        default=False, description="Give an error result to a call that has none in the history."
    )
    orphan_results: bool = Field(
        default=False, description="Leave out a result whose call is not in the history."
    )
    cut_off_cap: int = Field(
        default=0,
        ge=0,
        description="When the output limit cuts a call off, ask again with a higher limit, up to "
        "this many tokens. 0 is off.",
    )
    retries: int = Field(
        default=0,
        ge=0,
        le=10,
        description="How many times an upstream's transient error is retried. It is at least 2 "
        "[once a reply has begun](repairs.md#once-a-reply-has-begun).",
    )
    retry_first_wait_s: float = Field(
        default=0.5, gt=0, le=60, description="The longest first wait. It doubles with each retry."
    )
    retry_total_wait_s: float = Field(
        default=30,
        gt=0,
        le=240,
        description="No retry begins later than this after the first error.",
    )

    @property
    def kinds(self) -> list[RepairKind]:
        options = {
            RepairKind.MISSING_RESULT: self.missing_results,
            RepairKind.ORPHAN_RESULT: self.orphan_results,
            RepairKind.CUT_OFF: self.cut_off_cap,
            RepairKind.RETRY: self.retries,
        }
        return [kind for kind, option in options.items() if option]

    def raised(self, limit: int) -> int | None:
        """The next output limit. None at the cap, or if the last one is not known."""
        return min(limit * LIMIT_GROWTH, self.cut_off_cap) if 0 < limit < self.cut_off_cap else None

    def for_the_client(self) -> "RepairSettings":
        """These settings, but at least as patient as the client's SDK would have been."""
        retries, wait = max(self.retries, SDK_RETRIES), max(self.retry_total_wait_s, SDK_WAIT_S)
        return self.model_copy(update={"retries": retries, "retry_total_wait_s": wait})

    def wait(self, retried: int, elapsed: float, asked: float, chance: float) -> float | None:
        """Seconds until the next try, or None to give up. `chance` is between 0 and 1."""
        left = self.retry_total_wait_s - elapsed
        if retried >= self.retries or asked > left:
            return None
        back_off = self.retry_first_wait_s * (1 << retried) * (1 + chance) / 2
        return min(max(asked, back_off), left)


def is_transient(status: int, headers: Mapping[str, str]) -> bool:
    if headers.get("x-should-retry") == "false":
        return False
    return is_retryable(status) and status not in _LASTING


def asked_wait(headers: Mapping[str, str], now: float) -> float:
    """The seconds that `Retry-After` asks for: 0 if it is absent, past or nonsense."""
    with suppress(ValueError):
        return max(0.0, float(headers.get("retry-after-ms", "")) / 1000)
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    try:
        date = parsedate_to_datetime(value)
        return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - now)
    except (ValueError, OverflowError):
        return 0.0
