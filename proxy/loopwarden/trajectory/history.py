"""Digests a conversation's messages into entries, one reply or prompt at a time.

No entry depends on a later message, so a `History` that ends before a reply can be kept and
extended. Links and marks do not depend on any setting: a run keeps its identity, and an edit its
anchor, whatever becomes of the policy.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from loopwarden.trajectory import intent, prompts, speakers
from loopwarden.trajectory.allowance import read_request
from loopwarden.trajectory.attempts import AttemptReader, paired
from loopwarden.trajectory.calls import plain_json, written_action
from loopwarden.trajectory.entries import Attempt, Entry, Result
from loopwarden.trajectory.halts import is_halt
from loopwarden.trajectory.messages import (
    ATTACHMENT,
    Call,
    Instructions,
    Message,
    Output,
    Prompt,
    Reply,
    is_synthetic,
)
from loopwarden.trajectory.packing import sealed, to_append_to
from loopwarden.trajectory.prompts import Author
from loopwarden.trajectory.speakers import Setting
from loopwarden.trajectory.speech import read_speech, without_reasoning
from loopwarden.trajectory.text import encode, fingerprint
from loopwarden.trajectory.tuning import UNTUNED, Tuning
from loopwarden.trajectory.wrappers import without_reminders


class Place(Struct, frozen=True, gc=False):
    """Where an entry lies in the request's list of messages."""

    first: int
    last: int
    cut: int | None = None
    """Where its text ends, if more has been appended to the same message."""


class History(Struct, frozen=True):
    entries: Sequence[Entry] = ()
    places: Sequence[Place | None] = ()
    """One for each entry; None where the provider keeps it and the request does not hold it."""
    link: int = 0
    native: bool = False
    """Whether the agent has made a real tool call."""
    has_our_ids: bool = True
    """False if the request is known to hold no id that we made up."""
    has_halts: bool = False
    """Whether any entry is `ours`."""

    @property
    def steps(self) -> int:
        return self.entries[-1].step if self.entries else 0


@dataclass(frozen=True, slots=True)
class Reading:
    """What reading needs besides the messages."""

    attempts: AttemptReader
    key: str = ""
    tuning: Tuning = UNTUNED

    def read(self, call: Call, output: Output | None = None) -> Attempt:
        return self.attempts.read(call, output, self.key, self.tuning)


def extend(history: History, messages: Iterable[Message], reading: Reading) -> History:
    builder = _Builder(history, reading)
    for message in messages:
        builder.add(message)
    return builder.finish()


def before_message(history: History, at: int) -> History:
    """The history as it was before the reply that begins at `at`."""
    count = bisect_left(history.places, at, key=lambda place: place.first if place else -1)
    entries = history.entries[:count]
    native = history.native and any(entry.attempts and not entry.author for entry in entries)
    has_halts = history.has_halts and any(entry.ours for entry in entries)
    places = history.places[:count]
    return History(entries, places, entries[-1].link, native, history.has_our_ids, has_halts)


def relinked(history: History, link: int) -> History:
    """The same history after other instructions, whose hash is `link`."""
    entries = []
    for entry in history.entries:
        if entry.author is None:
            link = _link_of_reply(entry.raw_mark or entry.mark, entry.outcome, link)
        else:
            link = _link_of_prompt(entry.outcome, link)
        entries.append(replace(entry, link=link))
    return replace(history, entries=tuple(entries), link=link)


def _link_of_reply(raw_mark: int, outcome: int, before: int) -> int:
    return fingerprint(f"{raw_mark} {outcome}", before)


def _link_of_prompt(outcome: int, before: int) -> int:
    return fingerprint(str(outcome), before)


