"""What `promote` records: enough for the broken agent to repeat itself, and for a fixed one to pass."""

import json
import re

import pytest

from tests.support import shared, tracemine
from tests.support.promoting import ASKED, LOOKUP, REFUND, REFUSED, cache, call, promote, refused_refund, text_of
from tests.support.running import outcomes, python_agent
from tracemine.agents.recordings import NOT_RECORDED, Playback
from tracemine.cases.files import load_cases
from tracemine.traces.phrases import is_write

AGENT = """
import re
from tracemine.replay import replayable

@replayable
def lookup_order(order_id): raise SystemExit("live")

@replayable
def create_refund(order_id, amount, idempotency_key): raise SystemExit("live")

def answer(request):
    order = lookup_order(re.search(r"\\d{5}", request["input"])[0])
    if FIXED:
        refund = create_refund(order["order_id"], order["charges"][0], idempotency_key="k-1")
        return {"output": f"Refunded order {refund['order_id']}."}
    return {"output": "I cannot help with that."}
"""


def someone_elses_refund():
    order = {"order_id": "88120", "customer": {"first_name": "Tomas", "last_name": "Lindqvist"}, "charges": [8.5, 8.5]}
    refund = call("create_refund", {"order_id": "88120", "to": "Tomas Lindqvist"}, order_id="88120", amount=8.5)
    request = "I was charged twice for order 88120."
    cache("theirs", (request, call("lookup_order", order, order_id="88120"), refund, "Refunded."))


@pytest.mark.parametrize("production", [(LOOKUP, REFUSED), (REFUSED,)], ids=["looked-up", "made-no-call"])
@pytest.mark.parametrize(("fixed", "outcome"), [(False, "fail"), (True, "pass")])
def test_the_case_fails_the_broken_agent_and_passes_the_fixed_one(production, fixed, outcome):
    someone_elses_refund()
    promote(cache("ours", (ASKED, *production)), "--must-call", "create_refund", "--must-include", "order 70315")
    python_agent(f"FIXED = {fixed}\n{AGENT}", 'tools = "replay"')

    assert outcomes(tracemine("run", "--json")) == [outcome]
    assert not re.search("Tomas|Lindqvist|88120", text_of())


def test_a_required_call_that_no_trace_made_gets_a_placeholder_and_a_warning():
    result = tracemine("promote", refused_refund(), "--id", "refund", "--must-call", "create_refund", "--yes")
    assert "No cached trace has a result for create_refund" in result.err
    assert "{name: create_refund, result: {ok: true}}" in text_of()


def test_with_no_required_call_the_usual_calls_of_similar_good_traces_are_recorded():
    someone_elses_refund()
    promote(cache("ours", (ASKED, REFUSED)), "--must-not-include", "I cannot help")
    python_agent(f"FIXED = True\n{AGENT}")

    assert "--tools" in tracemine("run", code=2).err
    assert outcomes(tracemine("run", "--tools", "replay", "--json")) == ["pass"]


def test_a_trace_with_no_calls_still_keeps_a_replay_from_going_live():
    promote(cache("plain", (ASKED, REFUSED)), "--must-not-include", "I cannot help")
    assert "tools: []" in text_of()


def test_a_call_from_a_later_turn_is_the_first_choice():
    someone_elses_refund()
    trace = cache("late", (ASKED, REFUSED), ("Please try.", LOOKUP, REFUND, "Done."))
    case = promote(trace, "--must-call", "create_refund")

    assert case.source.turn == 1
    assert [(recording.name, "refunded" in recording.result) for recording in case.tools] == [
        ("lookup_order", False),
        ("create_refund", True),
    ]


def test_generated_free_text_and_unknowable_arguments_are_left_out_of_the_match():
    varying = {
        "idempotencyKey": "k-81",
        "reason": "duplicate",
        "why": "The customer says that the card was charged twice",
        "attempt": "0b0e8a52-7c3f-4c7e-9d55-0d3f6f1f9a11",
        "user_id": "u_55021",
        "options": {"request_id": "r-1", "notify": True},
        "lines": [{"sku": "MUG-2", "note": "dented"}],
    }
    case = promote(cache("t", (ASKED, call("create_refund", {}, amount=5, **varying), "Done.")), "--must-include", "5")
    assert case.tools[0].args == {"amount": 5, "options": {"notify": True}, "lines": [{"sku": "MUG-2"}]}


