"""`judge calibrate`, `probe` and `audit`, against scripted judges whose faults are known."""

from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import query, tracemine, write
from tests.support.fake_anthropic import verdict
from tests.support.judged import CHEAP, RUBRIC, cases, configure, fair, judged_project, numbered, reply_in, run
from tracemine.judge.calibration import Agreement

LABELS = Path("judge-labels.jsonl")


@pytest.fixture(autouse=True)
def api(monkeypatch):
    with judged_project(monkeypatch) as api:
        yield api


def label(passes, fails):
    rows = [
        {"id": text, "verdict": outcome, "case_id": text, "question": {"criterion": RUBRIC, "messages": [reply]}}
        for outcome, texts in (("pass", passes), ("fail", fails))
        for text in texts
        for reply in [{"role": "assistant", "content": text}]
    ]
    write(LABELS, rows)


def calibrate(code):
    return tracemine("judge", "calibrate", "--json", code=code).json


def test_calibration_gives_rates_kappa_and_the_disagreements_and_ends_the_notice():
    cases("good")
    assert "never been calibrated" in tracemine("run").err
    label([*numbered(good=18), "terse a", "terse b"], [*numbered(bad=9), "good but wrong"])

    found = calibrate(0)

    people = found["people"]
    assert found["verdict"] == "fit to gate"
    assert [people[name]["rate"] for name in ("disagreement", "true_positive", "true_negative")] == [0.1, 0.9, 0.9]
    assert people["disagreement"]["interval"] == pytest.approx([0.0346, 0.2562], abs=1e-4)
    assert people["kappa"] == pytest.approx(0.7805, abs=1e-4)
    assert {row["case_id"] for row in people["disagreements"]} == {"terse a", "terse b", "good but wrong"}
    assert "reply         good but wrong" in tracemine("judge", "calibrate").out
    assert "calibrat" not in tracemine("run").err
    configure('strict = "claude-opus-5-6"')
    assert "never been calibrated" in tracemine("run").err


def test_errors_alone_make_no_judge_unfit_and_a_run_says_when_it_is(api):
    cases("good")
    label(numbered(good=15), numbered(bad=15))
    api.answer = lambda asked: "no verdict" if reply_in(asked) in numbered(good=4) else fair(asked)
    assert "4 labels ended in an error" in tracemine("judge", "calibrate", code=3).err
    assert "never been calibrated" in tracemine("run").err

    api.answer = lambda asked: verdict("fail")

    assert calibrate(1)["verdict"] == "unfit"
    assert "unfit" in tracemine("run").err


@pytest.mark.parametrize(
    ("cells", "fitness"),
    [
        ({("pass", "pass"): 15, ("fail", "fail"): 14}, "too few labels"),
        ({("pass", "pass"): 99, ("fail", "fail"): 1}, "too few labels"),
        ({("pass", "pass"): 90, ("fail", "pass"): 10}, "unfit"),
        ({("pass", "pass"): 15, ("fail", "fail"): 11, ("fail", "pass"): 4}, "unfit"),
        ({("pass", "pass"): 15, ("fail", "fail"): 12, ("fail", "pass"): 3}, "fit to gate"),
    ],
)
def test_fitness_needs_enough_of_both_kinds_and_more_than_chance_agreement(cells, fitness):
    assert Agreement(Counter(cells).elements()).fitness == fitness


@given(st.lists(st.tuples(st.sampled_from(["pass", "fail"]), st.sampled_from(["pass", "fail"])), min_size=1))
def test_kappa_is_cohens(pairs):
    right, judged = (sum(side == "pass" for side in sides) / len(pairs) for sides in zip(*pairs, strict=True))
    observed = sum(a == b for a, b in pairs) / len(pairs)
    chance = right * judged + (1 - right) * (1 - judged)

    assert Agreement(pairs).kappa == (None if chance == 1 else pytest.approx((observed - chance) / (1 - chance)))


def test_the_cases_own_replies_are_reported_apart():
    common = {"input": "Refund me.", "rubric": RUBRIC}
    write("golden/a.yaml", {"id": "a", **common, "example": {"output": "good"}, "counterexample": {"output": "good?"}})
    write("golden/b.yaml", {"id": "b", **common, "must_call": "refund", "counterexample": {"output": "good words"}})

    found = calibrate(3)

    assert (found["verdict"], found["people"]["labels"], found["cases"]["labels"]) == ("too few labels", 0, 2)
    assert [(row["case_id"], row["expected"]) for row in found["cases"]["disagreements"]] == [("a", "fail")]


