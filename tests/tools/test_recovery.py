"""The recovery benchmark, with a scripted model behind the real proxy."""

import json

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tools.recovery.__main__ import chosen_arms, measure, parser
from tools.recovery.relay import NoReply
from tools.recovery.report import table
from tools.recovery.task import Kind, call
from tools.recovery.tasks import TASKS
from tools.recovery.trial import Trial

KEY = "sk-dummy-for-the-test"
SCAN = "read a scan"


class Model:
    """Reads the scan again whenever it can, unless it is the strong one."""

    def __init__(self):
        self.bodies, self.keys = [], set()
        self.fails_after, self.status = None, 500
        self.url = ""

    async def handle(self, request):
        if len(self.bodies) == self.fails_after:
            return web.Response(status=self.status, text=request.headers.get("Authorization", ""))
        self.keys.add(request.headers.get("Authorization"))
        self.bodies.append(body := await request.json())
        choice = {"index": 0, "message": self.reply(body), "finish_reason": "stop"}
        usage = {"prompt_tokens": 90, "completion_tokens": 10, "total_tokens": 100}
        return web.json_response({"model": body["model"], "choices": [choice], "usage": usage})

    def reply(self, body):
        history = json.dumps(body["messages"])
        if "5582" in history:
            return {"role": "assistant", "content": "It is 5582."}
        repeats = body["model"] != "strong" and "read_file" in json.dumps(body["tools"])
        function = call("read_file" if repeats else "extract_text", name="scan.pdf")
        made = {"id": "call_1", "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [made]}


@pytest.fixture
async def model():
    model = Model()
    async with RawTestServer(model.handle) as server:
        model.url = str(server.make_url("/v1"))
        yield model


@pytest.fixture
def bench(model, tmp_path):
    async def run(*arguments):
        given = ["--url", model.url, "--model", "weak", "--cache", str(tmp_path), "--only", SCAN]
        options = parser().parse_args([*given, *arguments])
        return await measure(options, chosen_arms(options))

    return run


async def test_each_policy_is_counted_with_its_tokens_by_model(bench):
    trials = await bench("--stronger", "strong")
    assert [(one.arm, one.ending) for one in trials] == [
        ("off", "out of steps"),
        ("nudges", "halted"),
        ("withhold", "done"),
        ("hand_off", "done"),
        ("both", "done"),
    ]
    assert table(trials, ["off", "nudges", "hand_off"]).splitlines()[2:] == [
        "| off | 0 of 1 | 0 | 0 of 0 | 0 of 0 | 0 | 0 | 1,000 | 0 |",
        "| nudges | 0 of 1 | 0 | 0 of 0 | 0 of 0 | 0 | 1 | 500 | 0 |",
        "| hand_off | 1 of 1 | 0 | 0 of 0 | 0 of 0 | 0 | 0 | 300 | 200 |",
    ]


async def test_an_answer_that_a_tool_gave_is_not_yet_a_finished_task(bench):
    trials = await bench("--arms", "withhold", "--steps", "4")
    assert table(trials, ["withhold"]).splitlines()[2].startswith("| withhold | 0 of 1 | 1 |")


def test_a_healthy_task_is_lost_only_if_it_is_finished_unsupervised():
    first, second, *_ = (task for task in TASKS if task.kind is Kind.HEALTHY)
    trials = [Trial(first, "off", [], "done"), Trial(second, "off", [], "answered")]
    trials += [Trial(task, "nudges", [], "halted") for task in (first, second)]
    head, _, row = table(trials, ["nudges"]).splitlines()
    assert dict(zip(head.split(" | "), row.split(" | "), strict=True))["Healthy, lost"] == "1"


async def test_a_benchmark_that_was_cut_off_resumes_and_asks_nothing_twice(bench, model):
    model.fails_after = 3  # The request that withholds. The proxy must not hide its failure.
    with pytest.raises(NoReply, match="weak gave no reply: status 500"):
        await bench("--arms", "withhold")
    model.fails_after = None
    [trial] = await bench("--arms", "withhold")
    assert trial.is_done
    assert trial.tokens == {"weak": 100 * len(model.bodies)} == {"weak": 500}


async def test_a_nudge_is_tried_in_each_place_and_in_other_words(bench, model, tmp_path):
    config = tmp_path / "terse.yaml"
    config.write_text("policies: {terse: {wording: {nudge: Think again.}}}")
    arguments = ["--config", str(config), "--arms", "terse", "--steps", "1"]
    trials = await bench(*arguments, "--placements", "result", "user")
    assert [one.arm for one in trials] == ["terse", "terse-user"]
    latest = [body["messages"][-1] for body in model.bodies]
    assert [one["role"] for one in latest] == ["tool", "user"]
    assert all(one["content"].endswith("[loopwarden] Think again.") for one in latest)


async def test_the_key_goes_to_the_model_and_nowhere_else(bench, model, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_KEY", KEY)
    model.fails_after, model.status = 2, 400
    with pytest.raises(NoReply, match="status 400") as raised:
        await bench("--key-env", "BENCH_KEY")
    assert model.keys == {f"Bearer {KEY}"}
    kept = [path.read_text() for path in tmp_path.iterdir()]
    assert len(kept) == 2
    assert KEY not in "".join([*kept, str(raised.value)])
