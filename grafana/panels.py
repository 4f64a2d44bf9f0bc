"""Three kinds of panel, and Grafana's JSON for each."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from string import ascii_uppercase
from typing import Any, ClassVar

Json = dict[str, Any]

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}

COLOURS = {
    "forward": "green",
    "notify": "light-blue",
    "nudge": "yellow",
    "withhold": "dark-yellow",
    "hand_off": "blue",
    "veto": "purple",
    "ask": "orange",
    "halt": "red",
    "ok": "green",
    "delivered": "green",
    "error": "red",
    "failed": "red",
    "dropped": "orange",
}
"""A series with one of these names has the same colour on every panel."""


class Unit(StrEnum):
    COUNT = "short"
    SHARE = "percentunit"
    SECONDS = "s"
    DOLLARS = "currencyUSD"
    BYTES = "bytes"
    PER_SECOND = "reqps"
    PER_MINUTE = "cpm"


@dataclass(frozen=True, slots=True)
class Link:
    title: str
    page: str
    """Of the console."""

    @property
    def url(self) -> str:
        return "${console:raw}/#/" + self.page


@dataclass(frozen=True, slots=True)
class Panel(ABC):
    title: str
    description: str
    queries: Mapping[str, str]
    """By legend. `{{label}}` in a legend stands for that label's value."""
    unit: Unit = Unit.COUNT
    empty: str = "None in this period"
    link: Link | None = None

    type: ClassVar[str]
    height: ClassVar[int] = 8
    instant: ClassVar[bool] = True

    @abstractmethod
    def _options(self) -> Json: ...

    @abstractmethod
    def _looks(self) -> Json: ...

    def json(self) -> Json:
        defaults = {"unit": self.unit, "min": 0, "noValue": self.empty, **self._looks()}
        if self.unit is Unit.SHARE and self.instant:
            defaults["max"] = 1
        if self.link:
            link = {"title": self.link.title, "url": self.link.url, "targetBlank": True}
            defaults["links"] = [link]
        return {
            "type": self.type,
            "title": self.title,
            "description": self.description,
            "datasource": DATASOURCE,
            "targets": [
                {
                    "refId": letter,
                    "datasource": DATASOURCE,
                    "expr": query,
                    "legendFormat": legend,
                    "instant": self.instant,
                    "range": not self.instant,
                }
                for letter, (legend, query) in zip(
                    ascii_uppercase, self.queries.items(), strict=False
                )
            ],
            "fieldConfig": {"defaults": defaults, "overrides": self._overrides()},
            "options": self._options(),
        }

    def _overrides(self) -> list[Json]:
        labels = {re.sub(r"[{}]", "", legend) for legend in self.queries}
        return [
            {
                "matcher": {"id": "byName", "options": name},
                "properties": [{"id": "color", "value": _fixed(colour)}],
            }
            for name, colour in COLOURS.items()
            if labels & {"action", "result"}
        ]


@dataclass(frozen=True, slots=True)
class Stat(Panel):
    """One figure."""

    colours: Sequence[tuple[float, str]] = field(default=(), kw_only=True)
    """Each colour applies from its value upward."""

    type = "stat"
    height = 4

    def _options(self) -> Json:
        return {
            "reduceOptions": _LATEST,
            "colorMode": "value",
            "graphMode": "none",
            "justifyMode": "auto",
            "orientation": "auto",
            "textMode": "value",
        }

    def _looks(self) -> Json:
        steps = [{"value": at, "color": colour} for at, colour in [(None, "text"), *self.colours]]
        return {"color": {"mode": "thresholds"}, "thresholds": {"mode": "absolute", "steps": steps}}


@dataclass(frozen=True, slots=True)
class Bars(Panel):
    """A bar for each series of one query."""

    type = "bargauge"

    def _options(self) -> Json:
        return {
            "reduceOptions": _LATEST,
            "displayMode": "basic",
            "orientation": "horizontal",
            "showUnfilled": True,
            "valueMode": "text",
            "minVizHeight": 16,
            "minVizWidth": 0,
        }

    def _looks(self) -> Json:
        # Without a display name, Grafana leaves a lone bar unnamed.
        (legend,) = self.queries
        name = re.sub(r"{{(\w+)}}", r"${__field.labels.\1}", legend)
        return {"color": _fixed("blue"), "displayName": name}


@dataclass(frozen=True, slots=True)
class Graph(Panel):
    """Series over time."""

    stacked: bool = field(default=False, kw_only=True)

    type = "timeseries"
    instant = False

    def _options(self) -> Json:
        return {
            "legend": {
                "showLegend": True,
                "displayMode": "list",
                "placement": "bottom",
                "calcs": [],
            },
            "tooltip": {"mode": "multi", "sort": "desc"},
        }

    def _looks(self) -> Json:
        custom = {
            "drawStyle": "line",
            "fillOpacity": 35 if self.stacked else 0,
            "showPoints": "auto",
            "stacking": {"mode": "normal" if self.stacked else "none", "group": "A"},
        }
        return {"color": {"mode": "palette-classic"}, "custom": custom}


_LATEST = {"calcs": ["lastNotNull"], "fields": "", "values": False}


def _fixed(colour: str) -> Json:
    return {"mode": "fixed", "fixedColor": colour}
