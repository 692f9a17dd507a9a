"""`run --batch`: half price, any order, and never paid for twice."""

import time

import pytest

from tests.support import query, spawn, tracemine
from tests.support.fake_anthropic import EXPIRED, Failure, Message, verdict
from tests.support.judged import CHEAP, STRICT, cases, configure, fair, judged_project, numbered, reply_in, run


@pytest.fixture(autouse=True)
def api(monkeypatch):
    with judged_project(monkeypatch) as api:
        yield api


def outcomes(result):
    return [row["outcome"] for row in sorted(result.json["results"], key=lambda row: row["case_id"])]


def test_shuffled_results_reach_their_own_trials_at_half_price(api):
    cases(*numbered(good=5, bad=4))

    done = run("--batch", code=1)

    assert outcomes(done) == ["pass"] * 5 + ["fail"] * 4
    assert [asked.model for asked in api.asked if not asked.batch] == [CHEAP, STRICT]
    assert [len(batch["results"]) for batch in api.batches.values()] == [8, 3]
    assert done.json["judge_cost"]["strict"]["cost"] == pytest.approx(0.0072 + 3 * 0.0036)
    assert outcomes(run("--batch")) == outcomes(done)
    assert len(api.asked) == 13


def test_what_may_yet_succeed_is_sent_once_more_and_the_rest_is_an_error(api):
    script = {
        "good late": [EXPIRED, verdict("pass")],
        "good busy": [Failure(529), verdict("pass")],
        "good cut": [Message(verdict("pass"), "max_tokens"), verdict("pass")],
        "good never": [EXPIRED, EXPIRED],
        "good refused": [Message(None, "refusal"), "No."],
        "good invalid": [Failure(400)],
    }
    configure("spot_check = 0")
    cases("good", *script)
    api.answer = lambda asked: script[reply_in(asked)].pop(0) if asked.batch else fair(asked)

    assert outcomes(run("--batch", "--concurrency", 1, code=3)) == ["pass"] * 4 + ["error"] * 3
    assert not any(script.values())
    rooms = {name: [asked.body["max_tokens"] for asked in api.asked if reply_in(asked) == name] for name in script}
    assert (rooms["good cut"], rooms["good late"]) == ([8192, 16384], [8192, 8192])


def test_a_killed_run_collects_its_batch(api):
    cases(*numbered(good=6))
    api.batches_end = False
    with spawn("run", "--batch") as process:
        while not api.batches and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    api.batches_end = True

    assert outcomes(run("--resume", code=0)) == ["pass"] * 6
    assert (len(api.batches), len(api.asked)) == (1, 6)
    assert not query("SELECT * FROM batches")


def test_a_batch_whose_id_never_arrived_is_found_again(api):
    cases(*numbered(good=6))
    api.lose_batch_reply = True
    assert "--resume" in tracemine("run", "--batch", code=3).err

    assert outcomes(run("--resume", code=0)) == ["pass"] * 6
    assert (len(api.batches), len(api.asked)) == (1, 6)


def test_a_busy_api_delays_a_batch_without_repeating_it(api):
    cases(*numbered(good=3))
    api.batch_failures += [Failure(429), Failure(529), None, *[Failure(500)] * 5]

    assert outcomes(run("--batch", code=0)) == ["pass"] * 3
    assert len(api.batches) == 1


def test_a_gateway_without_batches_is_named(api):
    cases(*numbered(good=3))
    api.batch_failures.append(Failure(404))

    assert "without --batch" in tracemine("run", "--batch", code=3).err


def test_a_bad_model_is_noticed_before_a_batch_is_sent(api):
    cases(*numbered(good=3))
    api.unknown_models.add(CHEAP)

    assert CHEAP in tracemine("run", "--batch", code=3).err
    assert not api.batches


def test_a_batch_that_would_pass_max_cost_is_not_sent(api):
    cases(*numbered(bad=12))

    assert "--max-cost" in tracemine("run", "--batch", "--max-cost", 0.03, code=3).err
    assert len(api.batches) == 1


def test_a_family_without_batches_is_asked_directly(api):
    configure('spot_check = 0\ncheap = "openai:gpt-scripted"')
    cases(*numbered(good=1, bad=3))

    assert outcomes(run("--batch", code=1)) == ["pass"] + ["fail"] * 3
    assert [asked.model for asked in api.asked if asked.batch] == [STRICT] * 2
