"""`loopwarden runs` and `loopwarden holds`, against a real proxy."""

import asyncio
import json
import socket
from functools import partial

import pytest
from typer.testing import CliRunner

from loopwarden.cli.main import app
from tests.console.searches import C, send_runs
from tests.support import chat, scripts
from tests.support.proxy import eventually

pytestmark = pytest.mark.commands

MARKUP = "[bold]<b>x</b>[/bold]"
HOSTILE = f"{MARKUP}\x1b]0;title\x07\x9b2J\u202e\r\nforged"


@pytest.fixture
def command(proxy):
    def command(*arguments, **variables):
        variables = {
            "LOOPWARDEN_ADMIN_URL": str(proxy.service.admin_url),
            "LOOPWARDEN_ADMIN_TOKEN": proxy.service.admin_token,
            "COLUMNS": "400",
        } | variables
        invoke = partial(CliRunner().invoke, catch_exceptions=False, color=True)
        return asyncio.to_thread(invoke, app, arguments, env=variables)

    return command


async def answer(command, *arguments):
    return json.loads((await command(*arguments, "--json")).stdout)


async def open_hold(command, proxy):
    await eventually(lambda: proxy.service.ledger.store.held_runs())
    (hold,) = (await answer(command, "holds"))["holds"]
    return hold


async def test_a_halted_run_is_listed_filtered_and_shown(command, upstream, new_agent):
    assert (await command("runs")).stdout == "No runs.\n"
    upstream.script = scripts.stuck
    agent = new_agent()
    await agent.run()
    heading, row = (await command("runs")).stdout.splitlines()
    assert heading.split() == ["RUN", "KEY", "STATE", "STEPS", "TOKENS", "AGE", "TASK"]
    assert row.split()[:4] == [agent.runs[-1], "unknown", "halted", "8"]
    assert row.endswith("Ship it.")
    assert (await answer(command, "runs", "list", "--state", "held"))["runs"] == []
    *_, last_step, halt = (await command("runs", "show", agent.runs[-1])).stdout.splitlines()
    assert last_step.endswith(f"→ {scripts.ERROR}  (×8 since step 1)")
    assert halt.lstrip().startswith("! halt (")


async def test_a_run_is_paused_and_its_hold_decided_once(command, proxy, upstream, new_agent):
    upstream.script = scripts.healthy(3)
    agent = new_agent()
    await agent.run(requests=2)
    assert (await answer(command, "runs", "pause", agent.runs[-1]))["command"] == "pause"
    working = asyncio.create_task(agent.run())
    hold = await open_hold(command, proxy)
    assert "paused by admin" in (await command("holds", "list")).stdout
    first = await command("holds", "decide", hold["id"], "stop", "-m", "Enough")
    assert first.exit_code == 0
    assert "admin chose to stop: Enough" in await working
    second = await command("holds", "decide", hold["id"], "continue")
    assert second.exit_code == 1
    assert "already decided" in second.stderr
    assert "decided by admin: stop (Enough)" in (await command("runs", "show", hold["run"])).stdout
    assert (await command("holds")).stdout == "Nothing is waiting.\n"


async def test_markup_and_escape_codes_show_as_text(command, proxy, upstream, new_agent):
    await proxy.restart("policies: {default: {tools: {ask: ['*pay*']}}}")
    long = "a " * 400 + "the very end"
    moves = [scripts.call(HOSTILE, text=HOSTILE), scripts.call(f"pay{HOSTILE}", text=long)]
    upstream.script = lambda seen: [*moves, scripts.Move("Done.")][seen.steps]
    working = asyncio.create_task(new_agent(task=HOSTILE, tools=lambda call: HOSTILE).run())
    hold = await open_hold(command, proxy)
    for arguments, places in ((["runs"], 1), (["runs", "show", hold["run"]], 4), (["holds"], 3)):
        shown = (await command(*arguments)).stdout
        assert shown.count(MARKUP) >= places
        assert shown.replace("\n", "").isprintable()
        assert "\nforged" not in shown
        assert (await command(*arguments, "--json")).stdout.strip().isprintable()
    assert long in shown
    await command("holds", "decide", hold["id"], "approve")
    assert await working == "Done."


@pytest.mark.parametrize(
    ("line", "variables", "cause"),
    [
        ("runs", {"LOOPWARDEN_ADMIN_TOKEN": None}, "Set LOOPWARDEN_ADMIN_TOKEN"),
        ("runs", {"LOOPWARDEN_ADMIN_TOKEN": "planted"}, "This token is not valid."),
        ("runs show ../holds", {}, "There is no such run."),
        ("runs --json list", {}, "Put the options after `list`."),
        ("holds --admin-url 127.0.0.1", {}, "--admin-url must be a URL"),
        ("holds --admin-url {closed}/#token=planted", {}, "token in LOOPWARDEN_ADMIN_TOKEN"),
        ("holds --admin-url {closed}", {}, "No answer from http://127.0.0.1:"),
    ],
)
async def test_a_failure_is_told_in_one_line(command, line, variables, cause):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        line = line.format(closed=f"http://127.0.0.1:{closed.getsockname()[1]}")
        done = await command(*line.split(), **variables)
    (message,) = done.stderr.splitlines()
    assert (done.exit_code, done.stdout) == (1, "")
    assert cause in message
    assert "planted" not in message


async def test_the_token_is_not_sent_to_the_agents_port(command, proxy, upstream):
    done = await command("runs", "--admin-url", str(proxy.service.url))
    assert "does not answer as the operators' port does" in done.stderr
    (probe,) = upstream.received
    assert "Authorization" not in probe.headers


async def test_runs_are_found_and_shown_by_whose_they_are(command, proxy):
    await send_runs(proxy)
    heading, row = (
        await command("runs", "--label", "job=7", "--label", "repo:api")
    ).stdout.splitlines()
    assert heading.split()[-2:] == ["OWNER", "TASK"]
    assert "a, user u-1, repo=api, job=7" in row
    searches = {"--search": "ärzte login", "--user": "u-1", "--client": "agent-a/1.0"}
    for option, value in searches.items():
        assert [run["name"] for run in (await answer(command, "runs", option, value))["runs"]] == [
            "a"
        ]
    shown = (await command("runs", "show", C)).stdout.splitlines()
    assert {f"Name: {C}", "Model: small", "Labels: repo=web, job=7, urgent"} <= set(shown)


async def test_a_hold_names_its_owner_in_plain_text(command, proxy):
    headers = {"x-loopwarden-run": "job", "x-loopwarden-labels": "team=a%1B[2Jb"}
    await proxy.send(chat.loop(0), headers=headers)
    await command("runs", "pause", "job")
    sending = asyncio.create_task(proxy.send(chat.loop(1), headers=headers))
    hold = await open_hold(command, proxy)
    assert "  Owner: job, team=a [2Jb" in (await command("holds")).stdout.splitlines()
    await command("holds", "decide", hold["id"], "stop")
    await sending
