"""A dashboard: its variables, and its panels on Grafana's grid."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from grafana.panels import DATASOURCE, Json, Link, Panel

COLUMNS = 24
SCHEMA_VERSION = 39
TAG = "loopwarden"
CONSOLE_URL = "http://127.0.0.1:4101"

Line = Sequence[Panel]
"""Panels side by side, of equal width."""


@dataclass(frozen=True, slots=True)
class Variable:
    """Chooses among the values of a label."""

    label: str
    title: str
    series: str
    everything: str | None = ".*"
    """What "All" stands for. With None, it is the values on offer and no others."""

    def json(self) -> Json:
        return {
            "type": "query",
            "name": self.label,
            "label": self.title,
            "datasource": DATASOURCE,
            "query": f"label_values({self.series}, {self.label})",
            "refresh": 2,  # Whenever the period changes.
            "sort": 1,
            "multi": True,
            "includeAll": True,
            "current": {"text": "All", "value": "$__all"},
            **({"allValue": self.everything} if self.everything else {}),
        }


# `up` and `process_*` are shared with other programs, so "All" must not match every job.
JOB = Variable("job", "Job", "loopwarden_store_up", everything=None)
KEY = Variable("key", "Key", 'loopwarden_open_holds{job=~"$job"}')


@dataclass(frozen=True, slots=True)
class Dashboard:
    name: str
    title: str
    description: str
    variables: Sequence[Variable]
    rows: Mapping[str, Sequence[Line]]
    """By the question that each answers."""

    def json(self) -> Json:
        source = {"type": "datasource", "name": "datasource", "label": "Data source"}
        console = {"type": "textbox", "name": "console", "label": "Console", "query": CONSOLE_URL}
        variables = [
            source | {"query": "prometheus"},
            *(variable.json() for variable in self.variables),
            console | {"current": {"text": CONSOLE_URL, "value": CONSOLE_URL}},
        ]
        home = Link("Console", "")
        return {
            "uid": f"{TAG}-{self.name}",
            "title": self.title,
            "description": self.description,
            "tags": [TAG],
            "schemaVersion": SCHEMA_VERSION,
            "editable": True,
            "graphTooltip": 1,  # One crosshair for all panels.
            "refresh": "30s",
            "time": {"from": "now-1h", "to": "now"},
            "timezone": "browser",
            "links": [
                {"type": "dashboards", "title": "Dashboards", "tags": [TAG], "keepTime": True},
                {"type": "link", "title": home.title, "url": home.url, "targetBlank": True},
            ],
            "templating": {"list": variables},
            "panels": [{"id": number, **one} for number, one in enumerate(self._placed(), 1)],
        }

    def _placed(self) -> Iterator[Json]:
        top = 0
        for question, lines in self.rows.items():
            place = {"x": 0, "y": top, "w": COLUMNS, "h": 1}
            yield {
                "type": "row",
                "title": question,
                "collapsed": False,
                "gridPos": place,
                "panels": [],
            }
            top += 1
            for line in lines:
                width, height = COLUMNS // len(line), max(panel.height for panel in line)
                for index, panel in enumerate(line):
                    place = {"x": index * width, "y": top, "w": width, "h": height}
                    yield panel.json() | {"gridPos": place}
                top += height
