import asyncio
import re
import socket
import subprocess

import pytest

from loopwarden.ledger.controls import Controls
from loopwarden.supervision.records import Outcome
from tests.cli.commands import LOOPWARDEN, PATIENCE_S, environment, run

pytestmark = pytest.mark.commands


async def test_the_samples_show_every_kind_of_supervision_on_a_proxy_started_elsewhere(
    idle_proxy, tmp_path
):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        model = ("--model-port", listener.getsockname()[1])
    proxy = await idle_proxy.start(run("demo", "--print-config", *model, home=tmp_path).stdout)
    options = ("--proxy", proxy.url, "--proxy", f"{proxy.url}/v1", "--pace", 0, "--rounds", 1)
    demo = asyncio.create_task(asyncio.to_thread(run, "demo", *options, *model, home=tmp_path))
    controls, kinds = Controls(proxy.service.ledger), []
    while not demo.done():
        for _, hold in await controls.open_holds():
            kinds.append(hold.kind)
            await controls.decide(hold.id, Outcome.CONTINUE, "owner")
        await asyncio.sleep(0.05)

    assert (demo.result().returncode, demo.result().stderr) == (0, "")
    assert "The request failed" not in demo.result().stdout
    assert sorted(kinds) == ["check_in", "tool"]
    assert await proxy.metric("recoveries_total", key="coding") == 1
    assert await proxy.metric("interventions_total", key="coding", action="veto") == 1
    assert await proxy.metric("interventions_total", key="support", action="withhold") == 1
    assert await proxy.metric("interventions_total", action="halt", mode="enforce") == 1
    assert await proxy.metric("interventions_total", action="halt", mode="shadow") == 1
    assert await proxy.metric("tokens_total", key="research") > 0
    assert await proxy.metric("cost_usd_total", key="research") > 0
    assert await proxy.metric("upstream_errors_total") > 0


def test_the_printed_link_signs_in_and_a_signal_leaves_nothing_behind(tmp_path):
    with subprocess.Popen(
        [*LOOPWARDEN, "demo", "--live", "--pace", "0.01"],
        env=environment(tmp_path, TMPDIR=str(tmp_path)),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
    ) as process:
        try:
            link = next(line for line in process.stdout if line.startswith("Console: "))
            url, token = re.search(r"(http\S+)/#token=(\S+)", link).groups()
            next(line for line in process.stdout if line.startswith("release"))
            listed = run(
                "runs", home=tmp_path, LOOPWARDEN_ADMIN_URL=url, LOOPWARDEN_ADMIN_TOKEN=token
            )
        finally:
            process.terminate()
        _, errors = process.communicate(timeout=PATIENCE_S)
    assert re.search(r"release +halted", listed.stdout)
    assert (process.returncode, errors) == (0, "")
    assert not list(tmp_path.iterdir())
