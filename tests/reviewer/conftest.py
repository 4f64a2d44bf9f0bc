import pytest

from tests.support.judge import Judge
from tests.support.upstream import serving


@pytest.fixture
async def judge(proxy):
    async with serving() as server:
        yield Judge(server, proxy)
