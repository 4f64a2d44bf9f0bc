import hashlib

import pytest

from loopwarden.config import keys
from loopwarden.config.loading import load
from loopwarden.config.problems import ConfigError

FILE = f"""\
# Our settings
policies:
  trial: {{mode: shadow}}   # for now
keys:
    # Runs at night
    - name: café
      sha256: "{"a" * 64}"

# Last of all
unknown_keys: reject
"""


def add(path, name="new", policy="default"):
    keys.add(path, name, "sk-dummy", policy, "default")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_adding_and_removing_a_key_leaves_the_file_as_it_was(written, newline, encoding):
    path = written(FILE.replace("\n", newline), encoding)
    before = path.read_bytes()
    add(path, policy="trial")
    added = load(path).keys[1]
    assert (added.policy, added.sha256) == ("trial", hashlib.sha256(b"sk-dummy").hexdigest())
    assert b"sk-dummy" not in path.read_bytes()
    keys.remove(path, "new")
    assert path.read_bytes() == before


@pytest.mark.parametrize("text", ["", "# Note", "keys:", "keys: []  # Note", "ledger: {max_mb: 5}"])
def test_a_first_key_finds_its_place(written, text):
    path = written(text)
    add(path)
    assert [key.name for key in load(path).keys] == ["new"]
    assert path.read_text().count("# Note") == text.count("# Note")


@pytest.mark.parametrize("saved", ["café", "cafe\u0301"])
@pytest.mark.parametrize("typed", ["café", "cafe\u0301"])
def test_removing_a_key_keeps_the_comments_however_its_accent_is_spelt(written, saved, typed):
    path = written(FILE.replace("café", saved))
    keys.remove(path, typed)
    assert load(path).keys == ()
    assert path.read_text("utf-8").count("#") == FILE.count("#")


@pytest.mark.parametrize(
    ("text", "change", "cause"),
    [
        (FILE, lambda path: add(path, "cafe\u0301"), "an earlier key has the same one"),
        (FILE, lambda path: add(path, "unknown"), "stands for keys that are not listed"),
        (FILE, lambda path: add(path, policy="trail"), "did you mean `trial`"),
        (FILE, lambda path: keys.remove(path, "cafe"), "did you mean `café`"),
        ("", lambda path: keys.remove(path, "one"), "there are none"),
        (f"keys: [{{name: a, sha256: {'a' * 64}}}]", add, "on lines of its own"),
    ],
    ids=range(6),
)
def test_a_refused_change_leaves_the_file_alone(written, text, change, cause):
    path = written(text)
    with pytest.raises(ConfigError, match=cause):
        change(path)
    assert path.read_text("utf-8") == text
