import pytest

from tests.support import tracemine, write
from tests.support.fake_anthropic import FakeAnthropic, verdict
from tests.support.traffic import call, load, load_demo, talk

LOOKUP = call("lookup_order", {"charges": [5, 5]})
CASE = {
    "id": "refund",
    "input": "I was charged twice for order 70315",
    "stand_ins": ["70315"],
    "must_call": {"name": "create_refund", "args": {"order": "70315"}},
    "must_include": "19.99",
    "counterexample": {"output": "I cannot help", "tool_calls": [LOOKUP]},
}


def scan(case):
    write("golden/case.yaml", case)
    return tracemine("scan", case["id"], "--json").json


def with_outcome(found, outcome):
    return {trace["id"] for trace in found["traces"] if trace["outcome"] == outcome}


def refund(n, *steps, **fields):
    return talk(f"t{n}", f"I was charged twice for order {80000 + n}", *steps, minute=n, **fields)


@pytest.mark.parametrize(
    ("bug", "checks"),
    [
        ("refuses a refund", ["--must-call", "create_refund"]),
        ("claims a failed cancellation", ["--must-not-include", "has been cancelled"]),
        ("never saves the address", ["--must-call", "update_address"]),
        ("polls the carrier in a loop", ["--must-call", "{name: track_shipment, times: 1}"]),
        ("gives no answer", ["--must-include", "colleague"]),
    ],
)
def test_a_promoted_bug_is_found_in_all_its_other_instances_and_nowhere_else(bug, checks):
    instances = load_demo()[bug]
    tracemine("promote", min(instances), "--id", "bug", "--yes", *checks)

    assert with_outcome(tracemine("scan", "bug", "--json").json, "fail") == instances


def test_it_says_for_how_many_users_since_which_release_and_that_it_stopped():
    broken = [refund(n, LOOKUP, "I cannot help", release="1.4", userId=f"u{n % 2}") for n in range(3)]
    fixed = [refund(n, LOOKUP, call("create_refund", order=n), "Refunded $5.", release="1.5") for n in range(3, 12)]
    load(*broken, *fixed, talk("other", "Do you ship abroad?", "I cannot help"))

    found = scan(CASE)

    assert (found["failed"], found["passed"], found["users"], found["stopped"]) == (3, 9, 2, True)
    assert found["releases"] == {"1.4": {"fail": 3}, "1.5": {"pass": 9}}
    assert "in release 1.4" in tracemine("scan", "golden/case.yaml").out


def test_one_pass_after_the_last_failure_is_not_called_a_stop():
    load(refund(0, LOOKUP, "I cannot help"), refund(1, LOOKUP, call("create_refund"), "Refunded."))

    assert scan(CASE)["stopped"] is False


def test_what_the_checks_cannot_settle_is_undecided():
    load(
        refund(0, LOOKUP, "I cannot help", parentObservationId="never-exported"),
        refund(1, call("lookup_order", {"charges": [5]}), "There is only one charge."),
        refund(2, LOOKUP, "Shall I refund the second one?"),
        refund(3, LOOKUP, "Shall I refund it?", "Yes", call("create_refund"), "Refunded."),
    )

    found = scan(CASE)
    assert (with_outcome(found, "undecided"), with_outcome(found, "pass")) == ({"t0", "t1", "t2"}, {"t3"})

    found = scan({"id": "refund", "input": CASE["input"], "rubric": "It is polite."})
    assert (found["undecided"], found["failed"], found["passed"]) == (4, 0, 0)


def test_no_answer_is_found_even_when_the_required_phrase_is_the_cases_own():
    load(refund(0, LOOKUP), refund(1, LOOKUP, "You paid $5 twice."))

    found = scan(CASE | {"must_call": [], "counterexample": {"tool_calls": [LOOKUP]}})
    assert (with_outcome(found, "fail"), with_outcome(found, "pass")) == ({"t0"}, {"t1"})


