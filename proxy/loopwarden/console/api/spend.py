"""What keys and trees of sub-agents have spent, and how a control group compares."""

from aiohttp import web
from msgspec.structs import asdict

from loopwarden.console.api import views
from loopwarden.console.wire import reply
from loopwarden.ledger import reports
from loopwarden.ledger.controls import Missing
from loopwarden.ledger.ledger import Ledger
from loopwarden.trajectory.usage import Spend

LONGEST_TASK = 200


class SpendRoutes:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/spend", self._today),
            web.get("/api/groups", self._groups),
            web.get("/api/runs/{id}/tree", self._tree),
        ]

    async def _today(self, request: web.Request) -> web.Response:
        totals = await reports.spent_today(self._ledger)
        return reply(
            {"keys": [{"key": key, "spend": _view(totals[key])} for key in sorted(totals)]}
        )

    async def _groups(self, request: web.Request) -> web.Response:
        compared = await reports.compare_groups(self._ledger)
        rows = [
            {"key": key} | {group.value: _side(side) for group, side in compared[key].items()}
            for key in sorted(compared)
        ]
        return reply({"keys": rows})

    async def _tree(self, request: web.Request) -> web.Response:
        """A flat list, each run before its children, so that no depth is too great to send."""
        ledger = self._ledger
        await ledger.flush()
        tree = await reports.tree_of(ledger, request.match_info["id"])
        if tree is None:
            raise Missing("There is no such run.")
        nodes = list(tree.walk())
        tasks = await reports.tasks_of(ledger, (node.run for node in nodes))
        runs = [
            views.run(node.run, tasks.get(node.run.id, "")[:LONGEST_TASK], node.spend)
            for node in nodes
        ]
        truncated = len(nodes) >= reports.LARGEST_TREE
        return reply({"runs": runs, "total": _view(tree.total), "truncated": truncated})


def _view(spend: Spend) -> views.View:
    return asdict(spend) | {"tokens": spend.tokens}


def _side(side: reports.Side) -> views.View:
    counts = {"runs": side.runs, "stalled": side.stalled, "ended": side.ended}
    return counts | {"after_stall": _view(side.after_stall)}
