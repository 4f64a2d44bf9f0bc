"""`make docs`: rewrites the JSON Schema, and each table between a page's `generated` marks."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from prometheus_client.metrics import MetricWrapperBase
from typer.main import get_command

from loopwarden.cli.main import app
from loopwarden.config.settings import Settings
from loopwarden.telemetry.metrics import Family, Metrics
from loopwarden.watchers.table import INFORMED, WATCHERS

DOCS = Path(__file__).parent
Schema = dict[str, Any]

_MARKED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def editors_schema() -> Schema:
    """The settings' schema, with the shorthands that the file also takes."""
    schema = Settings.model_json_schema()
    sections = schema["$defs"]
    for section in (schema, *sections.values()):
        if "properties" in section and "required" not in section:
            section["type"] = ["object", "null"]
    for settings in (*(watcher.Settings for watcher in WATCHERS.values()), *INFORMED.values()):
        sections[settings.__name__]["type"] = ["object", "boolean", "null"]
    for name in ("Rule", "TimeoutOutcomes", "TranscriptSettings"):
        sections[name]["type"] = ["object", "string", "null"]
    for part in schema["properties"].values():
        if part.get("type") in ("object", "array"):
            part["type"] = [part["type"], "null"]
    sections["Mode"] = {"enum": [*sections["Mode"]["enum"], False]}  # YAML 1.1's `off`.
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def settings_tables() -> str:
    schema = Settings.model_json_schema()
    return "\n".join(_without_repeats(_sections("", schema, {}, schema["$defs"])))


def _without_repeats(parts: Iterable[str]) -> Iterator[str]:
    """Where a section has the same table as an earlier one, it names that section instead."""
    heading, first_seen = "", dict[str, str]()
    for part in parts:
        if part.startswith("### "):
            heading = part.removeprefix("### ").strip()
        elif part.startswith("| ") and first_seen.setdefault(part, heading) != heading:
            yield f"It has the same settings as {first_seen[part]}.\n"
            continue
        yield part


def _sections(path: str, section: Schema, defaults: Schema, named: Schema) -> Iterator[str]:
    rows, inner = [], list[str]()
    for name, field in section["properties"].items():
        if found := _section_in(field, named):
            suffix, nested = found
            own = field.get("default") if not suffix else None
            if "description" in field:
                nested = {**nested, "description": field["description"]}
            inner += _sections(f"{path}.{name}{suffix}".lstrip("."), nested, own or {}, named)
            continue
        default = defaults.get(name, field.get("default"))
        shown = "required" if name in section.get("required", ()) else _value(default)
        rows.append((f"`{name}`", _kind(field, named), shown, field.get("description", "")))
    if rows:
        yield f"### `{path}`\n" if path else "### Top level\n"
        if about := section.get("description"):
            yield f"{about}\n"
        yield _table(("Setting", "Type", "Default", "Meaning"), rows)
    yield from inner


def _section_in(field: Schema, named: Schema) -> tuple[str, Schema] | None:
    """The section that a field holds, and how a path goes on to reach it."""
    field = _resolved(field, named)
    if "properties" in field:
        return "", field
    ways = [(".NAME", field.get("additionalProperties")), ("[]", field.get("items"))]
    for suffix, held in (*ways, *(("", choice) for choice in field.get("anyOf", ()))):
        if isinstance(held, dict) and (found := _section_in(held, named)):
            return suffix + found[0], found[1]
    return None


def _resolved(field: Schema, named: Schema) -> Schema:
    return {**named[field["$ref"].rpartition("/")[2]], **field} if "$ref" in field else field


def _kind(field: Schema, named: Schema) -> str:
    field = _resolved(field, named)
    if "anyOf" in field:
        return " or ".join(_kind(one, named) for one in field["anyOf"] if one.get("type") != "null")
    if "enum" in field or "const" in field:
        return ", ".join(map(_value, field.get("enum") or [field["const"]]))
    if "items" in field:
        return f"list of {_kind(field['items'], named)}"
    bounds = (f"{sign} {field[bound]}" for bound, sign in _BOUNDS.items() if bound in field)
    return " ".join((field.get("format") or field.get("type", "any"), *bounds))


def _value(value: object) -> str:
    if value is None or value == "":
        return ""
    if isinstance(value, list):
        return ", ".join(map(_value, value))
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def options_table() -> str:
    commands: Any = get_command(app)
    rows = (
        (_value(option.opts[0]), _value(option.envvar), _value(option.default), option.help)
        for option in commands.commands["serve"].params
    )
    return _table(("Option", "Variable", "Default", "Meaning"), rows)


def metrics_table() -> str:
    rows = []
    for held in vars(Metrics()).values():
        metric = held._metric if isinstance(held, Family) else held
        if isinstance(metric, MetricWrapperBase):
            (family,) = metric.describe()
            name = family.name + ("_total" if family.type == "counter" else "")
            labels = _value(list(metric._labelnames))
            rows.append((_value(name), family.type, labels, family.documentation))
    return _table(("Metric", "Type", "Labels", "Meaning"), rows)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return (
            f"| {' | '.join(' '.join(cell.split()).replace('|', '&#124;') for cell in cells)} |\n"
        )

    return "".join(map(line, (headings, ["---"] * len(headings), *rows)))


TABLES: dict[str, Callable[[], str]] = {
    "settings": settings_tables,
    "options": options_table,
    "metrics": metrics_table,
}


def generated() -> dict[Path, str]:
    """What each file should hold."""
    pages = {
        page: _MARKED.sub(
            lambda mark: f"{mark[1]}{TABLES[mark[2]]()}{mark[3]}", page.read_text("utf-8")
        )
        for page in DOCS.glob("*.md")
    }
    return {**pages, DOCS / "config.schema.json": json.dumps(editors_schema(), indent=2) + "\n"}


if __name__ == "__main__":
    for path, text in generated().items():
        if not path.exists() or path.read_text("utf-8") != text:
            path.write_text(text, "utf-8")
