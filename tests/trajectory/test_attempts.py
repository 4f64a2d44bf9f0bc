"""Whatever a call and its output hold, the attempt can be stored, and has no key in it."""

import json

import pytest
from msgspec import msgpack

from loopwarden.trajectory.attempts import AttemptReader
from loopwarden.trajectory.entries import Attempt
from loopwarden.trajectory.messages import Call, Output

KEY = "QZXJ" * 10


def stored(arguments, output):
    attempt = AttemptReader().read(Call("a", "click", arguments), Output(0, "a", output), KEY)
    data = msgpack.encode(attempt)
    assert msgpack.decode(data, type=Attempt) == attempt
    return data


@pytest.mark.parametrize(
    ("arguments", "output"),
    [
        ('{"x": true, "y": false}', "ok"),
        (json.dumps({"x": 10**30, "y": 1}), "exit code " + "9" * 5_000),
        (json.dumps({"\ud800": "half a pair \ud800"}), "Error: \ud800"),
        ("{}", '{"output": "a", "more": ' + "[" * 1_000 + "]" * 1_000 + "}"),
        (json.dumps({f"note{n}": "one two three" for n in range(5_000)}), "ok"),
    ],
    ids=["booleans", "huge numbers", "lone surrogates", "deep nesting", "many fields"],
)
def test_odd_input_is_stored_small_and_read_back(arguments, output):
    assert len(stored(arguments, output)) < 2_000


def test_no_part_of_the_key_is_kept_wherever_a_text_is_cut():
    for gap in range(150, 450, 5):
        command = json.dumps({"command": f"login\n{' ' * gap}{KEY}"})
        assert b"QZXJ" not in stored(command, f"Error:{' ' * gap}{KEY}{' ' * 900}.")
