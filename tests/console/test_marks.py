"""Marking findings, and the lines of policy that a wrong one offers."""

import json

import pytest
from ruamel.yaml import YAML

from loopwarden.supervision.adjustments import merged
from tests.support.scripts import call
from tests.support.transcripts import did, said, transcript
from tests.support.week import report

DENIED = "Error: permission denied for /srv/app"
PODS = "kubectl get pods -l 'app in (a.b, c)' # [*]"


def loop(*calls, laps=10):
    return [did(tool, result, **fields) for _ in range(laps) for tool, result, fields in calls]


CASES = {
    "a poll through a shell": (
        loop(("Bash", "api-1 0/1", {"why": "Look", "command": PODS})),
        {"tools": {"polling": ["status", {"tool": "sh", "matches": "^ls"}]}},
        ["polling", "polling", "watchers"],
    ),
    "an error": (loop(("get[0]*", DENIED, {"id": 7})), {}, ["exempt", "watchers"]),
    "a cycle": (
        loop(("left", "Nothing here.", {}), ("right", "Nor here.", {}), laps=6),
        {},
        ["polling", "watchers"],
    ),
    "talk": ([said("I will do that now.", "")] * 8, {}, ["watchers"]),
    "a budget": (
        [did("read", f"Chapter {name}", path=name) for name in "abcd"],
        {"watchers": {"budget": {"rounds": 2, "action": "halt"}}},
        ["watchers"],
    ),
}


async def findings_of(proxy, steps, key):
    run = (await proxy.send_each(transcript(*steps), key=key))[-1].run
    return run, (await proxy.api(f"runs/{run}")).body["findings"]


@pytest.mark.parametrize("case", CASES)
async def test_each_excuse_really_excuses_the_run(proxy, case):
    steps, own, kinds = CASES[case]
    config = {"policies": {"default": {"mode": "shadow", **own}}}
    await proxy.restart(json.dumps(config))
    run, findings = await findings_of(proxy, steps, "dummy-key")
    path = f"runs/{run}/findings/{findings[-1]['id']}/excuses"
    offered = [YAML().load(one["yaml"]) for one in (await proxy.api(path)).body["excuses"]]
    layers = [lines["policies"]["default"] for lines in offered]
    assert [next(iter(layer.get("tools", layer))) for layer in layers] == kinds
    for number, lines in enumerate(offered):
        await proxy.restart(json.dumps(merged(config, lines)))
        assert (await findings_of(proxy, steps, f"dummy-key-{number}"))[1] == []
        assert "now excuses" in (await proxy.api(path)).body["advice"]
    if "tools" in own:
        assert layers[0]["tools"]["polling"][:2] == own["tools"]["polling"]
        await proxy.restart(json.dumps(merged(config, offered[0])))
        another_command = loop(("Bash", "api-1 0/1", {"command": f"{PODS}; true"}))
        assert (await findings_of(proxy, another_command, "dummy-key-again"))[1]


async def test_a_vetoed_repeat_is_excused_and_a_tool_rule_is_left_to_its_author(
    proxy, upstream, new_agent
):
    upstream.script = lambda seen: call("status", job="7")
    for rules, kinds in (({"extends": "strict"}, 3), ({"tools": {"deny": ["status"]}}, 0)):
        config = {"policies": {"default": rules}}
        await proxy.restart(json.dumps(config))
        await (agent := new_agent()).run(6)
        finding = (await proxy.api(f"runs/{agent.runs[0]}")).body["findings"][0]
        offer = (await proxy.api(f"runs/{agent.runs[0]}/findings/{finding['id']}/excuses")).body
        assert (finding["action"], len(offer["excuses"])) == ("veto", kinds)
        for excuse in offer["excuses"]:
            await proxy.restart(json.dumps(merged(config, YAML().load(excuse["yaml"]))))
            await (again := new_agent()).run(len(agent.sent))
            assert set(again.actions) == {"forward"}, excuse


async def test_the_latest_mark_stands_and_can_be_taken_back(proxy):
    _, reply = await proxy.loop_until_nudged()
    (finding,) = (await proxy.api(f"runs/{reply.run}")).body["findings"]
    path = f"runs/{reply.run}/findings/{finding['id']}"
    for mark, counts in (("wrong", (0, 1)), ("right", (1, 0)), (None, (0, 0))):
        assert (await proxy.api(path, {"mark": mark})).status == 200
        await proxy.restart()
        (finding,) = (await proxy.api(f"runs/{reply.run}")).body["findings"]
        assert (finding["mark"], finding["marked_by"]) == (mark, "admin" if mark else "")
        total = (await report(proxy))["total"]
        assert (total["right"], total["wrong"]) == counts
    assert (await proxy.api(path, {"mark": "maybe"})).status == 400
    assert (await proxy.api(path, {})).status == 400
    assert (await proxy.api(f"{path}0", {"mark": "right"})).status == 404
