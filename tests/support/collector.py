"""An OTLP receiver on a loopback socket, which reads spans with the official protobuf types."""

from contextlib import asynccontextmanager

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tests.support.proxy import eventually
from tests.support.upstream import serving


def attributes(holder):
    """Of a span, an event or a resource."""
    return {one.key: getattr(one.value, one.value.WhichOneof("value")) for one in holder.attributes}


class Collector:
    def __init__(self, server):
        self.server = server
        self.url = server.url.removesuffix("/v1")
        accepted = ExportTraceServiceResponse().SerializeToString()
        server.answer_with(body=accepted, content_type="application/x-protobuf")

    @property
    def raw(self):
        return b"".join(one.raw for one in self.server.received)

    @property
    def batches(self):
        exports = [one for one in self.server.received if one.target == "/v1/traces"]
        parsed = [ExportTraceServiceRequest.FromString(one.raw) for one in exports]
        return [batch for one in parsed for batch in one.resource_spans]

    @property
    def received(self):
        spans = [span for one in self.batches for scope in one.scope_spans for span in scope.spans]
        return sorted(spans, key=lambda span: span.start_time_unix_nano)

    async def spans(self, count):
        """Waits for this many."""

        async def have_come():
            return len(self.received) >= count

        await eventually(have_come)
        assert len(self.received) == count
        return self.received


@asynccontextmanager
async def collecting():
    async with serving() as server:
        yield Collector(server)
