"""What a client sends is what the upstream gets."""

import asyncio
import gzip
import io
import json
import sys

import pytest

from loopwarden.gateway.inbound import body as intake
from tests.support import chat
from tests.support.proxy import eventually

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HELLO = [chat.user("Hello.")]


def encoded(messages):
    return json.dumps({"model": "scripted", "messages": messages}, indent=1).encode()


async def test_a_body_of_several_megabytes_passes(proxy, upstream):
    raw = encoded([chat.user("word " * 600_000)])
    assert (await proxy.request(data=io.BytesIO(raw))).action == "forward"
    assert upstream.last.raw == raw


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
async def test_a_body_past_the_limit_is_refused_clearly(proxy, upstream, encoding):
    await proxy.restart("memory_mb: 160")
    raw = encoded([chat.user("word " * (3 << 20))])
    data = io.BytesIO(gzip.compress(raw) if encoding == "gzip" else raw)
    reply = await proxy.request(data=data, headers={"Content-Encoding": encoding})
    assert (reply.status, reply.body["error"]["code"]) == (413, "request_too_large")
    assert "larger than 15 MiB" in reply.body["error"]["message"]
    assert not upstream.received


@pytest.mark.parametrize("target", [chat.PATH, "/v1/embeddings"])
@pytest.mark.parametrize(("name", "codec"), [("gzip", gzip), ("zstd", zstd)])
async def test_a_compressed_body_arrives_with_true_headers(proxy, upstream, name, codec, target):
    raw = encoded(HELLO)
    headers = {"Content-Encoding": name, "Accept-Encoding": "gzip"}
    reply = await proxy.request("POST", target, data=codec.compress(raw), headers=headers)
    assert reply.status == 200
    assert upstream.last.raw == raw
    assert "Content-Encoding" not in upstream.last.headers
    assert upstream.last.headers["Accept-Encoding"] == "identity"


@pytest.mark.parametrize("target", [chat.PATH, "/v1/embeddings"])
async def test_a_body_that_is_not_what_its_encoding_says_is_the_clients_fault(proxy, target):
    reply = await proxy.request("POST", target, data=b"plain", headers={"Content-Encoding": "gzip"})
    assert reply.status == 400
    assert await proxy.metric("upstream_errors_total") == 0


async def test_headers_pass_unless_they_belong_to_the_connection(proxy, upstream):
    ours = {"Connection": "close, X-Hop", "X-Hop": "1", "x-loopwarden-run": "nightly"}
    theirs = {"X-Long": "x" * 20_000, "OpenAI-Beta": "assistants=v2", "X-Title": "café"}
    await proxy.send(HELLO, headers=ours | theirs)
    assert {name: upstream.last.headers[name] for name in theirs} == theirs
    assert not {"x-hop", "x-loopwarden-run"} & {name.lower() for name in upstream.last.headers}
    assert upstream.last.headers["Host"] == f"127.0.0.1:{upstream.port}"


async def test_a_header_that_is_not_utf_8_does_not_fail_the_request(proxy, upstream):
    reader, writer = await asyncio.open_connection("127.0.0.1", proxy.service.url.port)
    writer.write(b"GET /v1/models HTTP/1.1\r\nHost: x\r\nX-Title: caf\xe9\r\n\r\n")
    status = await reader.readline()
    writer.close()
    assert status.startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize(
    ("method", "target", "data"),
    [
        ("GET", "/v1/models?after=a%2Fb%20c&x=%7e+y", None),
        ("GET", "/v1/models/org%2Fname", None),
        ("GET", "/v1/chat/completions?limit=1", None),
        ("DELETE", "/v1/files/file-1", None),
        ("POST", "/v1/audio/transcriptions", bytes(range(256)) * 100),
    ],
    ids=["query", "escape", "listing", "delete", "upload"],
)
async def test_other_routes_pass_through(proxy, upstream, method, target, data):
    upstream.answer_with(status=201, body=b"\x00\xff", headers={"X-Request-Id": "r1"})
    reply = await proxy.request(method, target, data=data)
    sent = upstream.last
    assert (sent.method, sent.target, sent.raw) == (method, target, data or b"")
    assert (reply.status, reply.raw, reply.headers["X-Request-Id"]) == (201, b"\x00\xff", "r1")
    assert reply.action is None
    assert await proxy.metric("requests_total", dialect="other") == 1