def test_a_long_conversation_counts_only_if_its_user_wanted_the_same_thing():
    def chat(name, wish, *steps):
        opening = ["About my booking", "Yes?", "It is 80001", "Found it.", wish, "Sure?", "Yes"]
        return talk(name, *opening, call("get_booking"), *steps, "Bye.", "Bye")

    rename = "Correct the misspelt traveller surname"
    wishes = ["Cancel everything, refund the fare", "Upgrade seats to business class", "Extra luggage allowance"]
    others = [chat(f"other{n}", wishes[n % 3]) for n in range(12)]
    load(chat("source", rename), chat("same", rename), chat("served", rename, call("rename_guest")), *others)
    tracemine("promote", "source", "--id", "bug", "--yes", "--must-call", "rename_guest")

    found = tracemine("scan", "bug", "--json").json

    assert (with_outcome(found, "fail"), with_outcome(found, "pass")) == ({"source", "same"}, {"served"})


@pytest.fixture
def api(monkeypatch):
    load(refund(0, "Tough luck, dana.levi@gmail.com."), refund(1, "Sorry about that."), refund(2, "So sorry."))
    write("golden/case.yaml", {"id": "rude", "input": CASE["input"], "rubric": "It is polite."})
    with FakeAnthropic(lambda asked: verdict("fail" if "Tough luck" in asked.text else "pass")) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def test_the_judge_applies_the_rubric_to_redacted_traces_only_on_request_and_only_once(api):
    assert (tracemine("scan", "rude", "--json").json["undecided"], api.models) == (3, [])

    done = tracemine("scan", "rude", "--judge", "--json")
    paid = len(api.models)

    assert (with_outcome(done.json, "fail"), with_outcome(done.json, "pass")) == ({"t0"}, {"t1", "t2"})
    assert "3 redacted traces for about $" in done.err
    assert not any("dana.levi" in asked.text for asked in api.asked)
    assert (tracemine("scan", "rude", "--judge", "--json").json, len(api.models)) == (done.json, paid)


def test_what_the_judge_was_shown_of_a_trace_and_said_of_it_is_forgotten_with_it(api, project):
    def on_disk():
        return b"".join(path.read_bytes() for path in (project / ".tracemine").glob("*.db*"))

    tracemine("scan", "rude", "--judge")
    assert b"scripted fail" in on_disk()

    tracemine("forget", "t0")

    assert b"scripted fail" not in on_disk() and b"Tough luck" not in on_disk() and b"scripted pass" in on_disk()


def test_what_a_limit_or_a_cap_keeps_from_the_judge_is_undecided(api):
    capped = tracemine("scan", "rude", "--judge", "--max-cost", 0, "--json", code=3).json
    assert (capped["undecided"], api.models) == (3, [])

    newest = tracemine("scan", "rude", "--judge", "--limit", 1, "--json").json
    assert (with_outcome(newest, "pass"), newest["undecided"]) == ({"t2"}, 2)


def test_a_criterion_with_the_cases_own_values_is_not_put_to_other_traces(api):
    write("golden/case.yaml", {"id": "rude", "input": CASE["input"], "rubric": ["It is polite.", "It states $19.99."]})

    found = tracemine("scan", "rude", "--judge", "--json").json

    assert (found["failed"], found["passed"], found["undecided"]) == (1, 0, 2)
    assert not any("19.99" in asked.text for asked in api.asked)


def test_a_user_who_forbade_the_change_or_only_asked_about_it_is_not_counted():
    wanted = ["Please cancel my order", "I don't want it, cancel my order", "Why did you not cancel my order"]
    others = ["Please do not cancel my order", "Don’t cancel my order", "Why did you cancel my order"]
    load(*(talk(said, said, "I cannot help") for said in wanted + others))
    case = {"id": "c", "input": wanted[0], "must_call": "cancel_order", "counterexample": {"output": "I cannot help"}}

    found = scan(case)

    assert (with_outcome(found, "fail"), with_outcome(found, "undecided")) == (set(wanted), set(others))


def test_an_unknown_case_is_refused():
    assert "golden/" in tracemine("scan", "nothing", code=2).err


def test_the_invented_name_in_a_case_does_not_hide_its_other_instances():
    load(*(refund(n, LOOKUP, "I cannot help") for n in range(9)))
    named = {"input": f"Cheryl Russo here. {CASE['input']}", "stand_ins": ["Cheryl", "Russo", "70315"]}

    assert scan(CASE | named)["failed"] == 9
