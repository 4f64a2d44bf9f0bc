"""Joins logged requests into runs, in any order and across files.

Requests wait in a temporary database, which SQLite deletes, so a log may be larger than memory.
"""

import pickle
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from typing import NamedTuple

from loopwarden.replay.conversations import Conversation, LoggedRequest
from loopwarden.trajectory.history import said_in
from loopwarden.trajectory.messages import Instructions, Message, Output, Reply
from loopwarden.trajectory.text import fingerprint

_SCHEMA = """
    CREATE TABLE requests (asked REAL, length INTEGER, body BLOB);
    CREATE TABLE runs (
        run INTEGER PRIMARY KEY, link TEXT, awaits TEXT, calls TEXT, call_id TEXT, reply_id TEXT,
        trace TEXT, answered REAL, body BLOB
    );
    CREATE INDEX runs_by_link ON runs (link, trace);
    CREATE INDEX runs_by_awaits ON runs (awaits, trace);
    CREATE INDEX runs_by_calls ON runs (calls, trace);
    CREATE INDEX runs_by_call_id ON runs (call_id, trace);
    CREATE INDEX runs_by_reply_id ON runs (reply_id, trace);
    CREATE TABLE additions (run INTEGER, body BLOB);
    CREATE INDEX additions_by_run ON additions (run);
    CREATE TABLE links (link TEXT PRIMARY KEY) WITHOUT ROWID;
"""


@dataclass(frozen=True, slots=True)
class _Tip:
    """Where a run stands after its latest request."""

    run: int
    reply: Reply | None
    steps: tuple[int, ...]
    """A hash of each of its steps, with the results as they were first seen."""


class _Addition(NamedTuple):
    request: LoggedRequest
    """With only the messages that are new to its run."""
    copied: int = 0
    unseen: int = 0


