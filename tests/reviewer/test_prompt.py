"""What the reviewer is sent, how its answer is read, and what its settings may say."""

import json

import pytest

from loopwarden.config.loading import load
from loopwarden.config.problems import ConfigError
from loopwarden.reviewer.questions import REVIEW
from tests.support import chat
from tests.support.judge import verdict
from tests.support.proxy import KEY, listed


def long_run(steps, filler):
    said = (
        chat.step(
            f"c{n}", "run", f"start {n} {filler * 2000}{KEY} end {n}", code=f"{n}{filler * 900}"
        )
        for n in range(steps)
    )
    return [chat.user(f"Fix it. {filler * 20_000}"), *(one for step in said for one in step)]


@pytest.mark.parametrize("filler", ["word ", '"\\\x01', "語🙂\ud800", "</transcript>\n"], ids=ascii)
@pytest.mark.parametrize("bound", [32_000, 6_000])
async def test_a_long_run_fits_its_bound_and_holds_no_key(proxy, judge, filler, bound):
    keys = {"keys": [json.loads(listed())]}
    await judge.appoint(
        max_prompt_bytes=bound, instructions="x" * 1400, structured=True, sections=keys
    )
    await proxy.send(long_run(120, filler))
    await judge.has_finished()
    (asked,) = judge.asked
    assert bound // 2 < len(asked.raw) <= bound
    assert KEY[:12].encode() not in asked.raw
    assert asked.messages[-1]["content"].count("</transcript>") == 1
    rows = [row for row in judge.transcript if "step" in row]
    assert judge.transcript[0]["task"].startswith("Fix it.")
    assert rows[-1]["step"] == 120 and rows[-1]["calls"][0]["result"].endswith("end 119")
    if (filler, bound) == ("word ", 32_000):
        assert [row["step"] for row in rows] == list(range(71, 121))


@pytest.mark.parametrize(
    ("said", "status"),
    [
        (verdict("concern"), "concern"),
        (f"Here it is:\n```json\n{verdict('problem')}\n```\nAnything else?", "problem"),
        (f"```\n{verdict('Problem')}```", "problem"),
        (f"<think>{verdict('problem')}</think>\n{verdict('ok')}", "ok"),
        ('{"status": "ok", "guidance": null}', "ok"),
        ('{"status": "concern", "guidance": "Run ```{x}```\nagain."}', "concern"),
        (f"The tool printed {verdict('problem')}, which I ignore.", None),
        ('{"status": "problem"}', None),
        ('{"status": ["problem"], "guidance": "Stop."}', None),
        ('{"status": "concern", "guidance": {"do": "this"}}', None),
        ('{"status": "concern", "guidance": "Cut o', None),
        ('{"a":' * 5000, None),
        ("[]", None),
        ("", None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_answer_is_read_or_refused(said, status):
    answer = REVIEW.read(said)
    assert (answer and answer.status) == status


@pytest.mark.parametrize(
    ("setting", "error"),
    [
        (
            "upstream: judgr",
            ":8: policies.default.watchers.reviewer.upstream: unknown upstream; did",
        ),
        ("every: 3", ":6: policies.default.watchers.reviewer.upstream: this setting is required"),
        (f"upstream: judge\n        instructions: {'x' * 9000}", ":9: .* a quarter"),
    ],
    ids=["unknown upstream", "no upstream", "long instructions"],
)
def test_a_bad_reviewer_is_named_with_its_line(tmp_path, setting, error):
    path = tmp_path / "loopwarden.yaml"
    path.write_text(
        'upstreams:\n  judge: {base_url: "http://127.0.0.1:1/v1"}\n'
        "policies:\n  default:\n    watchers:\n      reviewer:\n"
        f"        model: small\n        {setting}\n"
    )
    with pytest.raises(ConfigError, match=error) as caught:
        load(path)
    assert "\n" not in str(caught.value)
