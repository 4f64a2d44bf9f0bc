from contextlib import AsyncExitStack

import pytest

from tests.support.agent import Agent
from tests.support.proxy import Proxy, http_session
from tests.support.speakers import SPEAKERS
from tests.support.upstream import serving


@pytest.fixture
async def upstream():
    async with serving() as upstream:
        yield upstream


@pytest.fixture
async def idle_proxy(tmp_path, upstream):
    """A proxy that has not been started yet."""
    async with http_session() as http:
        proxy = Proxy(tmp_path, upstream.url, http)
        yield proxy
        await proxy.stop()


@pytest.fixture
async def proxy(idle_proxy):
    """A proxy with no configuration. `await proxy.restart(yaml)` gives it one."""
    return await idle_proxy.start()


@pytest.fixture
async def new_agent(proxy):
    async with AsyncExitStack() as stack:

        def new_agent(**options):
            agent = Agent(proxy.url, **options)
            stack.push_async_callback(agent.client.close)
            return agent

        yield new_agent


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


@pytest.fixture(params=SPEAKERS)
def style(request):
    """Each dialect, and each way to keep history. Parametrise `style` to choose fewer."""
    return request.param


@pytest.fixture
def agent(new_agent, style, stream):
    """An agent of each style, streaming and not."""
    return new_agent(style=style, stream=stream)
