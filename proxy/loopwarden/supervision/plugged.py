"""The places that plug-ins' settings take in a policy."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import ValidatorFunctionWrapHandler, WrapValidator, create_model

from loopwarden.watchers.base import Section
from loopwarden.watchers.installed import SkippedHook, SkippedWatcher
from loopwarden.watchers.table import INSTALLED


def _validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    try:
        return handler(value)
    except ValueError:
        raise
    except Exception as error:
        raise ValueError(
            f"its plug-in crashed on these settings ({type(error).__name__})"
        ) from None


def _fields(kinds: dict[str, type[Section]]) -> dict[str, Any]:
    return {
        name: (Annotated[kind, WrapValidator(_validate)], kind.model_construct(enabled=False))
        for name, kind in kinds.items()
    }


WATCHER_FIELDS = _fields(
    {name: kind.Settings for name, kind in INSTALLED.watchers.items()}
    | dict.fromkeys(INSTALLED.skipped_watchers, SkippedWatcher)
)

if TYPE_CHECKING:
    Hooks = Section
else:
    Hooks = create_model(
        "Hooks",
        __base__=Section,
        **_fields(
            {name: kind.Settings for name, kind in INSTALLED.hooks.items()}
            | dict.fromkeys(INSTALLED.skipped_hooks, SkippedHook)
        ),
    )
