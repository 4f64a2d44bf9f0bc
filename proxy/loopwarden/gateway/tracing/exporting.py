"""Sets up OpenTelemetry's SDK, which sends spans from a bounded queue in a thread of its own."""

import asyncio
import logging
from importlib.metadata import version
from threading import Thread

from cachetools import TTLCache
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from loopwarden.telemetry.logs import QUIET_S, log

NAME = "loopwarden"
PATIENCE_S = 2.0
"""How long the last spans may take at shutdown. The SDK would wait half a minute."""

_HEADER_PARSER = "opentelemetry.util.re"


class Exporter:
    def __init__(self) -> None:
        """Raises `ValueError` if the SDK refuses a variable."""
        sdk_log = logging.getLogger("opentelemetry")
        sdk_log.handlers, sdk_log.propagate = [_Complaints(logging.WARNING)], False
        resource = Resource.create({SERVICE_NAME: NAME}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self.tracer = self._provider.get_tracer(NAME, version(NAME))

    async def close(self) -> None:
        sending = Thread(target=self._provider.shutdown, daemon=True)
        sending.start()
        await asyncio.to_thread(sending.join, PATIENCE_S)
        if sending.is_alive():
            log.warning("Tracing: the collector did not take the last spans in time.")


class _Complaints(logging.Handler):
    """Passes each of the SDK's complaints on to our log, at most once a minute."""

    def __init__(self, level: int) -> None:
        super().__init__(level)
        self._logged: TTLCache[tuple[str, int], bool] = TTLCache(64, QUIET_S)

    def emit(self, record: logging.LogRecord) -> None:
        source = record.name, record.lineno
        if source in self._logged:
            return
        self._logged[source] = True
        if record.name == _HEADER_PARSER:  # It quotes the header, and so the collector's key.
            log.warning("Tracing: OTEL_EXPORTER_OTLP_HEADERS must be name=value,name=value.")
        else:
            log.warning(f"Tracing: {record.getMessage()}")
