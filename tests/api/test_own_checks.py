"""Functions under @tracemine.check: in a run, and as the proof of a case."""

import re
from pathlib import Path

import numpy
import pytest

from tests.support import tracemine, write
from tests.support.promoting import promote, refused_refund
from tests.support.running import cases, python_agent
from tracemine import Answer, Case, InputError, check, run

CHECKS = """
import time, tracemine

@tracemine.check
def helps(answer):
    assert answer.output and "cannot help" not in answer.output, "it refused"

@tracemine.check
def brief(answer):
    return len(answer.output) < 60

@tracemine.check
def personal(answer):
    return "Noor" not in answer.output

@tracemine.check
def stateful(answer):
    return bool(answer.state)

@tracemine.check
def slow(answer):
    while True:
        time.sleep(0.01)

def plain(request):
    return False
"""
NAMES = ("helps", "brief", "personal", "stateful", "plain", "slow")
CONFIG = "".join(f'[checks.{name}]\npython = "mine:{name}"\n' for name in NAMES) + "timeout = 0.1\n"


@pytest.fixture
def trace():
    write("mine.py", CHECKS)
    write("tracemine.toml", CONFIG)
    return refused_refund()


def asserts(answer):
    raise AssertionError("too short")


async def only_asserts(answer):
    assert answer.output


def only_objects(answer):  # noqa: RET503
    if not answer.output:
        return f"nothing for {answer.input}"


def forgets_to_return(answer):
    answer.output.startswith("19.99")


def forgets_to_fail(answer):  # noqa: RET503
    if "19.99" in answer.output:
        return True


async def later(answer):
    return f"{answer.input} got {answer.tool_calls[0].name}"


@pytest.mark.parametrize(
    ("function", "outcome", "reason"),
    [
        (lambda answer: answer.output == "ok", "pass", ""),
        (only_asserts, "pass", ""),
        (only_objects, "pass", ""),
        (lambda answer: None if answer.output else "silent", "pass", ""),
        (forgets_to_return, "error", "returned None"),
        (forgets_to_fail, "error", "returned None"),
        (lambda answer: re.search("19.99", answer.output), "error", "returned None"),
        (lambda answer: False, "fail", "failed"),
        (lambda answer: numpy.mean([1, 2]) > 1, "pass", ""),
        (lambda answer: numpy.mean([1, 2]) > 2, "fail", "failed"),
        (asserts, "fail", "asserts: too short"),
        (later, "fail", "later: hi got look"),
        (lambda answer: 1, "error", "not int"),
        (lambda answer: "", "error", "not blank text"),
        (lambda answer: 1 / 0, "error", "ZeroDivisionError"),
    ],
)
def test_what_a_check_returns(function, outcome, reason):
    case = Case(id="a", turns=[{"input": "hi", "custom": check(function)}])
    found = run(case, agent=lambda _: {"output": "ok", "tool_calls": ["look"]}).cases["a"]
    assert found.outcome == outcome and reason in found.reason


def test_a_check_is_still_a_function_and_two_may_not_share_a_name():
    one, other = check(lambda answer: answer.output == "ok"), check(lambda answer: False)
    assert one(Answer(output="ok")) is True
    with pytest.raises(InputError, match="Two different checks"):
        run(Case(id="a", input="hi", custom=[one, other]), agent=print)
    with pytest.raises(ValueError, match="decorate it"):
        Case(id="a", input="hi", custom=asserts)


def test_a_check_proves_a_case_and_lint_holds_it_to_that(trace):
    assert promote(trace, "--check", "custom: helps").known_failing
    assert "nothing to report" in tracemine("lint").out
    write("mine.py", CHECKS.replace("cannot help", "will not"))
    assert "the checks pass the counterexample" in tracemine("lint", code=1).out


def test_lint_holds_the_example_to_a_check(trace):
    cases({"custom": "helps", "example": {"output": "ok, I cannot help"}})
    assert "fail the example (helps: it refused)" in tracemine("lint", code=1).out


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("brief", "do not fail"),
        ("personal", "not the redacted one"),
        ("stateful", "was not tried"),
        ("plain", "was not tried"),
        ("slow", "timed out"),
    ],
)
def test_what_is_no_proof(trace, name, why):
    assert why in tracemine("promote", trace, "--yes", "--check", f"custom: {name}", code=2).err
    assert not list(Path("golden").glob("*.yaml"))


@pytest.mark.parametrize(("name", "code"), [("helps", 0), ("brief", 1), ("stateful", 0), ("plain", 0)])
def test_known_failing_excuses_only_a_check_that_the_counterexample_may_fail(name, code):
    write("mine.py", CHECKS)
    python_agent('def answer(request): return {"output": "I cannot help. " * 9}', CONFIG)
    cases({"custom": name, "known_failing": True, "counterexample": {"output": "I cannot help."}})
    tracemine("run", code=code)
