"""The parts that a supervised request meets, put together. They outlive a reload."""

from loopwarden.gateway.asking import Asker
from loopwarden.gateway.cut_offs import CutOffs
from loopwarden.gateway.editor import Editor
from loopwarden.gateway.forwarding import Forwarder
from loopwarden.gateway.guard import Guard
from loopwarden.gateway.halts import Halter
from loopwarden.gateway.holds import Holder
from loopwarden.gateway.hooks import Hooks
from loopwarden.gateway.judge import Judge
from loopwarden.gateway.limits import LimitAdviser
from loopwarden.gateway.pauses import Pauses
from loopwarden.gateway.recording.journal import Journal
from loopwarden.gateway.recording.spend import Accountant
from loopwarden.gateway.repairs import Repairs
from loopwarden.gateway.reviews import Reviews
from loopwarden.gateway.runs.locate import Placer
from loopwarden.gateway.runs.parents import Lineage
from loopwarden.gateway.runs.provider_history import Chaining
from loopwarden.gateway.runs.summaries import Summaries
from loopwarden.ledger.chains import Chains
from loopwarden.ledger.ledger import Ledger
from loopwarden.reviewer.consulting import Reviewer
from loopwarden.telemetry.logs import Lapses
from loopwarden.telemetry.metrics import Metrics


class Stages:
    def __init__(self, ledger: Ledger, metrics: Metrics, lapses: Lapses) -> None:
        # Keeping the record.
        self.journal = Journal(ledger, metrics)
        self.accountant = Accountant(ledger, metrics)
        editor = Editor(ledger, metrics)
        self.repairs = Repairs(ledger, editor, metrics)

        # Finding the run.
        chains = Chains(ledger)
        self.chaining = Chaining(chains)
        self.placer = Placer(ledger, self.chaining)
        self.summaries = Summaries(ledger)
        self.lineage = Lineage(ledger, chains)

        # Reaching the verdict. The reviewer comes last, since it may confirm another's halt.
        self.reviewer = Reviewer(ledger, metrics, self.accountant.cost)
        self.reviews = Reviews(ledger, self.reviewer, lapses)
        self.holder = Holder(ledger, self.journal, metrics)
        advisers = (LimitAdviser(ledger, self.accountant), self.reviews)
        self.judge = Judge(ledger, editor, self.holder, self.journal, lapses, advisers)

        # Carrying it out.
        asker = Asker(self.placer, self.journal, self.accountant, self.repairs, self.summaries)
        pauses = Pauses(ledger, self.journal, self.holder, self.judge, editor, asker)
        hooks = Hooks(self.journal, self.repairs, lapses)
        guard = Guard(ledger, self.journal, self.judge, pauses, hooks)
        halter = Halter(ledger, asker, self.chaining, self.summaries)
        cut_offs = CutOffs(asker, self.repairs)
        self.forwarder = Forwarder(asker, pauses, guard, halter, self.chaining, cut_offs)
