"""Adds, revokes and removes keys in the configuration file, keeping its comments and layout."""

import hashlib
import json
import re
import secrets
import shutil
import tempfile
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from loopwarden.config.access import composed
from loopwarden.config.loading import read_document, validate
from loopwarden.config.problems import ConfigError, Problem, unknown
from loopwarden.config.settings import DEFAULT

# Whole lines are added and removed, because a YAML writer moves or drops the comments that are
# next to a change. The result is parsed and compared before it replaces the file.

_LINE_END = re.compile(r"\r\n?|\n")
_HEADING = re.compile(r"""^(["']?keys["']?\s*:)\s*(?:\[\s*\]|~|null)?(?=\s*(?:#|$))""")


def new_key() -> str:
    return f"lw-{secrets.token_urlsafe(32)}"


def digest(key: str) -> str:
    return hashlib.sha256(key.encode("utf-8", "surrogateescape")).hexdigest()


def add(path: Path, name: str, key: str, policy: str, upstream: str, expires: str = "") -> None:
    """Add a key to the file, and make the file if there is none."""
    file = _KeyFile(path)
    chosen = {"policy": policy, "upstream": upstream}
    entry = {"name": name, "sha256": digest(key)} | {
        field: value for field, value in chosen.items() if value != DEFAULT
    }
    if expires:
        entry["expires"] = expires
    fields = ", ".join(f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in entry.items())
    indent = "  "
    if file.keys:
        first, end = file.span(len(file.keys) - 1)
        indent = file.lines[first].partition("-")[0]
    elif "keys" in file.document:
        heading = file.document.lc.key("keys")[0]
        file.lines[heading] = _HEADING.sub(r"\1", file.lines[heading])
        end = heading + 1
    else:
        file.lines.append("keys:")
        end = len(file.lines)
    file.lines.insert(end, f"{indent}- {{{fields}}}")
    file.save([*file.keys, entry])


def remove(path: Path, name: str) -> None:
    file = _KeyFile(path)
    index = file.index(name)
    first, end = file.span(index)
    file.lines[first:end] = filter(_is_comment, file.lines[first:end])
    file.save(file.keys[:index] + file.keys[index + 1 :])


def revoke(path: Path, name: str) -> None:
    """Mark a key as refused. It stays listed, since a key that is not listed may pass."""
    file = _KeyFile(path)
    index = file.index(name)
    entry = file.keys[index]
    if "revoked" in entry:
        row, column = entry.lc.value("revoked")
        line = file.lines[row]
        file.lines[row] = line[:column] + re.sub(
            r"""["']?\w+["']?""", "true", line[column:], count=1
        )
    else:
        row, column = entry.lc.key("sha256")
        before, after = file.lines[row][:column], file.lines[row][column:]
        if entry.fa.flow_style():
            file.lines[row] = f"{before}revoked: true, {after}"
        else:
            file.lines[row : row + 1] = [f"{before}revoked: true", " " * column + after]
    file.save([*file.keys[:index], {**entry, "revoked": True}, *file.keys[index + 1 :]])


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


class _KeyFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.document: Any = read_document(path) if path.exists() else {}
        validate(self.document, path)
        self.keys: list[Any] = list(self.document.get("keys") or ())
        try:
            self.text = path.read_bytes().decode() if path.exists() else ""
        except UnicodeDecodeError:
            raise ConfigError(path, [Problem((), "must be saved as UTF-8 to be edited")]) from None
        self.lines = _LINE_END.split(self.text)
        if not self.lines[-1]:
            self.lines.pop()

    def index(self, name: str) -> int:
        name, names = composed(name), [composed(key["name"]) for key in self.keys]
        if name not in names:
            raise ConfigError(self.path, [Problem((name,), unknown("key", name, names))])
        return names.index(name)

    def span(self, index: int) -> tuple[int, int]:
        """The lines of one key: from its dash to the last that is indented further."""
        first = self.document["keys"].lc.item(index)[0]
        while first and not self.lines[first].lstrip().startswith("-"):
            first -= 1
        depth, end = self.lines[first].find("-"), first + 1
        for number, line in enumerate(self.lines[end:], end):
            if line.strip() and not _is_comment(line):
                if line[: depth + 1].strip():
                    break
                end = number + 1
        return first, end

    def save(self, keys: list[Any]) -> None:
        wanted = {**self.document, "keys": keys}
        validate(wanted, self.path)
        newline = first[0] if (first := _LINE_END.search(self.text)) else "\n"
        text = newline.join([*self.lines, ""])
        if not _parses_to(text, wanted):
            cause = "write the list with each key on lines of its own, beginning with `-`"
            raise ConfigError(self.path, [Problem(("keys",), cause)], self.document)
        try:
            _replace(self.path.resolve(), text.encode())
        except OSError as error:
            problem = Problem((), f"cannot be written: {error.strerror}")
            raise ConfigError(self.path, [problem]) from None


def _parses_to(text: str, wanted: dict[str, Any]) -> bool:
    try:
        found = YAML().load(text)
    except YAMLError:
        return False
    return {**found, "keys": list(found.get("keys") or ())} == wanted


def _replace(path: Path, content: bytes) -> None:
    """Replace the file in one move, so that a server never reloads half of the file."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as scratch:
        scratch.write(content)
    if path.exists():
        shutil.copymode(path, scratch.name)
    Path(scratch.name).replace(path)
