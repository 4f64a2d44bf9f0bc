import gzip
import io
import json

import pytest

from loopwarden.replay import files
from loopwarden.replay.files import BadLine, Recorded, read_runs

RUN = {"id": "ёлка", "messages": [{"role": "user", "content": "one\u2028line"}]}
LINE = json.dumps(RUN, ensure_ascii=False)
TWO = f"{LINE}\n{LINE}\n"


def read(data):
    return list(read_runs(io.BufferedReader(io.BytesIO(data))))


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (TWO.encode(), [1, 2]),
        (TWO.rstrip().encode(), [1, 2]),
        (TWO.encode("utf-8-sig"), [1, 2]),
        (TWO.encode("utf-8-sig") * 2, [1, 2, 3, 4]),
        (TWO.encode("utf-16"), [1, 2]),
        (TWO.replace("\n", "\r\n").encode(), [1, 2]),
        (f"\n{LINE}\n \t\n\n{LINE}\n\n".encode(), [2, 5]),
        (gzip.compress(TWO.encode("utf-8-sig"), mtime=0), [1, 2]),
        (("\n" + json.dumps(RUN, indent=2)).replace("\n", "\r\n").encode("utf-8-sig"), [2]),
    ],
)
def test_runs_are_read_however_the_file_was_saved(data, lines):
    assert read(data) == [Recorded(line, RUN) for line in lines]


@pytest.mark.parametrize("bad", [b'{"messages": [', b"[1]", b"words", b'{"id": "\xff"}'])
def test_a_bad_line_is_numbered_and_the_rest_are_read(bad):
    first, second, third = read(b"\n".join([LINE.encode(), bad, LINE.encode()]))
    assert (first, third) == (Recorded(1, RUN), Recorded(3, RUN))
    assert (type(second), second.line) == (BadLine, 2)


def test_an_empty_file_is_an_error():
    assert read(b"\n") == [BadLine(1, "the file is empty")]


def test_an_archive_that_is_cut_short_says_so():
    last = read(gzip.compress(TWO.encode() * 500)[:-12])[-1]
    assert "cannot be read from here on" in last.cause


def test_a_line_that_is_too_long_to_hold_is_skipped(monkeypatch):
    monkeypatch.setattr(files, "LONGEST_RUN", 200)
    skipped, kept = read(f"{'x' * 900}\n{LINE}\n".encode())
    assert "longer than" in skipped.cause
    assert kept == Recorded(2, RUN)


@pytest.mark.parametrize("indent", [None, 1])
def test_a_list_is_read_an_item_at_a_time(monkeypatch, indent):
    monkeypatch.setattr(files, "_CHUNK", 16)
    monkeypatch.setattr(files, "LONGEST_RUN", 400)
    found = read(json.dumps([RUN] * 50, indent=indent).encode())
    assert [one.body for one in found] == [RUN] * 50
    assert found[-1].line == (2 + 49 * 9 if indent else 1)


def test_a_list_that_is_cut_short_keeps_its_whole_items():
    first, second = read(json.dumps([RUN, RUN]).encode()[:-9])
    assert (first, type(second)) == (Recorded(1, RUN), BadLine)
