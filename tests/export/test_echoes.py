"""A real user who asks a trial's question during the trial is still pulled."""

import pytest

from tests.support import tracemine, write
from tests.support.langfuse_rows import cached_ids, langfuse, trace_id, trace_rows
from tracemine.langfuse_api.ids import trial_trace_id

ASK, OTHER = "Where is my order?", "Can I pay later?"


def trial(question=ASK):
    return trace_rows(question, 10, question, traceId=trial_trace_id("run", question, 1), environment="sdk-experiment")


def left_out(trials, traces):
    rows = [row for name, fields in traces.items() for row in trace_rows(name, **{"minutes": 9.995} | fields)]
    with langfuse([*(row for question in trials for row in trial(question)), *rows]):
        ids = tracemine("pull", "--json").json["left_out"]
    assert cached_ids() == set(map(trace_id, traces)) - set(ids)
    return {name for name in traces if trace_id(name) in ids}


@pytest.mark.parametrize(
    "real", [{"userId": "dana"}, {"sessionId": "s-81"}, {"answer": None}, {"minutes": 9.5}, {"answer": "Which one?"}]
)
def test_a_user_is_not_taken_for_a_trial_that_left_no_trace(real):
    assert left_out([ASK], {"real": real}) == set()


@pytest.mark.parametrize("real", [{}, {"answer": None}, {"userId": "dana", "traceName": "mobile"}])
def test_a_trial_accounts_for_one_trace(real):
    assert left_out([ASK], {"trial": {}, "real": real | {"minutes": 9.985}}) == {"trial"}


def test_the_trace_with_the_trials_id_is_the_one_left_out():
    marked = {"sessionId": "0a1b2c3d4e-refund-1", "userId": "guest", "minutes": 9.985}
    assert left_out([ASK], {"trial": marked, "real": {}}) == {"trial"}


@pytest.mark.parametrize("ids", [({"userId": "qa"},) * 2, ({"sessionId": "a"}, {"sessionId": "b"})])
def test_ids_that_the_agent_gives_every_trial_do_not_make_them_users(ids):
    traces = {"one": ids[0], "two": ids[1] | {"request": OTHER}, "real": {"userId": "dana"}}
    assert left_out([ASK, OTHER], traces) == {"one", "two"}


def test_a_user_that_the_settings_send_is_no_stranger():
    write("tracemine.toml", '[agent]\nurl = "http://127.0.0.1:9"\nbody = { q = "{{input}}", user = "qa-bot" }\n')
    assert left_out([ASK], {"trial": {"userId": "qa-bot"}}) == {"trial"}


def test_what_is_left_out_is_named_and_can_be_fetched():
    with langfuse(trial() + trace_rows("echo", 9.995)):
        assert trace_id("echo") in tracemine("pull").out
        assert tracemine("show", trace_id("echo"), "--json").json["request"] == ASK