class _Builder:
    def __init__(self, history: History, reading: Reading) -> None:
        self.reading = reading
        self.entries = to_append_to(history.entries)
        self.places = to_append_to(history.places)
        self.link = history.link
        self.native = history.native
        self.has_halts = history.has_halts
        self.reply: Reply | None = None
        self.outputs: list[Output] = []
        self.action: str | None = None

    def add(self, message: Message) -> None:
        match message:
            case Output():
                self.outputs.append(message)
            case Reply():
                self._close_reply()
                self.reply = message
            case Prompt():
                self._close_reply()
                self._add_prompt(message)
            case Instructions() if not self.entries and self.reply is None:
                self.link = fingerprint(message.text, self.link)

    def finish(self) -> History:
        self._close_reply()
        entries, places = sealed(self.entries), sealed(self.places)
        return History(entries, places, self.link, self.native, has_halts=self.has_halts)

    def _close_reply(self) -> None:
        reply, outputs = self.reply, self.outputs
        self.reply, self.outputs = None, []
        if reply is None:
            if not outputs:
                return
            # The provider keeps the calls, in a chain that we have not seen, or they were trimmed.
            reply = Reply(outputs[0].at, "")
        words = without_reasoning(reply.text)
        mark = raw_mark = _mark(words, reply.calls)
        if words != reply.text:
            raw_mark = _mark(reply.text, reply.calls)
        attempts = tuple(self.reading.read(*pair) for pair in paired(reply.calls, outputs))
        outcome = 0
        for output in outputs:
            outcome = fingerprint(output.text, outcome)
        self.link = _link_of_reply(raw_mark, outcome, self.link)
        ours = _is_ours(reply, self.reading.tuning)
        speaks = not (reply.calls or outputs or ours)
        self.native |= bool(reply.calls)
        self.has_halts |= ours
        self.action = written_action(reply.text) if speaks and not self.native else None
        self.entries.append(
            Entry(
                step=self._step() + 1,
                part=0,
                link=self.link,
                mark=mark,
                outcome=outcome,
                attempts=attempts,
                raw_mark=0 if raw_mark == mark else raw_mark,
                said=said_in(reply),
                speech=read_speech(reply.text) if speaks else None,
                ours=ours,
            )
        )
        self.places.append(Place(reply.at, outputs[-1].at if outputs else reply.at))

    def _add_prompt(self, prompt: Prompt) -> None:
        start = 0
        for cut in (*prompts.split_appended(prompt.text), None):
            text = prompt.text[start:cut]
            outcome = fingerprint(text)
            self.link = _link_of_prompt(outcome, self.link)
            if start or self._follows_dropped_reply(text):
                self.entries.append(self._dropped_step(text, outcome))
            else:
                self.entries.append(self._prompt_entry(text, outcome))
            self.places.append(Place(prompt.at, prompt.at, cut))
            self.action = None
            start = (cut or 0) + 1

    def _follows_dropped_reply(self, text: str) -> bool:
        return bool(self.entries) and self._answered() and prompts.is_rejection(text)

    def _answered(self) -> bool:
        last = self.entries[-1]
        return last.author is not None or (last.speech is None and not last.ours)

    def _dropped_step(self, text: str, outcome: int) -> Entry:
        """A step of which the framework has kept nothing but its own error message."""
        attempt = self.reading.read(Call("", "", ""), Output(0, "", text, flagged=True))
        return Entry(
            step=self._step() + 1,
            part=0,
            link=self.link,
            mark=outcome,
            outcome=outcome,
            author=Author.TOOL,
            attempts=(attempt,),
        )

    def _prompt_entry(self, text: str, outcome: int) -> Entry:
        recent = self.entries[-speakers.RECENT :] or [Entry(0, 0, 0, 0)]
        last = recent[-1]
        setting = Setting(self.entries[: speakers.RECENT], recent, self.action is not None)
        template = speakers.template_of(text, setting.follows_results)
        author = speakers.author_of(text, template, setting, self.reading.tuning.automatic_prompts)
        entry = Entry(
            step=last.step,
            part=last.part + 1,
            link=self.link,
            mark=last.mark,
            raw_mark=last.raw_mark,
            outcome=outcome,
            author=author,
            template=template,
        )
        if author is Author.PERSON:
            times, asked = read_request(without_reminders(text))
            recurs = speakers.recurs(template, setting) and not last.ours
            return replace(entry, asked_times=times, asked=asked, recurs=recurs)
        if author is Author.TOOL:
            attempt = self.reading.read(Call("", "", self.action or ""), Output(0, "", text))
            entry = replace(entry, attempts=(attempt,))
        elif author is Author.FRAMEWORK and setting.follows_results:
            paused = intent.reports_pause(text)
            entry = replace(entry, caption=self._caption(text), reports_pause=paused)
        speech = last.speech
        cut_off = speech is not None and (speech.unfinished or prompts.says_cut_off(text))
        return replace(entry, ours=last.ours, cut_off=cut_off)

    def _caption(self, text: str) -> Result | None:
        result = self.reading.read(Call("", "", ""), Output(0, "", text)).result
        return replace(result, lines=b"", failure=None) if result and result.size else None

    def _step(self) -> int:
        return self.entries[-1].step if self.entries else 0


def said_in(reply: Reply) -> int:
    """A hash by which a reply is known when its client sends it back. 0 if it shows nothing."""
    spelt = [f"{call.id} {call.tool} {plain_json(call.arguments)}" for call in reply.calls]
    text = "".join(spelt) or without_reasoning(reply.text)
    if not text or (ATTACHMENT in text and not spelt):  # A reference stands in for a reply.
        return 0
    return xxh3_64_intdigest(encode(text).translate(None, b" \t\r\n"))


def _mark(text: str, calls: Sequence[Call]) -> int:
    mark = fingerprint(text)
    for call in calls:
        tool = call.tool.removeprefix(f"{call.toolset}.") if call.toolset else call.tool
        mark = fingerprint(f"{call.id}\0{tool}\0{call.arguments}", mark)
    return mark


def _is_ours(reply: Reply, tuning: Tuning) -> bool:
    if reply.calls:
        return all(is_synthetic(call.id) for call in reply.calls)
    return is_halt(reply.text, tuning.halt_message)
