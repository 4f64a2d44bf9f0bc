"""Properties of the body and stream readers, on seeded inputs. `make fuzz` tries many more."""

import json
import os
import random
import signal
from contextlib import contextmanager
from functools import cache

import pytest

from loopwarden.dialects.base import Saying
from loopwarden.dialects.bodies import Unreadable, as_object, dump, parse, parse_exactly
from loopwarden.dialects.editing import apply_edits
from loopwarden.dialects.events import EventParser
from loopwarden.dialects.metering import Edges, length_of, said_length, text_size
from loopwarden.dialects.reader import Reader
from loopwarden.dialects.routes import DIALECTS
from loopwarden.trajectory.edits import Nudge, Placement, Rewrite, anchor_of
from tests.faults import mutations

INPUTS = int(os.environ.get("FUZZ_INPUTS", 3_600))
"""Shared equally among three properties in three dialects."""
HANG_S = 10  # Of CPU time, for one input.
NUDGE = "[loopwarden] A nudge of the property tests."

pytestmark = pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)
good_reply = cache(mutations.reply)


def seeds():
    return range(-(-INPUTS // 9))


@contextmanager
def seeded(seed):
    def give_up(*_):
        raise TimeoutError("the input hangs")

    before = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, HANG_S)
    try:
        yield random.Random(seed)
    except Exception as error:
        error.add_note(f"The seed was {seed}.")
        raise
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def history_of(reader, dialect, raw):
    work = reader.read(dialect, raw, reader.reading("dummy-key"))
    try:
        while True:
            next(work)
    except StopIteration as done:
        history = done.value.history
        reader.kept = reader.remember(done.value, getattr(reader, "kept", None))
        return history
    except Unreadable:
        return None


def events_of(pieces):
    parser = EventParser()
    return [one for piece in pieces for one in parser.feed(piece)] + parser.finish()


def test_a_body_is_unreadable_or_can_be_read_edited_and_answered(dialect):
    warm, edited = Reader(), 0
    for seed in seeds():
        with seeded(seed) as rng:
            good = mutations.request(rng, dialect.name, rng.randint(1, 4), "Ship it. " * 60)
            items = good[dialect.history_field]
            history_of(
                warm, dialect, json.dumps(good | {dialect.history_field: items[:-2]}).encode()
            )
            raw = mutations.damaged_body(rng, good)
            history = history_of(warm, dialect, raw)
            assert history == history_of(Reader(), dialect, raw)
            assert 0 <= text_size(raw) <= len(raw)
            if history and history.entries:
                check_edits(rng, dialect, raw, history)
                check_answer(rng, dialect, parse(raw))
                edited += 1
    assert edited > len(seeds()) / 2


def check_edits(rng, dialect, raw, history):
    body, at = parse_exactly(raw), rng.randrange(len(history.entries))
    anchor, place = anchor_of(history.entries[at], False), history.places[at]
    nudge = Nudge(anchor=anchor, text=NUDGE, placement=rng.choice(list(Placement)))
    nudged = apply_edits(dialect, body, [(nudge, place)])
    assert dump(nudged).count(NUDGE.encode()) == 1
    rewritten = apply_edits(dialect, body, [(Rewrite(anchor=anchor, call=0, text=NUDGE), place)])
    assert dump(rewritten).count(NUDGE.encode()) <= 1
    rest = {dialect.history_field: None}
    assert json.dumps(parse_exactly(dump(nudged)) | rest) == json.dumps(body | rest)
    dump(dialect.scrub(dialect.items(body)))
    dump(dialect.without_calls(dialect.without_tools(body, lambda name: "delete" in name)))
    assert json.dumps(body) == json.dumps(parse_exactly(raw)), "an edit has changed its input"


def check_answer(rng, dialect, body):
    dialect.expects(body)
    saying = Saying("0", 1, NUDGE, *rng.choice([(), ("final", {"answer": NUDGE})]))
    reply = dialect.synthesise(body, saying)
    stream = b"".join(one.raw for one in dialect.stream(body, reply))
    assert dialect.replies(dialect.assemble(events_of([stream]))) == dialect.replies(reply)


def test_a_whole_reply_is_unreadable_or_can_be_metered_and_vetoed(dialect):
    calls = 0
    for seed in seeds():
        with seeded(seed) as rng:
            raw = mutations.damaged_body(rng, good_reply(dialect.name)[0])
            check_metering(dialect, [raw], streamed=False)
            try:
                reply = parse(raw)
            except Unreadable:
                continue
            calls += check_reply(dialect, reply)
    assert calls > len(seeds())


def test_a_stream_is_the_same_under_any_split_and_can_be_spliced(dialect):
    calls, opening = 0, dialect.synthesise({}, Saying("0", 1, ""))
    for seed in seeds():
        with seeded(seed) as rng:
            raw = mutations.damaged_stream(rng, good_reply(dialect.name)[1])
            pieces = mutations.pieces(rng, raw)
            events = events_of(pieces)
            assert events == events_of([raw])
            check_metering(dialect, pieces, streamed=True)
            calls += check_reply(dialect, dialect.assemble(events))
            splicer = dialect.splicer(opening)
            assert spliced(splicer, events, {}) == raw
            joined = splicer.keep_alive() + spliced(splicer, events, {"output_tokens": 3})
            check_reply(dialect, dialect.assemble(events_of([joined])))
    assert calls > len(seeds())


def spliced(splicer, events, spent):
    splicer.begin(spent)
    for one in events:
        splicer.is_call(one.data())
        splicer.is_ending(one, one.data())
    return b"".join(splicer.pass_on(one, one.data()) for one in events)


def check_metering(dialect, pieces, streamed):
    edges = Edges(dialect.call_marker)
    for piece in filter(None, pieces):
        edges.add(piece)
    usage = dialect.usage(edges.usage())
    assert min(usage.input, usage.output, said_length(edges, streamed)) >= 0


def check_reply(dialect, reply):
    """Returns the number of its calls."""
    dialect.usage(as_object(reply.get("usage")))
    assert length_of(dialect, reply) >= 0
    calls = 0
    for said, read in zip(dialect.said(reply), dialect.replies(reply), strict=True):
        results = dialect.results([(call, NUDGE) for call in read.calls], said)
        assert dump(results).count(NUDGE.encode()) == len(read.calls)
        calls += len(read.calls)
    return calls
