"""Switches tracing on if the standard `OTEL_*` variables ask for it."""

import os
from typing import TYPE_CHECKING

from loopwarden.telemetry.logs import Lapses, log

if TYPE_CHECKING:
    from loopwarden.gateway.tracing.spans import Tracing

_PROTOCOL = "http/protobuf"
_WITH_TEXT = ("true", "span_only", "span_and_event")


def start_tracing(lapses: Lapses) -> "Tracing | None":
    """The variables may be meant for another program, so none of them stops the proxy."""
    if not _is_wanted():
        return None
    if _otlp_setting("PROTOCOL") not in ("", _PROTOCOL):
        log.warning(f"Tracing is off: OTEL_EXPORTER_OTLP_PROTOCOL must be {_PROTOCOL}.")
        return None
    try:
        from loopwarden.gateway.tracing.exporting import Exporter
        from loopwarden.gateway.tracing.spans import Tracing

        exporter = Exporter()
    except ImportError:
        log.warning("Tracing is off: it needs the `otel` extra: pip install '.[otel]'")
        return None
    except ValueError as error:
        log.warning(f"Tracing is off: an OTEL_* variable is not valid: {error}")
        return None
    with_text = _setting("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") in _WITH_TEXT
    return Tracing(exporter, lapses, with_text=with_text)


def _is_wanted() -> bool:
    if _setting("OTEL_SDK_DISABLED") == "true":
        return False
    if exporters := _setting("OTEL_TRACES_EXPORTER"):
        return "otlp" in map(str.strip, exporters.split(","))
    return bool(_otlp_setting("ENDPOINT"))


def _otlp_setting(name: str) -> str:
    return _setting(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or _setting(f"OTEL_EXPORTER_OTLP_{name}")


def _setting(variable: str) -> str:
    return os.environ.get(variable, "").strip().lower()
