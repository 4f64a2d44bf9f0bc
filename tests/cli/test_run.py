"""`loopwarden run`. Both base URLs always point at loopback."""

import asyncio
import signal
import subprocess
import sys

import pytest

from tests.cli.commands import LOOPWARDEN, PATIENCE_S, environment, run
from tests.support import scripts
from tests.support.upstream import serving

pytestmark = pytest.mark.commands

BOTH_SDKS = """
import anthropic, openai
messages = [{"role": "user", "content": "Hello."}]
reply = openai.OpenAI(api_key="dummy").chat.completions.create(model="m", messages=messages)
print(reply.choices[0].message.content)
reply = anthropic.Anthropic(api_key="dummy").messages.create(
    model="m", messages=messages, max_tokens=9
)
print(reply.content[0].text)
raise SystemExit(3)
"""

STUCK = """
import asyncio, os
from loopwarden.demo.agent import client_for, work

client = client_for(os.environ["OPENAI_BASE_URL"], "dummy")
print(asyncio.run(work(client, "Ship it.", lambda *step: asyncio.sleep(0))))
"""

TRIES_A_SOCKET_FIRST = """
import http.client, json, os

def ask(method, body=None, **headers):
    proxy = http.client.HTTPConnection(os.environ["OPENAI_BASE_URL"].split("/")[2])
    proxy.request(method, "/v1/responses", body, {"Authorization": "Bearer dummy", **headers})
    reply = proxy.getresponse()
    reply.read()
    print(reply.status)

ask("GET", Upgrade="websocket", Connection="Upgrade")
ask("POST", json.dumps({"model": "novel:1", "input": "Hello."}))
"""


@pytest.fixture
def base_urls(upstream):
    return {"OPENAI_BASE_URL": upstream.url, "ANTHROPIC_BASE_URL": upstream.url.removesuffix("/v1")}


@pytest.fixture
def wrap(tmp_path, base_urls):
    def wrap(*arguments, **variables):
        return asyncio.to_thread(run, "run", *arguments, home=tmp_path, **base_urls | variables)

    return wrap


async def test_a_fallback_from_a_websocket_is_one_request(wrap, upstream):
    upstream.script = scripts.answers
    done = await wrap("--", sys.executable, "-c", TRIES_A_SOCKET_FIRST)
    assert done.stdout.split() == ["426", "200"]
    assert "Requests: 1." in done.stderr
    assert "refused" not in done.stderr
    assert "not supervised" not in done.stderr


async def test_the_line_offered_for_a_missing_price_lifts_the_halt(wrap, upstream, tmp_path):
    upstream.script = scripts.answers
    job = ("--fail-on-halt", "--max-usd", 5, "--", sys.executable, "-c", TRIES_A_SOCKET_FIRST)
    halted = await wrap(*job)
    assert (halted.returncode, len(upstream.received)) == (3, 0)

    offer = halted.stderr.splitlines()[-1].removeprefix("loopwarden:")
    (tmp_path / "prices.yaml").write_text(offer.replace("DOLLARS", "2"))
    priced = await wrap("--config", "prices.yaml", *job)
    assert (priced.returncode, len(upstream.received)) == (0, 1)
    assert "DOLLARS" not in priced.stderr


async def test_each_sdk_reaches_the_upstream_that_it_had(wrap, upstream, tmp_path):
    async with serving() as other:
        upstream.script = lambda seen: scripts.Move("From the first.")
        other.script = lambda seen: scripts.Move("From the second.")
        done = await wrap(
            "--", sys.executable, "-c", BOTH_SDKS, ANTHROPIC_BASE_URL=other.url.removesuffix("/v1")
        )
    assert (done.returncode, done.stdout) == (3, "From the first.\nFrom the second.\n")
    assert "Console: http://127.0.0.1:" in done.stderr
    assert "Requests: 2." in done.stderr
    assert not list(tmp_path.iterdir())


async def test_the_chosen_policy_halts_a_loop_and_the_summary_says_so(wrap, upstream, tmp_path):
    upstream.script = scripts.stuck
    (tmp_path / "c.yaml").write_text("policies: {brief: {escalation: {halt_after: 1}}}")
    done = await wrap("--config", "c.yaml", "--policy", "brief", "--", sys.executable, "-c", STUCK)
    assert "`deploy` was run 6 times" in done.stdout
    assert "A run was halted." in done.stderr
    assert "Interventions: 2 nudge, 1 halt." in done.stderr


async def test_the_command_cannot_bypass_the_proxy_by_accident_or_read_the_token(wrap, upstream):
    done = await wrap(
        "env",
        LOOPWARDEN_ADMIN_TOKEN="planted-token-of-the-tests",
        OPENAI_API_BASE=upstream.url,
        HTTP_PROXY=upstream.url,
    )
    seen = dict(line.split("=", 1) for line in done.stdout.splitlines())
    assert seen["OPENAI_API_BASE"] == seen["OPENAI_BASE_URL"] != upstream.url
    assert seen["NO_PROXY"] == "127.0.0.1"
    assert "planted" not in done.stdout + done.stderr
    assert "No request came." in done.stderr


@pytest.mark.parametrize(
    ("arguments", "variables", "status", "cause"),
    [
        (["--", "./absent"], {}, 127, "Cannot start `./absent`: No such file or directory."),
        (["--policy", "strikt", "true"], {}, 1, "did you mean `strict`?"),
        (["true"], {"OPENAI_BASE_URL": "127.0.0.1"}, 1, "OPENAI_BASE_URL must be a URL"),
    ],
)
async def test_what_stops_the_start_is_named(wrap, arguments, variables, status, cause):
    done = await wrap(*arguments, **variables)
    assert done.returncode == status
    assert cause in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_command(tmp_path, base_urls, number):
    with subprocess.Popen(
        [*LOOPWARDEN, "run", "--", "cat"],
        env=environment(tmp_path, **base_urls),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        process.stdin.write(b"ready\n")
        process.stdin.flush()
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(number)
        assert process.wait(PATIENCE_S) == 128 + number


async def test_the_variables_for_the_upstream_and_shadow_mode_work_as_for_serve(wrap, upstream):
    async with serving() as chosen:
        chosen.script = lambda seen: (scripts.stuck if seen.steps < 4 else scripts.answers)(seen)
        done = await wrap(
            "--", sys.executable, "-c", STUCK, LOOPWARDEN_UPSTREAM=chosen.url, LOOPWARDEN_SHADOW="1"
        )
    assert not upstream.received
    assert "Interventions: none." in done.stderr
    assert "In shadow mode, recorded only: 1 nudge." in done.stderr
