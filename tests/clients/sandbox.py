"""Runs a client with a scratch home, dummy keys, no telemetry and none of our environment."""

import asyncio
import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path

from tests.support.proxy import KEY

HERE = Path(__file__).parent
INSTALLED = HERE.parents[1] / ".venv-clients"
PATIENCE_S = 180
"""Only so that a test that would hang fails."""

QUIET = {
    "DO_NOT_TRACK": "1",
    "NO_COLOR": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLINE_NO_AUTO_UPDATE": "1",
    "CLINE_SESSION_BACKEND_MODE": "local",  # Or it would leave a daemon running.
    "CLINE_TELEMETRY_DISABLED": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MSWEA_COST_TRACKING": "ignore_errors",  # The scripted model has no price.
    "MSWEA_SILENT_STARTUP": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "QWEN_TELEMETRY_ENABLED": "false",
    "QWEN_USAGE_STATISTICS_ENABLED": "false",
    "npm_config_offline": "true",
}


class Sandbox:
    """`dead_end` is an outbound proxy that refuses, for whatever else a client wants to reach."""

    def __init__(self, folder, proxy_url, dead_end):
        self.work, home = folder / "work", folder / "home"
        self.work.mkdir()
        home.mkdir()
        # Node looks for packages beside a script.
        drivers = shutil.copytree(HERE / "drivers", folder / "drivers")
        (drivers / "node_modules").symlink_to(INSTALLED / "node/node_modules")
        programs = (INSTALLED / "bin", INSTALLED / "node/node_modules/.bin", os.defpath)
        self._places = {"$DRIVERS": str(drivers), "$PROXY": proxy_url}
        self._environment = QUIET | {
            "HOME": str(home),
            "TMPDIR": str(home),
            "PATH": os.pathsep.join(map(str, programs)),
            "HTTP_PROXY": dead_end,
            "HTTPS_PROXY": dead_end,
            "NO_PROXY": "127.0.0.1",
            "OPENAI_API_KEY": KEY,
            "OPENAI_BASE_URL": f"{proxy_url}/v1",
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": proxy_url,
        }

    async def run(self, *command):
        """The exit status, and everything that was printed."""
        for name, place in self._places.items():
            command = [word.replace(name, place) for word in command]
        process = await asyncio.create_subprocess_exec(
            *command,
            cwd=self.work,
            env=self._environment,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            async with asyncio.timeout(PATIENCE_S):
                printed, _ = await process.communicate()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        print(printed.decode())
        return process.returncode, printed.decode()