@pytest.mark.parametrize(
    "target",
    [
        "/openai/deployments/gpt/chat/completions?api-version=2024-10-21",
        "/openai/v1/chat/completions",
    ],
)
@pytest.mark.parametrize("base", ["", "/openai", "/openai/v1"])
async def test_azures_paths_are_supervised(proxy, upstream, base, target):
    await proxy.restart(upstream=f"http://127.0.0.1:{upstream.port}{base}")
    azure = {"target": target, "key": None, "headers": {"api-key": "dummy-azure-key"}}
    assert (await proxy.send_each(chat.loop(12), **azure))[-1].action == "halt"
    assert upstream.last.target == target
    assert upstream.last.headers["api-key"] == "dummy-azure-key"


@pytest.mark.parametrize(
    "target",
    [
        "/v1/chat/completions/",
        "//v1//chat//completions",
        "/chat/completions",
        "/v1/%63hat/completions",
    ],
)
async def test_every_spelling_of_the_path_is_supervised(proxy, target):
    assert (await proxy.send(chat.loop(12), target=target)).action == "halt"


@pytest.mark.parametrize(
    "target", ["/v1/../admin", "/v1/%2e%2E/admin", "/v1/./models", "/v1/..%2fx"]
)
async def test_dot_segments_are_refused(proxy, upstream, target):
    assert (await proxy.request("GET", target)).status == 400
    assert not upstream.received


async def test_values_that_orjson_cannot_hold_survive_an_edit(proxy, upstream):
    messages = [chat.user("half a pair: \ud83d")]
    for number in range(5):
        messages += chat.step(f"\udc00{number}", "tool\ud83d", "Error: \ud83d", path="\ud83d")
    fields = {"seed": 2**70 + 1, "zeta": float("inf"), "alpha": {"b": 1, "a": 2}}
    await proxy.send_each(messages, **fields)
    before = upstream.last
    await proxy.restart()
    await proxy.send(messages, **fields)
    sent = upstream.last
    assert sent.nudges and sent.raw == before.raw
    assert list(sent.body.items())[2:] == list(fields.items())
    assert sent.messages[:2] == messages[:2]
    assert await proxy.metric("failed_open_total") == 0


@pytest.mark.parametrize(
    "raw",
    [b"", b"{", b"[]", b'{"messages": 3}', b'{"messages": []}', b"\xff\xfe\x00", b"[" * 100_000],
    ids=["empty", "cut", "list", "number", "no messages", "binary", "deep"],
)
async def test_an_unreadable_body_goes_on_and_is_counted(proxy, upstream, raw):
    upstream.answer_with(status=400, text="the upstream's own complaint")
    assert (await proxy.request(data=raw)).raw == b"the upstream's own complaint"
    assert upstream.last.raw == raw
    assert await proxy.metric("failed_open_total", part="body") == 1


def hold_requests(upstream):
    release = asyncio.Event()

    async def handler(request):
        await release.wait()
        return await upstream.play(request)

    upstream.handler = handler
    return release


async def arrived(upstream, count):
    async def check():
        return len(upstream.received) == count

    await eventually(check)


async def test_more_than_a_hundred_requests_are_upstream_at_once(proxy, upstream):
    release = hold_requests(upstream)
    replies = asyncio.gather(*(proxy.send([chat.user(f"Task {n}.")]) for n in range(120)))
    await arrived(upstream, 120)
    release.set()
    assert len({reply.run for reply in await replies}) == 120


async def test_a_request_past_the_admission_limit_is_told_to_retry(proxy, upstream, monkeypatch):
    monkeypatch.setattr(intake, "MOST_OPEN_REQUESTS", 1)
    release = hold_requests(upstream)
    first = asyncio.create_task(proxy.send(HELLO))
    await arrived(upstream, 1)
    refused = await proxy.send(HELLO)
    assert (refused.status, refused.headers["x-should-retry"]) == (503, "true")
    release.set()
    assert (await first).status == (await proxy.send(HELLO)).status == 200
