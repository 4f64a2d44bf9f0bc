import gc
import tomllib
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from loopwarden.config import reloading
from tests.support.agent import Agent
from tests.support.operator import Operator
from tests.support.proxy import Proxy, http_session
from tests.support.speakers import SPEAKERS
from tests.support.upstream import serving

TESTS = Path(__file__).parent
PYTEST = tomllib.loads((TESTS.parent / "pyproject.toml").read_text("utf-8"))["tool"]["pytest"]
SUITES = [line.partition(":")[0] for line in PYTEST["ini_options"]["markers"]]


def pytest_configure(config):
    """Leaves out the marked suites, unless the command line asks for a marker or a path."""
    is_everything = all(Path(argument).resolve() == TESTS for argument in config.args)
    if is_everything and not config.option.markexpr:
        config.option.markexpr = f"not ({' or '.join(SUITES)})"


def pytest_itemcollected(item):
    """Gives a test the marker that its folder is named after."""
    if item.path.parent.name in SUITES:
        item.add_marker(item.path.parent.name)


def pytest_collection_finish():
    """Spares the garbage collector from going over the imported SDKs again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
async def upstream():
    async with serving() as upstream:
        yield upstream


@pytest.fixture
async def idle_proxy(tmp_path, upstream, monkeypatch):
    """A proxy that has not been started yet."""
    monkeypatch.setattr(reloading, "SETTLE_S", 0.1)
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


def _marked(style):
    is_kept_by_provider = style in ("referring", "chained", "conversation", "thread")
    return pytest.param(style, marks=[pytest.mark.chains] if is_kept_by_provider else [])


@pytest.fixture(params=[_marked(style) for style in SPEAKERS])
def style(request):
    """Each dialect, and each way to keep history. Parametrise `style` to choose fewer."""
    return request.param


@pytest.fixture
def agent(new_agent, style, stream):
    """An agent of each style, streaming and not."""
    return new_agent(style=style, stream=stream)


@pytest.fixture
async def operator(proxy, new_agent):
    """It asks for `new_agent` so that its agents are stopped before their clients are closed."""
    operator = Operator(proxy)
    yield operator
    await operator.close()
