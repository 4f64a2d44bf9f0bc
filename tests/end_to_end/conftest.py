import pytest

from loopwarden.ledger import ledger
from tests.support.operator import Operator
from tests.support.proxy import PATIENCE_S


@pytest.fixture
async def operator(proxy, new_agent, monkeypatch):
    """It asks for `new_agent` so that its agents are stopped before their clients are closed."""
    # The SDKs share the proxy's event loop here, and can block it while they load their models.
    monkeypatch.setattr(ledger, "PATIENCE_S", PATIENCE_S)
    operator = Operator(proxy)
    yield operator
    await operator.close()
