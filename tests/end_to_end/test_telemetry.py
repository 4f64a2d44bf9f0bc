"""What an operator sees, and what nobody may."""

import json
import logging

import pytest

from loopwarden.telemetry import logs
from loopwarden.watchers.table import WATCHERS
from tests.support import chat
from tests.support.proxy import KEY, listed
from tests.support.scripts import LADDER


@pytest.fixture
def log_as(capsys):
    """Sets up the real log, and returns a function that gives its lines."""
    handlers, level = logging.root.handlers[:], logs.log.level

    def log_as(form):
        logs.configure(logs.LogFormat(form))
        return lambda: capsys.readouterr().err.splitlines()

    yield log_as
    logging.root.handlers[:] = handlers
    logs.log.setLevel(level)


def failing_with(error):
    steps = (chat.step(f"call_{number}", result=error) for number in range(12))
    return [chat.user("Ship it."), *(message for step in steps for message in step)]


async def test_the_probes_answer_on_the_operators_port_alone(proxy, upstream):
    for path in ("/healthz", "/readyz", "/metrics"):
        assert (await proxy.admin(path)).status == 200
    assert (await proxy.request("GET", "/metrics")).body == {"path": "/v1/metrics"}


async def test_no_client_can_add_a_series(proxy):
    async def series():
        lines = (await proxy.admin("/metrics")).raw.splitlines()
        return {line.rpartition(b" ")[0] for line in lines if line.startswith(b"loopwarden_")}

    before = await series()
    await proxy.send_each(chat.loop(12), key="made-up-key", model="made-up-model")
    assert await series() == before


async def test_each_intervention_is_one_readable_line(proxy, log_as):
    await proxy.restart(f"keys: [{listed()}]")
    lines = log_as("text")
    replies = await proxy.send_each(failing_with("Error: denied\nforged line \x1b[31m"))
    written = lines()
    assert [line.split()[2] for line in written] == LADDER
    assert all(f"key=ci run={replies[0].run}" in line and "deploy" in line for line in written)
    assert all(line.isprintable() for line in written)


async def test_the_log_can_be_json(proxy, log_as):
    await proxy.restart(shadow=True)
    lines = log_as("json")
    await proxy.send_each(chat.loop(12))
    events = [(one["event"], one["action"], one["mode"]) for one in map(json.loads, lines())]
    assert events == [("intervention", action, "shadow") for action in LADDER]


async def test_no_key_reaches_the_log_the_metrics_or_the_store(proxy, log_as):
    lines = log_as("json")
    history = failing_with(f"Error: the key {KEY} was refused")
    await proxy.send_each(history, headers={"x-loopwarden-run": f"run of {KEY}"})
    await proxy.request(data=f"{{{KEY}".encode())
    metrics = (await proxy.admin("/metrics")).raw
    await proxy.stop()
    stored = b"".join(path.read_bytes() for path in proxy.store.parent.iterdir())
    logged = "".join(lines()).encode()
    assert b"was refused" in stored and b"was refused" in logged
    assert KEY.encode() not in stored + logged + metrics


async def test_a_watcher_that_crashes_is_counted_and_the_others_go_on(proxy, monkeypatch, caplog):
    def crash(self, step):
        raise ValueError(KEY)

    monkeypatch.setattr(WATCHERS["repeat"], "see", crash)
    assert (await proxy.send_each(chat.loop(30)))[-1].action == "halt"
    assert await proxy.metric("failed_open_total", part="watcher") > 0
    assert caplog.text.count("repeat crashed") == 1
    assert KEY not in caplog.text