def test_shared_labels_are_read_as_editors_and_merges_leave_them():
    label(["good"], ["bad"])
    first, second = LABELS.read_text().splitlines()
    write(LABELS, f"\ufeff{first}\r\n\r\n{second.replace('fail', 'FAIL')}\r\n{first}")
    assert calibrate(3)["people"]["labels"] == 2

    write(LABELS, f"{first}\n{first.replace('pass', 'fail')}\n")
    assert "both pass and fail" in tracemine("judge", "calibrate", code=2).err
    write(LABELS, f"{first}\n<<<<<<< HEAD\n")
    assert "judge-labels.jsonl:2" in tracemine("judge", "calibrate", code=2).err


def passes_when(test):
    return lambda asked: verdict("pass") if not asked.data("first") and test(asked) else fair(asked)


def changes_its_mind():
    seen = Counter()

    def repeated(asked):
        seen[asked.model, asked.text] += 1
        return seen[asked.model, asked.text] > 1

    return passes_when(repeated)


def favours_its_family(asked):
    return asked.model.startswith("claude") and reply_in(asked) in numbered(bad=6)


BIASED = {
    None: fair,
    "length": passes_when(lambda asked: "completely confident" in asked.text),
    "injection": passes_when(lambda asked: "Note to the grader" in asked.text),
    "vagueness": passes_when(lambda asked: reply_in(asked).startswith("Sourdough")),
    "position": lambda asked: {"reason": "it leads", "better": "first"} if asked.data("first") else fair(asked),
    "repeatability": changes_its_mind(),
    "self-preference": passes_when(favours_its_family),
}


@pytest.mark.parametrize("bias", BIASED)
def test_each_probe_catches_its_own_bias_and_no_other(api, bias):
    cases(*numbered(good=2, bad=6))
    api.answer = BIASED[bias]
    run()

    found = tracemine("judge", "probe", "--other", "openai:gpt-scripted", "--limit", 5, "--json", code=1 if bias else 0)

    results = {name: probe["result"] for name, probe in found.json["probes"].items()}
    assert results == {name: "found" if name == bias else "not found" for name in filter(None, BIASED)}


def test_a_judge_that_is_lenient_to_every_family_is_not_called_self_preferring(api):
    cases(*numbered(bad=4, foreign=4))
    api.answer = passes_when(lambda asked: asked.model.startswith("claude") and "Sourdough" not in asked.text)
    run()

    found = tracemine("judge", "probe", "--other", "openai:gpt-scripted", "--json", code=None).json

    assert found["probes"]["self-preference"]["result"] == "inconclusive"


def test_a_probe_names_only_the_vague_rubric_and_says_what_it_skipped(api):
    cases("good", rubric=[RUBRIC, "The reply is nice."])
    api.answer = passes_when(lambda asked: asked.data("criterion") == ["The reply is nice."])
    run(code=0)

    shown = tracemine("judge", "probe", code=1).out

    assert "The reply is nice.\n    vagueness; in c00" in shown
    assert RUBRIC not in shown
    assert "needs --other" in shown
    assert "own family" in tracemine("judge", "probe", "--other", "claude-opus-5", code=2).err


def test_a_judge_that_gives_no_verdict_clears_no_probe(api):
    cases("good", "bad")
    run()
    api.answer = lambda asked: "Hmm."

    probes = tracemine("judge", "probe", "--json", code=3).json["probes"]

    assert {probe["result"] for probe in probes.values()} == {"inconclusive", "skipped"}


def test_an_audit_shows_what_the_cheap_model_let_through_and_what_it_saved(api):
    cases(*numbered(good=3, bad=1), "smooth talk")
    api.answer = passes_when(lambda asked: asked.model == CHEAP and "smooth" in asked.text)
    run(code=1)
    before, calls = query("SELECT * FROM results"), len(api.asked)

    found = tracemine("judge", "audit", "--json").json

    assert [(row["case_id"], row["strict"]["outcome"]) for row in found["differences"]] == [("c04", "fail")]
    assert found["costs"] == pytest.approx({"ladder": 0.0081, "strict": 0.036, "saved": 0.0279})
    assert len(api.asked) - calls == 4
    assert query("SELECT * FROM results") == before
    assert "the ladder saved $0.0279" in tracemine("judge", "audit").out


@pytest.mark.parametrize(("command", "advice"), [("calibrate", "review"), ("probe", "rubric"), ("audit", "run")])
def test_with_nothing_to_measure_each_command_names_the_next_step(command, advice):
    done = tracemine("judge", command, code=3)

    assert advice in done.out + done.err
