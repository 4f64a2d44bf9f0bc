"""Writes each dashboard's JSON."""

import json
from pathlib import Path

from grafana.agents import AGENTS
from grafana.proxy import PROXY

FOLDER = Path(__file__).parent / "dashboards"


def files() -> dict[Path, str]:
    return {
        FOLDER / f"{dashboard.name}.json": json.dumps(dashboard.json(), indent=2) + "\n"
        for dashboard in (AGENTS, PROXY)
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, "utf-8")
