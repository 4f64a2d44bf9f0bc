import json

import pytest

from loopwarden.console.api.fields import fields_of


@pytest.mark.parametrize(
    ("arguments", "fields"),
    [
        (r'{"to": "Zo\u00eb\nB"}', [("to", "Zoë\nB")]),
        ('{"n": 5, "n": 9000.10}', [("n", "5"), ("n", "9000.10")]),
        (
            '{"a": [{"b": null}, []], "a.b": ""}',
            [("a[0].b", "null"), ("a[1]", "[]"), ('"a.b"', '""')],
        ),
        (r'{"\ud800": "\ud800"}', [(r'"\ud800"', "?")]),
    ],
)
def test_arguments_are_decoded_and_nothing_is_lost(arguments, fields):
    assert [(one.name, one.value) for one in fields_of(arguments)] == fields


@pytest.mark.parametrize(
    "arguments",
    ["ls -l", "[1]", "{}", '{"a": "cut…', json.dumps({"a": [0] * 201}), '{"a":' * 5000],
    ids=["text", "list", "empty", "cut", "wide", "deep"],
)
def test_what_cannot_be_laid_out_whole_has_no_fields(arguments):
    assert fields_of(arguments) == []
