"""The released settings, as its JSON Schema lists them and its `check` takes them."""

import json

from tests.release.comparing import missing
from tests.release.versions import TODAY

URL = "http://127.0.0.1:9/v1"
"""`check` connects to nothing."""
DIGEST = "a" * 64
ANY_NAME, ITEM = "default", 0

SAMPLES = {
    "null": [None],
    "boolean": [True, False],
    "integer": [7, 100_000],
    "number": [0.5, 7, 100_000],
    "string": [
        "default",
        "none",
        "stop",
        "SOME_NAME",
        "delete_*",
        URL,
        "http://127.0.0.1:9",
        DIGEST,
    ],
    "array": [[]],
    "object": [{}],
}
BESIDE = {
    ("upstreams", ANY_NAME): {"base_url": URL},
    ("keys", ITEM): {"name": "ci", "sha256": DIGEST},
    ("prices", ANY_NAME): {"input": 1, "output": 1},
    ("console", "tokens", ITEM): {"name": "desk", "sha256": DIGEST},
    ("webhooks", ITEM): {"url": URL},
    ("policies", ANY_NAME, "watchers", "reviewer"): {"upstream": "default", "model": "small"},
}
"""What a section needs, whichever of its settings is tried."""


def settings(version):
    """Each place in a configuration, with each schema that a value there may follow."""
    schema = json.loads((version.root / "docs/config.schema.json").read_text())

    def walk(node, path):
        yield path, node
        if "$ref" in node:
            yield from walk(schema["$defs"][node["$ref"].rpartition("/")[2]], path)
        for choice in node.get("anyOf", ()):
            yield from walk(choice, path)
        for name, child in node.get("properties", {}).items():
            yield from walk(child, (*path, name))
        for keyword, step in (("items", ITEM), ("additionalProperties", ANY_NAME)):
            if isinstance(node.get(keyword), dict):
                yield from walk(node[keyword], (*path, step))

    return list(walk(schema, ()))


def values(node):
    yield from (node[name] for name in ("default", "minimum", "maximum") if name in node)
    yield from node.get("enum", ())
    if "enum" not in node:
        kinds = node.get("type", [])
        for kind in [kinds] if isinstance(kinds, str) else kinds:
            yield from SAMPLES[kind]


def config_with(path, value):
    while path:
        *rest, step = path
        path = tuple(rest)
        beside = {} if step == "url_env" else BESIDE.get(path, {})
        value = [value] if step == ITEM else {**beside, step: value}
    return value


def test_every_value_that_the_release_took_is_still_taken(release, tmp_path):
    tries = [(at, config_with(at, one)) for at, node in settings(release) for one in values(node)]
    (tmp_path / "tries.json").write_text(json.dumps([config for _, config in tries]))
    old, new = (one.ask("check_each", "tries.json", home=tmp_path) for one in (release, TODAY))
    taken = [path for (path, _), error in zip(tries, old, strict=True) if not error]
    assert any(old), "`check` refuses nothing"
    assert {path for path, _ in tries} - {*taken, *BESIDE} == set(), "these need better samples"
    assert [error for before, error in zip(old, new, strict=True) if error and not before] == []


def defaults(version):
    """A list may grow, and the words that a model is told may be improved."""
    for path, node in settings(version):
        default = node.get("default", {})
        if not isinstance(default, dict) and "wording" not in path:
            for one in default if isinstance(default, list) else [default]:
                yield ".".join(map(str, path)), json.dumps(one)


def test_the_defaults_are_the_same(release):
    old = set(defaults(release))
    assert ("policies.default.watchers.budget.rounds", "1000") in old
    assert missing(old, defaults(TODAY)) == []
