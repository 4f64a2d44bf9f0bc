"""Each real client: how it is started, and how a model reads a file and finishes under it."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from tests.clients.tasks import REASON
from tests.support.scripts import Call, Move, call


def read_file(path):
    return call("read_file", path=path)


def code(line):
    return Move(f"Thought: one more step.\n<code>\n{line}\n</code>")


def script(path):
    return Move(calls=(Call("exec", f"text(await tools.exec_command({{cmd: 'cat {path}'}}))"),))


def report(text):
    return {"summary": text, "files": 1}


@dataclass(frozen=True)
class Client:
    command: tuple[str, ...]
    resume: tuple[str, ...] = ()
    """How a program takes up its last session. A driver is given all its prompts at once."""
    read: Callable[[str], Move] = read_file
    finish: Callable[[str], Move] = Move
    halt: str = "answer: [loopwarden]"
    """How the client's user is shown the start of a halt."""
    halt_status: int = 0
    """The status that it exits with after a halt."""
    missing: tuple[str, ...] = ("missing.txt",)
    """What a stuck model keeps trying to read, in turn."""
    halted_by: int = 14
    """The most upstream requests that a stuck run may make."""
    files: tuple[tuple[str, str], ...] = ()
    setup: tuple[str, ...] = ()
    """A command that points the client at the proxy."""
    absolute_paths: bool = False
    shell: Callable[[str], Move] | None = None
    """How a model runs a command. The clients that have this are also tested on waits."""
    sleep: Move | None = None
    """A call that only sleeps, if there is a tool for that besides the shell."""
    pauses: tuple[int, ...] = (1,)
    """The seconds that a waiting model sleeps, in turn, when it sleeps and looks in one call."""

    def reads(self, sandbox, name):
        return self.read(str(sandbox.work / name) if self.absolute_paths else name)

    async def converse(self, sandbox, *prompts):
        for name, text in self.files:
            (sandbox.work / name).parent.mkdir(exist_ok=True)
            (sandbox.work / name).write_text(text)
        first, *later = prompts
        commands = [(*self.command, *prompts)]
        if self.resume:
            commands = [(*self.command, first), *((*self.resume, prompt) for prompt in later)]
        if self.setup:
            commands.insert(0, self.setup)
        shown = ""
        for command in commands:
            status, printed = await sandbox.run(*command)
            assert status == (self.halt_status if REASON in printed else 0)
            shown += printed
        return shown


def python(name, variant="plain", **fields):
    return Client(("python", f"$DRIVERS/with_{name}.py", variant), **fields)


def node(name, variant="plain"):
    return Client(("node", f"$DRIVERS/with_{name}.mjs", variant))


def codex(*options, read):
    settings = (
        'openai_base_url="$PROXY/v1"',
        "analytics.enabled=false",
        "check_for_update_on_startup=false",
        "features.plugins=false",
    )
    command = (
        *("env", "CODEX_API_KEY=dummy", "codex", "exec", "--skip-git-repo-check"),
        *("--sandbox", "read-only"),
        *(word for setting in settings for word in ("-c", setting)),
        *options,
    )
    return Client(command, (*command, "resume", "--last"), read, halt="[loopwarden]")


def bash(command):
    return call("Bash", command=command)


def claude_code(*options):
    command = ("claude", "--allowedTools", "Bash", *options, "--print")
    return Client(
        command,
        (*command, "--continue"),
        read=lambda path: bash(f"cat {path}"),
        halt="[loopwarden]",
        halted_by=12,
        shell=bash,
    )


def adk(variant):
    return python(
        "adk",
        variant,
        halted_by=12,
        shell=lambda command: call("shell", command=command),
        sleep=call("sleep", seconds=1),
    )


def run_commands(command):
    return call("run_commands", commands=[command])


# Two of Cline's packages name the same program, and npm links neither.
CLINE = "$DRIVERS/node_modules/cline/bin/cline"
OPENCODE = ("opencode", "run", "--model", "openai/gpt-4.1", "--title", "Reading")
QWEN = ("qwen", "--auth-type", "openai", "--model", "gpt-4.1")
QWEN_SETTINGS = {
    "privacy": {"usageStatisticsEnabled": False},
    "memory": {"enableManagedAutoMemory": False},
}

CLIENTS = {
    "openai-python": python("openai"),
    "openai-node": node("openai"),
    "openai-node-stream": node("openai", "stream"),
    "anthropic": python("anthropic"),
    "anthropic-stream": python("anthropic", "stream"),
    "agents": python("agents"),
    "agents-chained": python("agents", "chained"),
    "agents-structured": python(
        "agents",
        "structured",
        finish=lambda text: Move(json.dumps(report(text))),
        halt="raised: PermissionDeniedError",
    ),
    "langchain": python("langchain"),
    "langchain-responses": python("langchain", "responses"),
    "pydantic-ai": python("pydantic_ai"),
    "pydantic-ai-chat": python("pydantic_ai", "chat"),
    "pydantic-ai-structured": python(
        "pydantic_ai",
        "structured",
        finish=lambda text: call("final_result", **report(text)),
        halt="status_code: 403",
    ),
    "adk": adk("plain"),
    "smolagents-tools": python(
        "smolagents", "tools", finish=lambda text: call("final_answer", answer=text)
    ),
    "smolagents-code": python(
        "smolagents",
        "code",
        read=lambda path: code(f"print(read_file({path!r}))"),
        finish=lambda text: code(f"final_answer({text!r})"),
    ),
    "mini-swe-agent": python(
        "mini_swe",
        read=lambda path: call("bash", command=f"cat {path}"),
        finish=lambda text: call(
            "bash", command=f"echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; echo '{text}'"
        ),
        halt="PermissionDeniedError",
    ),
    "vercel": node("vercel"),
    "vercel-stream": node("vercel", "stream"),
    "claude-code": claude_code(),
    "claude-code-sonnet-4-5": claude_code("--model", "claude-sonnet-4-5"),
    "cline": Client(
        (CLINE,),
        # Cline resumes a session only in a terminal, so the next task opens a new one.
        (CLINE,),
        setup=(
            *(CLINE, "auth", "--provider", "openai-compatible", "--baseurl", "$PROXY/v1"),
            *("--apikey", "dummy", "--modelid", "gpt-4.1"),
        ),
        read=lambda path: run_commands(f"cat {path}"),
        finish=lambda text: call("submit_and_exit", summary=text, verified=True),
        halt="[loopwarden]",
        halt_status=1,  # It prompts again after a reply in text, and is answered with 403.
        shell=run_commands,
        # Cline itself stops at five identical calls in a row, even in a wait.
        missing=("missing.txt", "absent.txt"),
        pauses=(1, 2),
    ),
    "codex": codex(read=script),
    "codex-functions": codex(
        "--model", "gpt-4.1", read=lambda path: call("exec_command", cmd=f"cat {path}")
    ),
    "opencode": Client(
        OPENCODE,
        (*OPENCODE, "--continue"),
        read=lambda path: call("bash", command=f"cat {path}"),
        halt="[loopwarden]",
    ),
    "qwen-code": Client(
        (*QWEN, "--prompt"),
        (*QWEN, "--continue", "--prompt"),
        read=lambda path: call("read_file", file_path=path),
        halt="[loopwarden]",
        # Qwen Code itself stops at five identical calls in a row, before the proxy would.
        missing=("missing.txt", "absent.txt"),
        absolute_paths=True,
        files=((".qwen/settings.json", json.dumps(QWEN_SETTINGS)),),
    ),
}
