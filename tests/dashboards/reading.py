"""The committed dashboards, read as Grafana would read them."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
DEPLOYED = ROOT / "deploy" / "prometheus"

DASHBOARDS = {
    path.stem: json.loads(path.read_text())
    for path in sorted((ROOT / "grafana" / "dashboards").glob("*.json"))
}
PANELS = {
    f"{name}/{panel['title']}": panel
    for name, dashboard in DASHBOARDS.items()
    for panel in dashboard["panels"]
    if panel["type"] != "row"
}
VARIABLE = re.compile(r"\$\{?(\w+)")


def metrics_in(text):
    return set(re.findall(r"\bloopwarden_\w+", text))
