"""The `loopwarden` command, found as an installer finds it: by its entry in `pyproject.toml`."""

import os
import tomllib
from pathlib import Path
from pkgutil import resolve_name

from typer.main import get_command

_project = tomllib.loads((Path(os.environ["PACKAGE"]).parents[1] / "pyproject.toml").read_text())
COMMAND = get_command(resolve_name(_project["project"]["scripts"]["loopwarden"]))
