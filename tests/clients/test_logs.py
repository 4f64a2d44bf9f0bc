"""The logs that real clients write replay with the steps, usage and verdicts of their runs."""

import asyncio

import pytest

from tests.clients import tasks
from tests.clients.clients import CLIENTS, python
from tests.clients.tasks import NOTES, TASK
from tests.support.replaying import ESCALATION, actions, from_store, replay, replayed
from tests.support.scripts import LADDER, call

STUCK_STEPS = 12

LOGS = {
    "claude-code": (CLIENTS["claude-code"], "home/.claude/projects"),
    "codex": (CLIENTS["codex"], "home/.codex/sessions"),
    "codex-functions": (CLIENTS["codex-functions"], "home/.codex/sessions"),
    "opencode": (CLIENTS["opencode"], "work/export.json"),
    "opentelemetry": (python("pydantic_ai", "traced"), "work/spans.json"),
    "litellm-chat": (python("litellm", "openai/gpt-4.1"), "work/litellm.jsonl"),
    "litellm-responses": (python("litellm", "openai/responses/gpt-4.1"), "work/litellm.jsonl"),
    "litellm-messages": (python("litellm", "anthropic/claude-sonnet-4-5"), "work/litellm.jsonl"),
}
EXPORT = "opencode export $(opencode session list | grep -o 'ses_[[:alnum:]]*') > export.json"

every_log = pytest.mark.parametrize(("client", "log"), LOGS.values(), ids=LOGS)


async def run_in_log(client, sandbox, log):
    await client.converse(sandbox, TASK)
    if client is CLIENTS["opencode"]:
        await sandbox.run("sh", "-c", EXPORT)
    (run,) = await asyncio.to_thread(replayed, sandbox.work.parent / log)
    return run


@every_log
async def test_a_healthy_log_has_the_steps_and_tokens_that_the_proxy_saw(
    client, log, sandbox, upstream, proxy
):
    upstream.script = tasks.reading(client, sandbox, *NOTES)

    run = await run_in_log(client, sandbox, log)

    (live,) = (await proxy.api("runs")).body["runs"]
    assert (run["steps"], run["interventions"]) == (len(NOTES) + 1, [])
    assert (run["spent"]["requests"], run["spent"]["tokens"]) == (len(NOTES) + 1, live["tokens"])
    assert run["spent"]["seconds"] > 0


@every_log
async def test_a_stuck_log_has_the_findings_that_shadow_mode_recorded(
    client, log, sandbox, upstream, proxy
):
    await proxy.restart(shadow=True)
    moves = iter([client.reads(sandbox, "missing.txt")] * STUCK_STEPS)
    upstream.script = lambda seen: next(moves, client.finish("I give up."))

    run = await run_in_log(client, sandbox, log)

    await proxy.stop()
    (live,) = await from_store(proxy.store)
    recorded = actions(live, "recorded")
    assert [action for _, action in recorded] == LADDER
    assert actions(run)[:5] == recorded
    assert run["saved"]["requests"] == STUCK_STEPS + 1 - recorded[-1][0]


async def test_a_log_that_only_looks_like_claude_codes_is_not_called_clean(sandbox, upstream):
    client = CLIENTS["qwen-code"]
    upstream.script = tasks.reading(client, sandbox, *NOTES)
    await client.converse(sandbox, TASK)

    done = await asyncio.to_thread(replay, sandbox.work.parent / "home/.qwen/projects")

    assert (done.exit_code, done.stdout) == (1, "")
    assert "shape that is not known" in done.stderr


@pytest.mark.parametrize(("client", "log"), [LOGS["claude-code"], LOGS["codex"]])
async def test_a_log_that_ends_in_a_real_halt_is_halted_at_that_step(
    client, log, sandbox, upstream
):
    upstream.script = lambda seen: client.reads(sandbox, "missing.txt")

    run = await run_in_log(client, sandbox, log)

    assert actions(run)[:5] == ESCALATION
    assert (run["spent"]["requests"], run["saved"]["requests"]) == (ESCALATION[-1][0], 0)


async def test_a_sub_agent_of_claude_code_is_a_run_of_its_own(sandbox, upstream, proxy):
    await proxy.restart(shadow=True)
    client, log = LOGS["claude-code"]
    errand = "Find the missing file."
    moves = iter([client.reads(sandbox, "missing.txt")] * STUCK_STEPS)

    def script(seen):
        if not tasks.has_seen(seen, TASK):
            return next(moves, client.finish("I give up."))
        if seen.steps:
            return client.finish(tasks.ANSWER)
        return call("Agent", description="Find it", prompt=errand, run_in_background=False)

    upstream.script = script
    await client.converse(sandbox, TASK)

    main, child = await asyncio.to_thread(replayed, sandbox.work.parent / log)
    assert (main["interventions"], actions(child)[:5]) == ([], ESCALATION)
    assert main["spent"]["requests"] + child["spent"]["requests"] == len(upstream.received)
