"""The manual says what the product does."""

import re

import jsonschema
import pytest
from ruamel.yaml import YAML

from docs.generate import DOCS, editors_schema, generated, metrics_table, settings_tables
from loopwarden.config.loading import load
from loopwarden.telemetry.metrics import Metrics
from loopwarden.trajectory.entries import Attempt
from loopwarden.trajectory.steps import Step
from loopwarden.watchers.table import INFORMED, WATCHERS

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
EXAMPLES = [
    example
    for page in PAGES
    for example in re.findall(r"```yaml\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
]
SHORTHANDS = "keys:\nledger:\npolicies:\n  a:\n  b: {mode: false, watchers: {repeat: false}}\n"


def test_generated_files_are_current():
    stale = [path.name for path, text in generated().items() if path.read_text("utf-8") != text]
    assert not stale, "run `make docs`"


def test_every_watcher_and_metric_is_listed():
    assert set(re.findall(r"### `policies.NAME.watchers.(\w+)`", settings_tables())) == {
        *WATCHERS,
        *INFORMED,
    }
    exported = {one.name for one in Metrics().registry.collect() if "loopwarden" in one.name}
    assert set(re.findall(r"^\| `(\w+?)(?:_total)?`", metrics_table(), re.MULTILINE)) == exported


@pytest.mark.parametrize("text", [*EXAMPLES, SHORTHANDS], ids=lambda text: text.split(":")[0])
def test_examples_load_and_suit_the_schema(text, tmp_path):
    (tmp_path / "example.yaml").write_text(text, "utf-8")
    assert "default" in load(tmp_path / "example.yaml").policies
    jsonschema.validate(YAML().load(text), editors_schema())


def test_the_schema_refuses_a_misspelt_setting():
    with pytest.raises(jsonschema.ValidationError, match="'time' was unexpected"):
        jsonschema.validate(
            {"policies": {"a": {"watchers": {"repeat": {"time": 3}}}}}, editors_schema()
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def anchors_in(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    headings = re.findall(r"(?m)^#+ (.+)", prose)
    return {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_heading(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text("utf-8"))
    targets = [(page.parent / (name or page.name), anchor) for name, anchor in links]
    assert [f"{one.name}#{at}" for one, at in targets if at not in anchors_in(one)] == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)\)", PAGES[0].read_text("utf-8")))
    assert {page.name for page in PAGES[1:]} - listed == set()


def test_the_architecture_names_real_files():
    named = re.findall(r"`(\w+/\w+\.py)`", (DOCS / "architecture.md").read_text("utf-8"))
    assert named
    assert [name for name in named if not (DOCS.parent / "proxy/loopwarden" / name).exists()] == []


def test_the_example_watcher_works():
    page = (DOCS / "architecture.md").read_text("utf-8")
    example = {"__name__": __name__}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], example)
    watcher = example["Flood"](example["FloodSettings"](calls=3))
    few, many = (Step(1, (), True, attempts=(Attempt("read", 1, 1),) * n) for n in (2, 3))
    assert watcher.see(few) is None
    assert watcher.see(many).sentence() == "One reply made 3 calls."
