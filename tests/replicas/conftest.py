from contextlib import AsyncExitStack

import pytest

from loopwarden.gateway.actions import waiting
from loopwarden.ledger import ledger
from loopwarden.ledger.redis import store as redis
from tests.replicas.fleet import Fleet
from tests.support.redis import redis_server


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A busy machine must not pass for an outage. Tests that freeze Redis shorten the waits."""
    monkeypatch.setattr(ledger, "PATIENCE_S", 10)
    monkeypatch.setattr(redis, "TIMEOUT_S", 10)
    monkeypatch.setattr(ledger, "RETRY_S", 0.05)
    monkeypatch.setattr(waiting, "ASK_STORE_S", 0.05)


@pytest.fixture
def server(tmp_path):
    with redis_server(tmp_path) as server:
        yield server


@pytest.fixture
async def fleet(tmp_path, upstream, server):
    """Two replicas that have not been started yet."""
    async with AsyncExitStack() as stack:
        yield Fleet(stack, tmp_path, upstream.url, server)
