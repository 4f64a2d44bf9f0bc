import os

import pytest

from tests.support.collector import collecting


@pytest.fixture
async def collector(monkeypatch):
    for variable in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(variable)
    async with collecting() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
        yield collector


@pytest.fixture
async def proxy(collector, idle_proxy):
    """A proxy that traces. It is restarted with `may_trace=True`."""
    return await idle_proxy.start(may_trace=True)
