import pytest

from tests.support.operator import Operator


@pytest.fixture
async def operator(proxy, new_agent):
    """It asks for `new_agent` so that its agents are stopped before their clients are closed."""
    operator = Operator(proxy)
    yield operator
    await operator.close()
