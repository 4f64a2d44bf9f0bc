"""Builds the `Situation` of a request from a transcript."""

from loopwarden.dialects.routes import CHAT
from loopwarden.supervision.runs import Position, Run, previous_length
from loopwarden.supervision.situation import Situation
from loopwarden.supervision.supervisor import Supervisor
from loopwarden.trajectory.attempts import AttemptReader
from loopwarden.trajectory.history import History, Reading, extend
from tests.support import transcripts

READING = Reading(AttemptReader())


def _raise(name, error):
    raise error


def situation(steps, policy=(), *, records=(), **facts):
    messages = transcripts.transcript(*steps)
    entries = extend(History(), CHAT.read(messages, 0, len(messages)), READING).entries
    supervisor = Supervisor(transcripts.policy(**dict(policy)), _raise)
    supervisor.advance(entries)
    return Situation(
        supervisor=supervisor,
        run=Run("run", "owner", "key", started=0, updated=0),
        records=dict(records),
        entries=entries,
        latest=entries[previous_length(entries) :],
        position=Position(len(entries), entries[-1].step, gained=1),
        now=2.0,
        **facts,
    )