class Joiner:
    def __init__(self) -> None:
        self.requests = 0
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)

    def add(self, request: LoggedRequest) -> None:
        # A system prompt may hold the time of day.
        messages = [one for one in request.messages if not isinstance(one, Instructions)]
        body = pickle.dumps(replace(request, messages=list(messages)))
        self._db.execute(
            "INSERT INTO requests VALUES (?, ?, ?)", (request.asked, len(messages), body)
        )
        self.requests += 1

    def join(self) -> Iterator[None]:
        """Yields after each request. Where a log has no times, shorter histories come first."""
        order = self._db.execute("SELECT rowid FROM requests ORDER BY asked, length, rowid")
        for row in order:
            (body,) = self._db.execute("SELECT body FROM requests WHERE rowid = ?", row).fetchone()
            self._place(pickle.loads(body))
            yield

    def conversations(self) -> Iterator[tuple[Conversation, int]]:
        """Each run, and how many requests it was joined from."""
        rows = self._db.execute("SELECT run, body FROM additions ORDER BY run, rowid")
        for _, group in groupby(rows, lambda row: row[0]):
            additions = [pickle.loads(body) for _, body in group]
            yield _conversation(additions), len(additions)

    def close(self) -> None:
        self._db.close()

    def _place(self, request: LoggedRequest) -> None:
        messages = request.messages
        links = list(accumulate(map(_digest, messages), _linked, initial=""))
        replies = [at for at, one in enumerate(messages) if isinstance(one, Reply)]
        tip, gained = self._find(request, links, replies)
        steps = (*(tip.steps if tip else ()), *_steps(gained))
        addition = _Addition(replace(request, messages=gained))
        if tip is None:
            shared = (n for n, at in enumerate(replies, 1) if self._was_sent(links[at]))
            addition = addition._replace(copied=max(shared, default=0))
        elif replies and not request.parent:
            shown = set(_steps(messages))
            gone = (number for number, step in enumerate(steps, 1) if step not in shown)
            addition = addition._replace(unseen=max(gone, default=0))

        run = tip.run if tip else self._db.execute("INSERT INTO runs DEFAULT VALUES").lastrowid or 0
        reply = request.reply
        keys = links[-1], _awaited(links[-1], reply), _calls(reply)
        call_id = reply.calls[0].id if reply and reply.calls else None
        body = pickle.dumps(_Tip(run, reply, steps))
        row = (run, *keys, call_id, request.reply_id, request.trace, request.answered, body)
        self._db.execute("REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        self._db.execute("INSERT INTO additions VALUES (?, ?)", (run, pickle.dumps(addition)))
        self._db.execute("INSERT OR IGNORE INTO links VALUES (?)", (links[-1],))

    def _find(
        self, request: LoggedRequest, links: Sequence[str], replies: Sequence[int]
    ) -> tuple[_Tip | None, list[Message]]:
        """The run that a request goes on with, and the messages that it adds."""
        messages = request.messages
        if request.parent or not replies:
            tip = self._chained(request)
            if tip or request.parent:
                return tip, [tip.reply, *messages] if tip and tip.reply else messages
        if not replies:  # Agents open alike, so only a try that failed is taken up again.
            return self._tip("awaits", _awaited(links[-1], None), request), messages
        for at in reversed(replies):
            if tip := self._tip("awaits", _awaited(links[at], messages[at]), request):
                return tip, messages[at:]
        last = replies[-1]
        # The client has trimmed or rewritten the history, but not the calls that it was given.
        if tip := self._tip("calls", _calls(messages[last]), request):
            return tip, messages[last:]
        if tip := self._tip("link", links[-1], request):  # It was sent again.
            return tip, []
        # The reply was not logged, or the client has respelt it.
        tip = self._tip("link", links[last], request)
        return tip, messages[last:] if tip else messages

    def _chained(self, request: LoggedRequest) -> _Tip | None:
        """For a request that holds only what is new, since the provider keeps the history."""
        if request.parent and (tip := self._tip("reply_id", request.parent, request)):
            return tip
        answered = (one.call_id for one in request.messages if isinstance(one, Output))
        tips = (self._tip("call_id", call_id, request) for call_id in answered if call_id)
        return next(filter(None, tips), None)

    def _tip(self, column: str, value: str | None, request: LoggedRequest) -> _Tip | None:
        """Prefers a run of the same trace. One that is still waiting for its reply is another's."""
        query = f"SELECT body FROM runs WHERE {column} = ? AND NOT ifnull(answered > ?, 0)"
        # Callbacks note the end of a request a little late.
        before = request.asked and request.asked + 1
        found = (
            self._db.execute(f"{query} AND trace = ?", (value, before, request.trace)).fetchone()
            or self._db.execute(query, (value, before)).fetchone()
        )
        tip: _Tip | None = pickle.loads(found[0]) if found else None
        return tip

    def _was_sent(self, link: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM links WHERE link = ?", (link,)).fetchone())


def _conversation(additions: Sequence[_Addition]) -> Conversation:
    first = additions[0]
    conversation = Conversation(first.request.name)
    conversation.copied = first.copied
    tries: list[LoggedRequest] = []
    for request, _, unseen in additions:
        is_resend = tries and not any(isinstance(one, Reply) for one in request.messages)
        if not is_resend:
            number = conversation.replies + 1
            conversation.extend(request.messages)
            _note(conversation, number, tries)
            tries = []
            step = conversation.steps[-1]
            step.resumed, step.unseen = request.asked, unseen
            step.ended = None if step.rest else request.asked
        tries.append(request)
    if reply := next((one.reply for one in reversed(tries) if one.reply), None):
        conversation.add(reply)
        _note(conversation, conversation.replies, tries)
    return conversation


def _note(conversation: Conversation, number: int, tries: Sequence[LoggedRequest]) -> None:
    """Gives a step the times and the bills of the requests that asked for it."""
    if tries:
        step = conversation.steps[number]
        step.asked, step.answered = tries[0].asked, tries[-1].answered
        step.bills = [one.bill for one in tries if one.bill]


def _digest(message: Message) -> int:
    return said_in(message) if isinstance(message, Reply) else fingerprint(message.text)


def _linked(link: str, digest: int) -> str:
    return f"{fingerprint(link, digest):x}"


def _awaited(link: str, reply: Message | None) -> str:
    """What the next request of a run opens with."""
    return _linked(link, _digest(reply) if reply else 0)


def _calls(reply: Message | None) -> str | None:
    has_ids = isinstance(reply, Reply) and any(call.id for call in reply.calls)
    return _awaited("", reply) if has_ids else None


def _steps(messages: Sequence[Message]) -> list[int]:
    steps: list[int] = []
    for message in messages:
        if isinstance(message, Reply):
            steps.append(_digest(message))
        elif steps and isinstance(message, Output):
            steps[-1] = fingerprint(message.text, steps[-1])
    return steps
