"""Runs `loopwarden check` on each configuration in a JSON list, and prints each one's error."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from command import COMMAND


def error_of(config):
    Path("loopwarden.yaml").write_text(json.dumps(config))
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as said:
        status = COMMAND.main(["check", "--config", "loopwarden.yaml"], standalone_mode=False)
    return f"{status}: {said.getvalue()}" if status else None


print(json.dumps([error_of(config) for config in json.loads(Path(sys.argv[1]).read_text())]))
