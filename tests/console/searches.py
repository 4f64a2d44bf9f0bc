"""Searches and what they must find, for a proxy on either store."""

from urllib.parse import quote

from tests.support import chat

RUNS = {
    "a": ("Update the LOGIN page of Ärzte.", "repo=api,job=7,k8s:ns=a:b", {"user": "u-1"}),
    "b": ("Fix the login at 100%_speed. 修复登录", "repo=api-docs", {"metadata": {"repo": "api"}}),
    "nightly/42 é": ("x" * 256, "repo=web,job=7,urgent", {"model": "small"}),
}
C, TRACE = "nightly/42 é", "0af7651916cd43dd8448eb211c80319c"

FOUND = {
    "label=repo:api": ["a"],
    "label=repo%3Dapi": ["a"],
    "label=repo:ap": [],
    "label=job:7": [C, "a"],
    "label=job:7&label=repo:web": [C],
    "label=job&label=": [C, "a"],
    "label=urgent": [C],
    "label=k8s:ns:a:b": ["a"],
    "metadata=repo:api": ["b"],
    "user=u-1": ["a"],
    "model=small": [C],
    "client=agent-b/1.0": ["b"],
    f"trace={TRACE}": [C, "b", "a"],
    f"name={quote(C)}": [C],
    "q=login": ["b", "a"],
    "q=page+Login": ["a"],
    "q=login&label=job:7": ["a"],
    "q=login&state=halted": [],
    "q=update": ["a"],
    "q=steps": [],
    "q=ärzte": ["a"],
    "q=登录": ["b"],
    "q=%25_": ["b"],
    "q='+OR+1%3D1+--+.*": [],
    "q=%00": [],
    "q=xxx": [C],
    "q=NIGHTLY": [C],
    "q=repo%3Dweb": [C],
    "q=U-1": ["a"],
    "q=+": [C, "b", "a"],
}


async def send_runs(proxy):
    for name, (task, labels, fields) in RUNS.items():
        headers = {"x-loopwarden-run": name, "x-loopwarden-labels": labels}
        headers |= {"user-agent": f"agent-{name}/1.0", "traceparent": f"00-{TRACE}-{'1' * 16}-01"}
        await proxy.send([chat.user(task)], headers=headers, **fields)


async def names_found(proxy, query):
    reply = await proxy.api(f"runs?{query}")
    assert reply.status == 200, reply.raw
    return [run["name"] for run in reply.body["runs"]]


async def found_by_each(proxy):
    return {query: await names_found(proxy, query) for query in FOUND}
