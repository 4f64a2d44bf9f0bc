"""One agent's run: its history, what the model does next, and what must become of it."""

import json
from dataclasses import dataclass

from tests.support import chat, histories
from tests.support.agent import tools_for
from tests.support.rules import new_id
from tests.support.scripts import ERROR, Move, call

KEYS = {name: f"dummy-{name}-key-of-the-soak" for name in ("open", "guarded", "remedied")}
STYLES = ("chat", "responses", "messages", "chained")
REMEDIES = ("withhold", "hand_off")
STRONG_MODEL = "strong"
STEPS = 14
STUCK_SHARE = 0.25
REFUSED = "was refused, and did not run"


@dataclass(frozen=True)
class Opening:
    """All that a run's first request holds. A fleet's runs share one, and so open byte for byte."""

    task: str
    style: str
    stream: bool
    key: str

    @classmethod
    def any(cls, rng):
        return cls(new_id("task"), rng.choice(STYLES), rng.random() < 0.5, rng.choice(list(KEYS)))


class Run:
    def __init__(self, opening, rng):
        self.opening, self.rng = opening, rng
        self.dialect = "responses" if opening.style == "chained" else opening.style
        self.begins_stuck = self.is_stuck = rng.random() < STUCK_SHARE
        self.cure = rng.choice((None, *REMEDIES)) if opening.key == "remedied" else None
        """The remedy that the model responds to."""
        self.items, self.stored = [chat.user(f"Ship {opening.task}.")], {}
        self.fields = {"tools": tools_for(self.dialect, deploy={}, read={})}
        self.ids, self.actions, self.nudges = set(), [], []

    def __str__(self):
        opening = self.opening
        kind = f"{opening.style}, stream={opening.stream}, {opening.key} key"
        return f"{opening.task} ({kind}, stuck={self.begins_stuck}, cure={self.cure})"

    def body(self):
        fields = {"stream": self.opening.stream, **self.fields}
        return json.dumps(histories.request(self.dialect, self.items, **fields)).encode()

    def move(self, seen):
        """The model's side."""
        if self.is_stuck and not self._is_cured_by(seen):
            return call("deploy", target="production")
        steps = len(self.actions)
        return call("read", path=f"{self.opening.task}/{steps}") if steps < STEPS else Move("Done.")

    def take(self, move, call_id, reply_id):
        """Adds the step that the model has taken, with its result."""
        (asked,) = move.calls
        self.is_stuck = asked.tool == "deploy"
        words = ("".join(self.rng.choices("abcdefghijklmnop", k=7)) for _ in range(10))
        result = ERROR if self.is_stuck else " ".join(words) * self.rng.choice((1, 10, 100))
        step = histories.step(self.dialect, [(call_id, asked.tool, asked.arguments, result)])
        if self.opening.style == "chained":
            self.items, self.fields["previous_response_id"] = step[1:], reply_id
        else:
            self.items += step

    def _is_cured_by(self, seen):
        if self.cure == "withhold":
            return "deploy" not in seen.tools or REFUSED in "".join(seen.texts[-2:])
        return self.cure == "hand_off" and seen.model == STRONG_MODEL
