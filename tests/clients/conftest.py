import json
import socket

import pytest

pytest.register_assert_rewrite("tests.clients.tasks")

from tests.clients.sandbox import Sandbox  # noqa: E402
from tests.clients.tasks import NOTES  # noqa: E402


@pytest.fixture
def sandbox(tmp_path, proxy, upstream):
    # Claude Code writes into results how many tokens are left, so usage must grow with the history.
    upstream.input_tokens = lambda body: len(json.dumps(body)) // 4
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        sandbox = Sandbox(tmp_path, proxy.url, f"http://127.0.0.1:{unheard.getsockname()[1]}")
        for name, text in NOTES.items():
            (sandbox.work / name).write_text(text)
        yield sandbox
