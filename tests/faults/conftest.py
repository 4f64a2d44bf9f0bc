import pytest

from loopwarden.ledger import ledger
from tests.support.proxy import PATIENCE_S


@pytest.fixture(autouse=True)
def patient_ledger(monkeypatch):
    """The tests share the proxy's event loop, and building a large body can block it."""
    monkeypatch.setattr(ledger, "PATIENCE_S", PATIENCE_S)
