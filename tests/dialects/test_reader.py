"""A reader that knows how a request begins reads it as a fresh one does."""

import json
import random

import pytest

from loopwarden.dialects import reader as module
from loopwarden.dialects.bodies import HUGE, parse
from loopwarden.dialects.metering import text_size
from loopwarden.dialects.reader import Reader
from loopwarden.dialects.routes import CHAT, DIALECTS, MESSAGES, RESPONSES
from tests.support import chat

LAYOUTS = {"compact": {"separators": (",", ":")}, "spaced": {}, "indented": {"indent": 2}}
TEXTS = ("Error: no such file", "Carry on.", '"}],', "naïve ☃", "Observation:\n42", "notes " * 99)


def read(reader, dialect, raw):
    work = reader.read(dialect, raw, reader.reading("dummy-key"))
    while True:
        try:
            next(work)
        except StopIteration as done:
            reader.kept = reader.remember(done.value, getattr(reader, "kept", None))
            return done.value.body, done.value.history, done.value.text_size


def assert_read_alike(warm, dialect, body, **layout):
    raw = json.dumps(body, **layout).encode()
    assert read(warm, dialect, raw) == read(Reader(), dialect, raw)


def exchange(dialect, name, arguments, result):
    if dialect is CHAT:
        return chat.step(name, "read", result, **arguments)
    if dialect is MESSAGES:
        use = {"type": "tool_use", "id": name, "name": "read", "input": arguments}
        answer = {"type": "tool_result", "tool_use_id": name, "content": result}
        return [{"role": "assistant", "content": [use]}, chat.user([answer])]
    asked = {"name": "read", "arguments": json.dumps(arguments)}
    return [
        {"type": "function_call", "call_id": name, **asked},
        {"type": "function_call_output", "call_id": name, "output": result},
    ]


def grown(dialect, items, rng):
    text = rng.choice(TEXTS)
    step = exchange(dialect, f"call_{len(items)}", {"path": rng.choice("ab")}, text)
    said = {"role": "assistant", "content": text}
    others = [
        [*items, said, chat.user(rng.choice(TEXTS))],
        [*items, said],
        [*items, step[0]],
        [*items, step[1]],
        [*items, chat.user(text)],
        [*items, {"role": "system", "content": text}],
        [*items, {"type": "unheard_of"}],
        [*items[:1], *items[3:], *step],
        [*items[:-1], chat.user(text)],
        [{"role": "system", "content": text}, *items[1:], *step],
        [{"role": "system", "content": text}, *items, *step],
        [*items[:-3], chat.user(text), *items[-2:], *step],
        items,
    ]
    return rng.choice(others) if rng.random() < 0.5 else items + step


@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_warm_and_cold_agree(dialect, layout, monkeypatch):
    parsed, whole, parse = [], 0, module.parse
    monkeypatch.setattr(module, "parse", lambda raw: parsed.append(raw) or parse(raw))
    for seed in range(12):
        rng, warm, items = random.Random(seed), Reader(), [chat.user(TEXTS[-1])]
        for step in range(20):
            items = grown(dialect, items, rng)
            body = {"model": rng.choice(("m", "model")), dialect.history_field: items, "seed": step}
            assert_read_alike(warm, dialect, body, ensure_ascii=seed % 2, **LAYOUTS[layout])
            whole += parsed[-2] == parsed[-1]
    assert whole < 180, "few beginnings were recognised, so little was compared"


def test_a_string_input_that_grows_is_not_taken_for_a_list():
    warm = Reader()
    for text in ("x" * 999, "x" * 999 + ", and more"):
        assert_read_alike(warm, RESPONSES, {"input": text})


def test_a_known_beginning_may_turn_out_to_be_part_of_a_chain():
    warm, items = Reader(), [chat.user(TEXTS[-1])]
    assert_read_alike(warm, RESPONSES, {"input": items})
    items += exchange(RESPONSES, "call_1", {}, "Done.")
    assert_read_alike(warm, RESPONSES, {"input": items, "previous_response_id": "resp_1"})


def test_another_field_that_begins_like_the_history_is_not_taken_for_it():
    warm, first = Reader(), chat.user(TEXTS[-1])
    for length in range(40):
        items = [first, chat.user("x" * length)]
        for _ in range(2):
            assert_read_alike(warm, CHAT, {"copy": [first, chat.user("," * 99)], "messages": items})


def test_a_huge_body_is_parsed_to_the_same_values():
    numbers = [2**64, 2**64 - 1, -(2**63), -(2**63) - 1, 10**30, 1.5, 1e22, True, None, "☃"]
    raw = json.dumps({"a": [numbers, {"b": 2**70}], "c": 2**70}).encode()
    assert repr(parse(raw + b" " * HUGE)) == repr(parse(raw))


MARKER = {"cache_control": {"type": "ephemeral"}}


def marked(item):
    content = item["content"]
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return item | {"content": [*blocks[:-1], blocks[-1] | MARKER]}


def with_markers(items, *places):
    return [marked(one) if at - len(items) in places else one for at, one in enumerate(items)]


def with_stubs(items):
    old = [one | {"content": "[omitted]"} if "tool_call_id" in one else one for one in items[:-10]]
    return old + items[-10:]


def with_system(items):
    return [{"role": "system", "content": f"It is {len(items) / 7}."}, *items]


HABITS = {
    "a moving marker": (MESSAGES, lambda items: {"messages": with_markers(items, -1)}),
    "two markers": (CHAT, lambda items: {"messages": with_markers(items, -1, -3)}),
    "a changing prompt": (MESSAGES, lambda items: {"system": "." * len(items), "messages": items}),
    "a changing system message": (CHAT, lambda items: {"messages": with_system(items)}),
    "a changing system item": (RESPONSES, lambda items: {"input": with_system(items)}),
    "a passing reminder": (CHAT, lambda items: {"messages": [*items, chat.user("Be brief.")]}),
    "old results stubbed": (CHAT, lambda items: {"messages": with_stubs(items)}),
    "a long tail": (CHAT, lambda items: {"messages": items, "tools": [{"about": "x" * 300_000}]}),
}


@pytest.mark.parametrize("habit", HABITS)
def test_only_the_latest_steps_are_parsed_whatever_the_clients_habit(habit, monkeypatch):
    dialect, body_of = HABITS[habit]
    warm, items, parsed = Reader(), [chat.user(TEXTS[-1])], []
    monkeypatch.setattr(module, "parse", lambda raw: parsed.append(raw) or parse(raw))
    for step in range(16):
        items += exchange(dialect, f"call_{step}", {"n": step}, f"{step} {TEXTS[-1]}")
        raw = json.dumps(body_of(items)).encode()
        outcome = read(warm, dialect, raw)
    assert parsed[-1].count(b'"read"') <= {"two markers": 3, "old results stubbed": 6}.get(habit, 2)
    assert outcome == read(Reader(), dialect, raw)


def test_images_that_a_bookmark_covers_still_count_as_a_page_each():
    warm, items = Reader(), [chat.user(TEXTS[-1])]
    image = {"type": "image", "source": {"data": "A" * 50_000}}
    for step in range(4):
        items += exchange(MESSAGES, f"call_{step}", {}, [image])
        raw = json.dumps({"messages": with_markers(items, -1)}).encode()
        assert read(warm, MESSAGES, raw)[2] == text_size(raw) < 6_000 * (step + 1)
