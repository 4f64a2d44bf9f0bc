"""Logs of every request are joined into runs."""

import random

import pytest

from tests.replay.writers import HEALTHY, LOOP, litellm, save
from tests.support.replaying import ESCALATION, actions, replayed


@pytest.fixture
def runs(tmp_path):
    def runs(rows):
        found = replayed(save(tmp_path / "log.jsonl", rows))
        return sorted((one["steps"], one["spent"]["tokens"], actions(one)[:5]) for one in found)

    return runs


STUCK, FINE = (12, 12 * 1_050, ESCALATION), (5, 5 * 1_050, [])


@pytest.mark.parametrize("dropped", [(), ("startTime", "endTime")])
def test_agents_that_open_alike_stay_apart_in_any_order(runs, dropped):
    rows = [*litellm(LOOP, "a"), *litellm(LOOP, "b"), *litellm(HEALTHY, "c")]
    random.Random(1).shuffle(rows)
    rows = [{name: row[name] for name in row if name not in dropped} for row in rows]
    assert runs(rows) == [FINE, STUCK, STUCK]


def test_agents_that_are_wholly_identical_are_two_runs(runs):
    assert runs(litellm(LOOP) * 2) == [STUCK, STUCK]


def test_a_file_for_each_request_makes_one_run(tmp_path):
    for row in litellm(LOOP):
        save(tmp_path / f"{row['id']}.json", [row])
    assert [actions(run)[:5] for run in replayed(tmp_path)] == [ESCALATION]


def test_a_request_that_failed_and_was_sent_again_counts_once(runs):
    rows = litellm(LOOP)
    failed = [row | {"response": None, "startTime": row["startTime"] - 2} for row in rows]
    failed = [row | {"status": "failure", "endTime": row["startTime"] + 1} for row in failed]
    assert runs([*failed, *rows]) == [STUCK]


def test_a_trimmed_history_stays_one_run(runs):
    rows = litellm(LOOP)
    for row in rows:
        del row["messages"][2:-6]
    assert runs(rows) == [STUCK]


def test_a_request_that_is_missing_costs_only_its_usage(runs):
    rows = litellm(LOOP)
    del rows[4]
    assert runs(rows) == [(12, 11 * 1_050, ESCALATION)]


def test_a_branch_does_not_repeat_the_findings_before_it(runs):
    branch = litellm([*LOOP[:4], *HEALTHY])[5:]
    later = [row | {"startTime": row["startTime"] + 500} for row in branch]
    assert runs([*litellm(LOOP), *later]) == [(9, 4 * 1_050, []), STUCK]


@pytest.mark.parametrize("dropped", [None, "model_parameters"])
def test_a_chain_that_the_provider_keeps_is_followed(runs, dropped):
    rows = []
    for n in range(12):
        result = {"type": "function_call_output", "call_id": f"c{n - 1}", "output": "Error: no"}
        call = {"type": "function_call", "call_id": f"c{n}", "name": "sh", "arguments": "{}"}
        usage = {"input_tokens": 1_000, "output_tokens": 50}
        rows.append(
            {"call_type": "responses", "startTime": n + 1, "messages": [result] if n else "Ship."}
            | {"model_parameters": {"previous_response_id": f"r{n - 1}" if n else None}}
            | {"response": {"id": f"r{n}", "output": [call], "usage": usage}}
        )
        rows[-1].pop(dropped, None)
    assert runs(rows) == [STUCK]
