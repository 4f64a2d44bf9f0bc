"""Read-only reports: spend by key and by tree of runs, the control group, and the policies."""

from collections.abc import Callable
from functools import partial

from aiohttp import web

from loopwarden.config.settings import DEFAULT, UNKNOWN, Settings
from loopwarden.console.api import schema, views
from loopwarden.console.http import json_response
from loopwarden.console.scope import SCOPE, scoped
from loopwarden.ledger import index, reports
from loopwarden.ledger.controls import Missing
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision.policy import Policy
from loopwarden.supervision.runs import Group

LONGEST_TASK = 200
_total = partial(views.build, schema.SpendTotal)


class ReportRoutes:
    def __init__(self, ledger: Ledger, settings: Callable[[], Settings]) -> None:
        self._ledger = ledger
        self._settings = settings

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/spend", self._today),
            web.get("/api/groups", self._groups),
            web.get("/api/runs/{id}/tree", self._tree),
            web.get("/api/policies", self._policies),
        ]

    @scoped
    async def _today(self, request: web.Request) -> web.Response:
        totals = await reports.spent_today(self._ledger)
        keys = filter(request[SCOPE].has_key, sorted(totals))
        rows = [schema.KeySpend(key, _total(totals[key])) for key in keys]
        return json_response({"keys": rows})

    @scoped
    async def _groups(self, request: web.Request) -> web.Response:
        compared = await reports.compare_groups(self._ledger, request[SCOPE].has_run)
        rows = [
            schema.KeyGroups(key, _group(sides[Group.TREATED]), _group(sides[Group.CONTROL]))
            for key, sides in sorted(compared.items())
        ]
        return json_response({"keys": rows})

    async def _tree(self, request: web.Request) -> web.Response:
        """List a run and its sub-agents, parents first. The list is flat, so any depth encodes."""
        ledger = self._ledger
        await index.catch_up(ledger, index.BATCHES_FOR_A_LIST)
        tree = await reports.tree_of(ledger, request.match_info["id"])
        if tree is None:
            raise Missing("There is no such run.")
        nodes = list(tree.walk())
        tasks = await reports.tasks_of(ledger, (node.run for node in nodes))
        found = await index.findings_of(ledger, [node.run for node in nodes])
        runs = []
        for node in nodes:
            task = tasks.get(node.run.id, "")[:LONGEST_TASK]
            runs.append(views.run(node.run, task, node.spend, found.get(node.run.id)))
        truncated = len(nodes) >= reports.LARGEST_TREE
        return json_response(schema.RunTree(runs, _total(tree.total), truncated))

    @scoped
    async def _policies(self, request: web.Request) -> web.Response:
        settings = self._settings()
        keys = [views.build(schema.KeyView, key) for key in settings.keys]
        if settings.unknown_keys == "pass":
            keys.append(
                schema.KeyView(UNKNOWN, policy=DEFAULT, upstream=DEFAULT, policies=(DEFAULT,))
            )
        scope, policies = request[SCOPE], settings.policies
        if scope.keys:
            keys = [key for key in keys if scope.has_key(key.name)]
            policies = {name: policies[name] for key in keys for name in key.policies}
        return json_response(schema.PolicyList(keys, policies, Policy(), settings.transcripts))


def _group(side: reports.Side) -> schema.GroupTotals:
    return views.build(schema.GroupTotals, side, after_stall=_total(side.after_stall))
