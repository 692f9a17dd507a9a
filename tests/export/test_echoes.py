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


def left_out_of_a_run(traces, question=ASK):
    """Three trials, ten seconds apart. Each trace is given by the seconds from the first trial to it."""
    rows = [row for second, fields in traces.items() for row in trace_rows(second, 10 - second / 60, **fields)]
    for n in range(3):
        ids = {"traceId": trial_trace_id("run", "case", n), "environment": "sdk-experiment"}
        rows += trace_rows(f"trial {n}", 10 - n / 6, question, **ids)
    with langfuse(rows):
        ids = tracemine("pull", "--json").json["left_out"]
    return {second for second in traces if trace_id(second) in ids}


@pytest.mark.parametrize("skew", [0, 5, -5, 37])
@pytest.mark.parametrize("key", ["release", "userId", "sessionId"])
def test_traces_in_step_with_a_run_are_its_trials_whatever_their_clock_and_ids(skew, key):
    traces = {skew + n: {key: f"id{n}"} for n in (0, 10, 20)}
    assert left_out_of_a_run(traces) == traces.keys()


@pytest.mark.parametrize("seconds", [(5, 32, 47), (5, 15), (-41, -23, 5, 15, 25, 52), (-33, 0, 10, 20)])
def test_users_of_a_popular_question_are_kept(seconds):
    assert left_out_of_a_run({second: {"userId": f"user{second}"} for second in seconds}) == set()


def test_users_are_kept_where_traffic_is_too_busy_to_tell():
    others = {second + 0.5: {"request": OTHER} for second in range(5, 25)}
    assert left_out_of_a_run(others | {second: {"userId": f"user{second}"} for second in (5, 15, 25)}) == set()


def test_a_trials_id_needs_no_clock():
    assert left_out([ASK], {"trial": {"sessionId": "0a1b2c3d4e-refund-1", "minutes": 14}}) == {"trial"}


def test_a_trial_accounts_for_a_turn_as_often_as_it_says_it():
    traces = {0: {}, 0.2: {"request": "yes"}, 0.4: {"request": "yes"}, 0.6: {"request": "yes"}}
    assert left_out_of_a_run(traces, f"{ASK}\n\nyes\n\nyes") == {0, 0.2, 0.4}


def test_what_is_left_out_is_named_and_can_be_fetched():
    with langfuse(trial() + trace_rows("echo", 9.995)):
        assert trace_id("echo") in tracemine("pull").out
        assert tracemine("show", trace_id("echo"), "--json").json["request"] == ASK
        tracemine("pull")

    assert cached_ids() == {trace_id("echo")}


def test_an_agents_own_root_within_a_trial_is_no_second_trial():
    root, *_ = trial()
    with langfuse(
        [root, root | {"id": "own", "parentObservationId": "root"}, *trace_rows("a", 9.995), *trace_rows("b", 9.995)]
    ):
        assert len(tracemine("pull", "--json").json["left_out"]) == 1


def test_a_trace_that_was_cached_before_its_root_showed_it_to_be_a_trial_is_dropped():
    root, tool, model = trace_rows("echo", 9.995)
    with langfuse([tool]) as fake:
        tracemine("pull")
        assert cached_ids() == {trace_id("echo")}
        fake.add([*trial(), root, model])
        tracemine("pull")

    assert not cached_ids()
