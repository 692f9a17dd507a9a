"""The runner's figures against τ-bench's own, on its recorded airline runs."""

import json

import pytest

from tests.support import shared, tracemine, write
from tests.support.scripted_runs import run, set_up

RUNS = shared("traces/agent-runs")
WRITES = ["book_*", "cancel_*", "update_*", "send_*"]


def labels(name):
    rows = map(json.loads, (RUNS / f"{name}.labels.jsonl").read_text().splitlines())
    return sorted(rows, key=lambda row: row["trial"])


def replay_labels(name):
    script = {}
    for row in labels(name):
        script[row["taskId"]] = script.get(row["taskId"], "") + "fp"[row["passed"]]
    set_up({task: {} for task in sorted(script)})
    return run(script, "--json").json


def test_the_published_pass_hat_k_is_reproduced():
    found = replay_labels("airline-gpt-4o")["pass_hat_k"]
    assert list(found.values()) == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=5e-4)


def test_the_tuned_model_is_not_shown_to_be_better():
    ids = [replay_labels(name)["run_id"] for name in ("airline2-gpt-4.1", "airline2-gpt-4.1-tuned")]
    found = tracemine("compare", *ids, "--json").json
    assert (len(found["regressed"]), len(found["fixed"]), found["verdict"]) == (3, 6, "inconclusive")
    assert (found["difference"], found["p_value"]) == pytest.approx((0.15, 0.508), abs=5e-4)


@pytest.mark.slow
def test_cases_from_the_ground_truth_agree_with_the_benchmarks_grader():
    tasks = json.loads((RUNS / "airline-gpt-4o.tasks.json").read_text())
    tracemine("import", RUNS / "airline-gpt-4o.jsonl.gz")
    set_up({})
    cases, script, expected = [], {}, {}
    for row in labels("airline-gpt-4o"):
        task, trace = tasks[row["taskId"]], tracemine("show", row["traceId"], "--json").json
        writes = [action for action in task["actions"] if action["name"].split("_")[0] + "_*" in WRITES]
        cases.append(
            {
                "id": trace["id"],
                "input": trace["id"],
                "must_call": [{"name": action["name"], "args": action["arguments"]} for action in writes],
                "no_other_calls_to": WRITES,
                "must_include": task["outputs"],
                "max_tool_calls": 100,
            }
        )
        said = [message["content"] or "" for message in trace["messages"] if message["role"] == "assistant"]
        script[trace["id"]] = [{"output": "\n".join(said), "tool_calls": trace["tool_calls"]}]
        expected[trace["id"]] = "pass" if row["passed"] else "fail"
    write("golden/cases.jsonl", cases)

    results = run(script, "--json").json["results"]

    assert len(results) == 200
    assert sum(result["outcome"] == expected[result["case_id"]] for result in results) >= 198
