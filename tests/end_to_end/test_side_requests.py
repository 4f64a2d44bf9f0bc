"""How runs are named, and how side requests are listed beneath them."""

import pytest

from tests.support import chat
from tests.support.agent import tools_for

pytestmark = pytest.mark.identity

TASK = "Fix the login page."
TITLE = [chat.user("Give this a title:"), chat.user(TASK)]
SESSION = {"x-claude-code-session-id": "s1"}


async def work(proxy, task=TASK, **options):
    return (await proxy.send([chat.user(task)], tools=tools_for("chat", read={}), **options)).run


async def listing(proxy):
    runs = (await proxy.api("runs")).body["runs"]
    return {run["id"]: [side["id"] for side in run["side_requests"]] for run in runs}


async def test_a_prompt_behind_long_reminders_names_the_run_and_is_shown(proxy):
    run = await work(proxy, f"<system-reminder>{'Be good. ' * 5000}</system-reminder>\n{TASK}")
    shown = (await proxy.api(f"runs/{run}")).body
    assert shown["task"] == TASK
    assert shown["timeline"][0]["text"].startswith(f"{TASK}\n\n<system-reminder>Be good.")


@pytest.mark.parametrize("headers", [SESSION, {"x-session-id": "s1"}, {}])
async def test_side_requests_before_and_after_a_run_fold_under_it(proxy, headers):
    early = await proxy.send(TITLE, headers=headers)
    main = await work(proxy, headers=headers)
    if headers:
        await proxy.restart()
    late = await proxy.send([chat.user(f"Write a commit message.\nUSER: {TASK}")], headers=headers)
    assert await listing(proxy) == {main: [early.run, late.run]}


@pytest.mark.parametrize(
    ("messages", "options"),
    [
        ([chat.user("What time is it?")], {}),
        ([{"role": "system", "content": "Be brief."}, chat.user(TASK)], {}),
        (TITLE, {"key": "another-dummy-key"}),
        (TITLE, {"headers": SESSION}),
    ],
    ids=["no quotation", "the same task", "another key", "another session"],
)
async def test_nothing_folds_without_evidence(proxy, messages, options):
    main = await work(proxy)
    other = await proxy.send(messages, **options)
    assert await listing(proxy) == {main: [], other.run: []}


async def test_a_side_request_shares_no_stop_and_is_no_sub_agent(proxy, operator):
    await work(proxy, "Lead.", headers=SESSION)
    headers = SESSION | {"x-claude-code-agent-id": "a1"}
    aide = await work(proxy, headers=headers)
    await operator.command(aide, "stop")
    side = await proxy.send(TITLE, headers=headers)
    shown = (await proxy.api(f"runs/{side.run}")).body
    assert (side.action, shown["beside"], shown["depth"]) == ("forward", aide, 0)


async def test_a_conversation_without_tools_comes_out_again(proxy):
    main = await work(proxy, headers=SESSION)
    first = await proxy.send(TITLE, headers=SESSION)
    said = first.body["choices"][0]["message"]
    await proxy.send([*TITLE, said, chat.user("Shorter.")], headers=SESSION)
    assert await listing(proxy) == {main: [], first.run: []}
