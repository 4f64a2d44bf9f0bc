"""What a policy tells the reading of a history."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from loopwarden.trajectory.expressions import Expression
from loopwarden.trajectory.messages import Call


def _no_call(call: Call) -> bool:
    return False


@dataclass(frozen=True, slots=True)
class Tuning:
    digest: int = 0
    """Equal for equal settings. It keeps apart what was cached under others."""
    automatic_prompts: Sequence[Expression] = ()
    noise: Sequence[Expression] = ()
    is_exempt: Callable[[Call], bool] = _no_call
    is_polling: Callable[[Call], bool] = _no_call
    halt_message: str = ""


UNTUNED = Tuning()