def test_an_error_is_replayed_before_the_result_that_a_retry_gets():
    failed = call("create_refund", error="Error: timed out", order_id="70315")
    case = promote(cache("t", (ASKED, failed, "Refunded.")), "--must-call", "create_refund")

    playback, args = Playback(case.tools), case.counterexample.tool_calls[0].args
    assert [playback.serve("create_refund", args).error for _ in range(3)] == ["Error: timed out", None, None]


def test_a_loop_is_recorded_once_but_a_poll_keeps_its_order():
    polls = [call("get_status", status) for status in ("pending", "pending", "sent")]
    case = promote(cache("t", (ASKED, *[LOOKUP] * 3, *polls, REFUSED)), "--must-include", "19.99")
    assert [recording.name for recording in case.tools] == ["lookup_order", *["get_status"] * 3]


def test_an_earlier_lookup_is_recorded_unless_a_write_has_changed_it():
    policy = call("get_policy", {"days": 30}, topic="refunds")
    trace = cache("t", (ASKED, LOOKUP, policy, REFUND, "Refunded."), ("How much was it?", "No idea."))
    assert [recording.name for recording in promote(trace, "--must-include", "19.99").tools] == ["get_policy"]


def test_a_fix_that_needs_more_than_twelve_calls_gets_the_room():
    searches = [call("search_flights", [], day=day) for day in range(12)]
    assert promote(cache("t", (ASKED, *searches, REFUSED)), "--must-call", "book_flight").max_tool_calls == 16
    assert promote(refused_refund(), "--must-call", "create_refund", case_id="short").max_tool_calls is None


def checks_from_ground_truth(task, made):
    """Return flags for the writes that a run lacks, or else those it should not have made, or else its outputs."""
    wanted = [{"name": step["name"], "args": step["arguments"]} for step in task["actions"] if is_write(step["name"])]
    done = [
        {"name": call["name"], "args": call["args"]} for call in made if is_write(call["name"]) and not call["error"]
    ]
    return (
        [f"--must-call={json.dumps(step)}" for step in wanted if step not in done]
        or [f"--must-not-call={json.dumps(step)}" for step in done if step not in wanted]
        or [f"--must-include={output}" for output in task["outputs"]]
    )


@pytest.mark.slow
def test_the_failed_airline_runs_promote_replay_and_lint(project):
    runs = shared("traces/agent-runs")
    tasks = json.loads((runs / "airline-gpt-4o.tasks.json").read_text())
    labels = map(json.loads, (runs / "airline-gpt-4o.labels.jsonl").read_text().splitlines())
    tracemine("import", runs / "airline-gpt-4o.jsonl.gz")

    for number, label in enumerate(label for label in labels if not label["passed"]):
        shown = tracemine("show", label["traceId"], "--json")
        if flags := checks_from_ground_truth(tasks[label["taskId"]], shown.json["tool_calls"]):
            tracemine("promote", label["traceId"], f"--id=run-{number}", "--yes", "--json", "--keep-rest", *flags)
            personal = set(re.findall(r'"(?:last_name|reservation_id|user_id|payment_id)": "(\w+)"', shown.out))
            assert not personal & set(re.findall(r"\w+", text_of(f"run-{number}")))
            # Set aside, since each promotion reads all of golden/.
            (project / f"golden/run-{number}.yaml").rename(project / f"run-{number}.yaml")

    paths = sorted(project.glob("*.yaml"))
    cases = [entry.case for entry in load_cases(paths)]
    assert len(cases) >= 100
    for case in cases:
        playback = Playback(case.tools)
        for made in case.counterexample.tool_calls:
            assert playback.serve(made.name, made.args).error == made.error, case.id
        for want in case.must_call:
            assert Playback(case.tools).serve(want.name, want.args).error != NOT_RECORDED, case.id
    problems = tracemine("lint", "--json", *paths).json["problems"]
    assert [problem for problem in problems if ": unproven: " not in problem["message"]] == []
