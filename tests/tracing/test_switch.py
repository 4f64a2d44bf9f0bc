"""The standard variables switch tracing on and off."""

import asyncio
import sys

import pytest

from tests.cli.commands import run
from tests.support import chat
from tests.support.collector import attributes

ONE_REQUEST = """
import json, os, urllib.request
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hello."}]})
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body.encode())
"""


@pytest.mark.parametrize(
    ("variable", "value", "warning"),
    [
        ("OTEL_SDK_DISABLED", " TRUE", ""),
        ("OTEL_TRACES_EXPORTER", "none", ""),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "", ""),
        ("OTEL_TRACES_SAMPLER", "always_off", ""),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "must be http/protobuf"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "-1", "variable is not valid"),
    ],
)
async def test_what_keeps_spans_back_leaves_the_proxy_serving(
    collector, idle_proxy, monkeypatch, caplog, variable, value, warning
):
    # Were tracing to start by mistake, it would still send to our own collector.
    monkeypatch.setattr(
        "opentelemetry.exporter.otlp.proto.http._common._DEFAULT_ENDPOINT", collector.url
    )
    monkeypatch.setenv(variable, value)
    proxy = await idle_proxy.start(may_trace=True)
    assert (await proxy.send([chat.user("Hello.")])).status == 200
    await proxy.stop()
    assert not collector.received
    assert warning in caplog.text
    assert ("Tracing" in caplog.text) == bool(warning)


async def test_without_the_extra_the_proxy_says_so_and_serves(
    collector, idle_proxy, monkeypatch, caplog
):
    monkeypatch.delitem(sys.modules, "loopwarden.gateway.tracing.exporting", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    proxy = await idle_proxy.start(may_trace=True)
    assert (await proxy.send([chat.user("Hello.")])).status == 200
    assert "needs the `otel` extra" in caplog.text


async def test_the_collectors_headers_are_sent_and_never_logged(
    collector, idle_proxy, monkeypatch, caplog
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=planted-1,Authorization: planted-2")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.name=guard,region=north")
    proxy = await idle_proxy.start(may_trace=True)
    await proxy.send([chat.user("Hello.")])
    await collector.spans(1)
    assert collector.server.last.headers["x-team"] == "planted-1"
    resource = attributes(collector.batches[0].resource)
    assert (resource["service.name"], resource["region"]) == ("guard", "north")
    assert "must be name=value" in caplog.text
    assert "planted" not in caplog.text


@pytest.mark.commands
@pytest.mark.parametrize("is_on", [True, False])
async def test_a_command_sends_its_last_span_or_imports_nothing(
    collector, upstream, tmp_path, is_on
):
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url} if is_on else {}
    done = await asyncio.to_thread(
        run,
        *("run", "--upstream", upstream.url, "--", sys.executable, "-c", ONE_REQUEST),
        program=(sys.executable, "-X", "importtime", "-m", "loopwarden"),
        home=tmp_path,
        **variables,
    )
    assert done.returncode == 0
    assert (" opentelemetry" in done.stderr) == is_on
    assert [span.name for span in collector.received] == ["chat m"] * is_on
