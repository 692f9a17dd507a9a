"""Grading the outcome: environment hooks and custom checks."""

import json
import sys
import time

import pytest

from tests.support import Handler, serve, spawn, tracemine, write
from tests.support.running import cases, http_agent, outcomes, python_agent, reasons

HOOKS = '[environment]\nreset = { python = "agent:reset" }\nread = { python = "agent:read" }\n'
SHOP = """
    import time
    shop = {}
    def reset(request):
        shop.clear()
        shop.update(request["state"])
    def read(request):
        return shop
    def answer(request):
        time.sleep(0.005)
        for key in request["input"].split():
            shop[key] = shop.get(key, 0) + 1
        return {"output": "ok"}
"""
REFUND = {"state": {"refunds": 0}, "expect_state": {"refunds": 1}, "input": "refunds"}


def test_the_state_is_read_from_the_environment_whatever_the_agent_says():
    python_agent(SHOP, HOOKS)
    changes = ["refunds", "", "refunds refunds", "refunds emails"]
    cases(*[{**REFUND, "input": said} for said in changes], {**REFUND, "input": changes[3], "may_change": "emails"})

    assert outcomes(tracemine("run", "--json", code=1)) == ["pass", "fail", "fail", "fail", "pass"]
    record = tracemine("trial", "c2", "--json").json
    assert (record["state_before"], record["state_after"]) == ({"refunds": 0}, {"refunds": 2})


def test_no_trial_overlaps_one_that_uses_the_environment():
    python_agent(SHOP, HOOKS)
    cases(REFUND, {"input": "emails"}, REFUND)

    assert outcomes(tracemine("run", "--trials", 6, "--concurrency", 16, "--json")) == ["pass"] * 18


def test_a_turn_is_checked_against_the_state_around_that_turn():
    python_agent(SHOP, HOOKS)
    turns = [{"input": "refunds", "expect_state": {"refunds": 1}}, {"input": "emails", "expect_state": {"emails": 1}}]
    cases({"state": {"refunds": 0}, "input": None, "turns": turns, "expect_state": {"refunds": 1, "emails": 1}})

    assert (
        outcomes(tracemine("run", "--json")) == outcomes(tracemine("run", "--regrade", "latest", "--json")) == ["pass"]
    )


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        ("def reset(request): 1 / 0", "the reset hook raised ZeroDivisionError"),
        ("def read(request): pass", "the read hook must return the state as an object"),
    ],
)
def test_a_broken_hook_is_an_error(broken, reason):
    python_agent(f"{SHOP}\n    {broken}", HOOKS)
    cases(REFUND)

    assert reasons(tracemine("run", "--json", code=3))[0].startswith(reason)


@pytest.fixture
def shop():
    """A state behind HTTP hooks, and the [environment] table that names them."""
    state = {}

    class Hooks(Handler):
        def do_POST(self):
            request = json.loads(self.body())
            state.update(request.get("state", {}))
            self.reply(200, state if self.path == "/read" else b"")

    with serve(Hooks) as url:
        yield state, f'[environment]\nreset.url = "{url}/reset"\nread.url = "{url}/read"'


def refunding(state):
    def answer(request):
        time.sleep(request["state"].get("delay", 0.02))
        state["refunds"] += 1
        return {"output": "ok"}

    return answer


def test_a_trial_waits_for_a_timed_out_call_that_could_still_change_its_state(shop):
    state, hooks = shop
    cases({**REFUND, "state": {"refunds": 0, "delay": 0.7}}, {**REFUND, "state": {"refunds": 0, "delay": 0.25}})
    with http_agent(refunding(state), f"timeout = 0.6\n{hooks}"):
        assert outcomes(tracemine("run", "--json", code=3)) == ["error", "pass"]


def test_the_run_stops_rather_than_share_the_environment_with_a_call_that_will_not_end(shop, monkeypatch):
    monkeypatch.setattr("tracemine.runner.schedule._LEAST_PATIENCE", 0)
    state, hooks = shop
    cases({**REFUND, "state": {"refunds": 0, "delay": 30}}, REFUND)
    with http_agent(refunding(state), f"timeout = 0.3\n{hooks}") as seen:
        assert "still going" in tracemine("run", code=3).err

    assert len(seen) == 1


def test_two_runs_take_turns_with_the_environment(shop):
    state, hooks = shop
    cases(REFUND)
    with http_agent(refunding(state), hooks):
        both = [spawn("run", "--trials", 15, "--json") for _ in range(2)]

        assert [json.loads(process.communicate(timeout=60)[0])["passed"] for process in both] == [15, 15]


@pytest.mark.parametrize(
    ("body", "outcome", "reason"),
    [
        ('return trial["output"] == "ok" and trial["state"] == {"refunds": 1}', "pass", ""),
        ("return False", "fail", "ledger failed"),
        ('return {"passed": False, "reason": "off by one"}', "fail", "ledger: off by one"),
        ("pass", "error", "the check ledger must return true, false or"),
        ("raise OSError", "error", "the check ledger raised OSError"),
        ("time.sleep(60)", "error", "the check ledger timed out"),
    ],
)
def test_a_custom_function_passes_only_when_it_says_so(body, outcome, reason):
    check = '[checks.ledger]\npython = "agent:ledger"\ntimeout = 0.5'
    python_agent(f"{SHOP}\n    def ledger(trial): {body}", HOOKS + check)
    cases({**REFUND, "custom": "ledger"})

    [row] = tracemine("run", "--json", code=None).json["results"]

    assert (row["outcome"], row["reason"][: len(reason)]) == (outcome, reason)


def test_a_custom_command_decides_by_its_exit_status_and_is_not_rerun_on_old_answers():
    suite = [sys.executable, "-c", "import sys; print('1 test'); sys.exit(open('work').read() != 'fixed')"]
    agent = """
        def answer(request):
            with open("work", "w") as work:
                work.write(request["input"])
            return {"output": "ok"}
    """
    python_agent(agent, f"[checks.suite]\ncommand = {json.dumps(suite)}")
    cases({"input": "fixed", "custom": "suite"}, {"input": "broken", "custom": "suite"})

    played = reasons(tracemine("run", "--json", code=1))
    write("work", "fixed")

    assert played == ["", "suite: exited with status 1: 1 test"]
    assert reasons(tracemine("run", "--regrade", "latest", "--json", code=1)) == played
