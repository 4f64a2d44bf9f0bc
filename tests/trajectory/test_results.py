import json

import pytest

from loopwarden.trajectory.failures import Cause
from loopwarden.trajectory.results import read_result
from loopwarden.trajectory.status import Status

each = pytest.mark.parametrize


def read(text, flagged=False, key=""):
    return read_result(text if isinstance(text, str) else json.dumps(text, indent=1), flagged, key)


@each(
    ("text", "headline"),
    [
        ("Error: the pump is dry", "Error: the pump is dry"),
        ({"error": "pump dry"}, "pump dry"),
        ({"error": {"code": 7, "message": "pump dry"}}, "pump dry"),
        ({"errors": [{"message": "pump dry"}], "data": None}, "pump dry"),
        ({"ok": False}, ""),
        ({"success": False, "message": "pump dry"}, "pump dry"),
        ({"is_error": True, "content": "pump dry"}, "pump dry"),
        ({"isError": True, "content": [{"type": "text", "text": "pump dry"}]}, "pump dry"),
        ({"content": [{"type": "text", "text": "Error: pump dry"}]}, "Error: pump dry"),
        ({"status": 500, "detail": "pump dry"}, "500 pump dry"),
        ("<returncode>1</returncode>\n<output>\npump dry\n</output>", "pump dry"),
        ({"returncode": 1, "output": "pump dry\n"}, "pump dry"),
        ("pump dry\nexit code 1", "pump dry"),
        ("pump dry\n[Command failed with exit code 1]", "pump dry"),
        ("[stderr] ------\n[stderr] pump dry\n\nExit code: 2", "pump dry"),
        ("Chunk ID: 9a\nWall time: 1 s\nProcess exited with code 1\nOutput:\npump dry", "pump dry"),
        (
            'Script completed\nWall time 0.1 seconds\nOutput:\n{"exit_code":1,"output":"pump dry"}',
            "pump dry",
        ),
        ("Traceback (most recent call last):\n  File 'p.py'\nOSError: dry", "OSError: dry"),
        ("zsh: command not found: pump", "zsh: command not found: pump"),
        ("cat: p: No such file or directory\n", "cat: p: No such file or directory"),
        ("no such file: pump.txt", "no such file: pump.txt"),
        ("File not found: pump.txt", "File not found: pump.txt"),
        ("An error occurred in the tool.", "An error occurred in the tool."),
        ("Call id: call_2\nError:\nThe code failed at line 1", "The code failed at line 1"),
        ("Ошибка: насос сухой", "Ошибка: насос сухой"),
    ],
)
def test_each_spelling_of_a_failure_is_read_and_its_telling_line_quoted(text, headline):
    assert read(text).failure.headline == headline


def test_a_dialects_flag_makes_a_failure_of_any_text():
    assert read("pump dry").failure is None
    assert read("pump dry", flagged=True).failure.headline == "pump dry"


@each(
    "text",
    [
        "",
        {"error": None, "litres": 4},
        {"ok": True},
        {"errors": [], "data": {}},
        {"errors": ["row 3 is blank"], "imported": 90},
        {"returncode": 0, "output": "Error: is how this file begins"},
        "<returncode>0</returncode>\n<output>No such file</output>",
        "def pump():\n    raise ValueError('error: not found')\n" * 20,
        "errors.py\nmain.py",
        "0 errors, 0 warnings",
    ],
)
def test_content_that_was_read_well_is_no_failure(text):
    assert read(text).failure is None


@each(
    ("text", "cause"),
    [
        ("Error: HTTP 401", Cause.ACCESS),
        ("Error: your token has expired", Cause.ACCESS),
        ({"status": 429}, Cause.RATE_LIMIT),
        ("Error: upstream returned 503", Cause.TRANSIENT),
        ("Error: `depth` is required", Cause.ARGUMENTS),
        ("Error: the text to replace was not found", Cause.ARGUMENTS),
        ("Error: order 403 not found", Cause.NOT_FOUND),
        ("Error: division by zero in line 429", Cause.OTHER),
        ("Error: that berth already exists", Cause.ALREADY),
        ("Ошибка: нужен другой насос", Cause.OTHER),
    ],
)
def test_a_failure_is_known_by_what_it_needs(text, cause):
    assert read(text).failure.cause is cause


def test_a_headline_is_one_short_line_with_no_key_in_it():
    key = "dummy-key-of-the-tests"
    headline = read(f"Error: \x1b[31m{key} is refused " + "again " * 99, key=key).failure.headline
    assert headline.startswith("Error: [31m[redacted] is refused")
    assert len(headline) <= 160


@each(
    ("one", "other"),
    [
        ("at 2026-03-01T10:00:01.5Z", "at 2026-03-02T11:30:59.25Z"),
        ("[09:15:02] ready", "[19:45:33] ready"),
        ("3 passed in 0.52s", "3 passed in 12.1s"),
        ("real\t0m0.004s", "real\t0m1.250s"),
        ('{"duration_ms": 5}', '{"duration_ms": 512}'),
        ('{"created": 1772359201}', '{"created": 1772359299}'),
        ("refused (retry 2 of 9)", "refused (retry 3 of 9)"),
        ("pid=91", "pid=40213"),
        ("Request-Id: a1c", "Request-Id: x9z"),
        ("Chunk ID: 4e431d", "Chunk ID: 77aa01"),
        ("/tmp/tmpa8f_k2xq/out", "/tmp/tmpzzqhwmrt/out"),
        ("<Pump at 0x7f3a9c0012d0>", "<Pump at 0x7f11bb00ffe8>"),
        ("bash: line 12: pump: oops", "bash: line 140: pump: oops"),
        ("6f1c2a9e-0b7d-4c55-9a31-2e8f7d6c5b4a", "0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d"),
    ],
)
def test_noise_makes_no_result_different(one, other):
    assert read(one).fingerprint == read(other).fingerprint


@each(
    ("one", "other"),
    [
        ("41% done", "42% done"),
        ("3 failed in 0.5s", "2 failed in 0.5s"),
        ('{"id": 1041}', '{"id": 1042}'),
        ('{"order_id": "A17"}', '{"order_id": "A18"}'),
        ("cursor=0a1b2c3d4e5f60718293", "cursor=9f8e7d6c5b4a39281706"),
        ("commit 0a1b2c3d4e5f60718293", "commit 9f8e7d6c5b4a39281706"),
        ("due 2026-03-01", "due 2026-03-02"),
        ("pump.py, line 12", "pump.py, line 14"),
        ("balance 12345678901234567890", "balance 12345678901234567891"),
        ("/tmp/north.csv", "/tmp/south.csv"),
        ("/tmp/report_north.csv", "/tmp/report_south.csv"),
        ("mask 0x1f", "mask 0x2f"),
    ],
)
def test_what_has_meaning_is_not_masked(one, other):
    assert read(one).fingerprint != read(other).fingerprint


@each(
    ("text", "status"),
    [
        ({"status": "in_progress"}, Status.WAITING),
        ({"status": "missing"}, Status.SILENT),
        ("Running shoes, size 9", Status.SILENT),
        ({"status": "completed", "log": "waiting for disk"}, Status.ENDED),
        ("(12 lines omitted)", Status.STUB),
        ("Removed the old valve.", Status.SILENT),
    ],
)
def test_a_result_says_whether_the_work_goes_on(text, status):
    assert read(text).status is status
