"""A pull against a server that refuses, fails or struggles, and a pull that is killed."""

import os
import threading
import time
from datetime import datetime, timedelta
from unittest.mock import patch

import pytest

from tests.support import query, spawn, tracemine, write
from tests.support.fake_langfuse import Fault
from tests.support.langfuse_rows import ago, cached_ids, give_score, langfuse, trace_id, trace_rows, traces
from tracemine.config import load_project
from tracemine.langfuse_api.client import Client, LangfuseError


def is_tree(request):
    return "metadata" in request.param("fields", "").split(",")


@pytest.fixture
def pauses():
    with patch("tracemine.langfuse_api.client.time", wraps=time) as clock:
        clock.sleep = (taken := []).append
        yield taken


def test_missing_keys_say_where_to_put_them():
    assert ".env" in tracemine("pull", code=2).err


def test_wrong_keys_name_the_region_and_are_not_printed():
    with langfuse() as fake:
        os.environ["LANGFUSE_SECRET_KEY"] = "sk-lf-wrong"
        refused = tracemine("pull", code=3).err
        fake.fail(Fault(403, body={"message": "sk-lf-wrong is suspended"}))
        echoed = tracemine("pull", code=3).err

    assert "region" in refused and refused.count("\n") == 1
    assert "suspended" in echoed and "sk-lf-wrong" not in refused + echoed


def test_an_unreachable_server_is_named_without_its_password():
    with langfuse():
        os.environ["LANGFUSE_BASE_URL"] = "http://me:hunter2@127.0.0.1:1"
        message = tracemine("pull", code=3).err

    assert "Cannot reach Langfuse at http://127.0.0.1:1" in message and "hunter2" not in message


@pytest.mark.parametrize(
    "fault",
    [Fault(200, body=b"<html>Sign in</html>"), Fault(200, body={"ok": 1}), Fault(404), Fault(302, {"Location": "/"})],
)
def test_an_address_that_is_not_langfuse_points_at_the_setting(fault):
    with langfuse() as fake:
        fake.fault = lambda request: fault
        assert "LANGFUSE_BASE_URL" in tracemine("pull", code=3).err


def test_retry_after_is_obeyed_and_passing_failures_are_retried(pauses, caplog):
    with langfuse(traces(3)) as fake:
        fake.fail(None, Fault(429, {"Retry-After": 42}), Fault(503), Fault(), None, Fault(500))
        tracemine("pull")

    assert "Waiting 42 s" in caplog.text
    assert pauses[0] == 42
    assert len(cached_ids()) == 3


@pytest.mark.parametrize("seconds", [1, 86_400])
def test_a_rate_limit_that_does_not_lift_ends_the_pull(pauses, seconds):
    with langfuse() as fake:
        fake.fault = lambda request: Fault(429, {"Retry-After": seconds})
        assert "limiting requests" in tracemine("pull", code=3).err

    assert sum(pauses) <= 10


def test_patience_holds_against_a_server_that_never_answers():
    released = threading.Event()
    with langfuse() as fake, Client(load_project().langfuse, patience=0.1) as client:
        fake.fault = lambda request: released.wait(10) and None
        with pytest.raises(LangfuseError, match="did not answer in time"):
            client.get("/projects")
        released.set()


def test_a_cursor_that_never_moves_ends_the_pull():
    with langfuse() as fake:
        fake.fault = lambda request: Fault(200, body={"data": [], "meta": {"cursor": "same"}})
        assert "same page" in tracemine("pull", code=3).err


@pytest.mark.parametrize("status", [401, 500])
def test_an_outage_keeps_what_arrived_and_the_next_pull_fetches_only_the_rest(status):
    with langfuse(traces(250)) as fake:
        fake.fault = lambda request: Fault(status) if sum(map(is_tree, fake.requests)) > 1 else None
        assert "is kept" in tracemine("pull", "--since", "30d", code=3).err
        assert len(cached_ids()) == 100
        fake.fail()
        fake.add(trace_rows("weeks old", 60 * 24 * 20))
        assert tracemine("pull", "--json").json["traces"] == 151

    assert len(cached_ids()) == 251


def test_a_server_that_can_list_but_not_give_payloads_is_an_outage_and_no_trace_is_given_up():
    with langfuse(traces(50)) as fake:
        fake.fault = lambda request: Fault(503) if is_tree(request) else None
        for _ in range(2):
            assert tracemine("pull", "--json", code=3).json["missed"] == []
        assert len(fake.requests) <= 29
        fake.fail()
        tracemine("pull")

    assert len(cached_ids()) == 50


def test_whole_traces_on_a_finished_page_are_kept_when_the_next_page_fails():
    with langfuse(traces(10)) as fake, patch("tracemine.langfuse_api.paging.LARGEST_PAGE", 20):
        give_score(fake, 0, "stars", 1)
        fake.fault = lambda request: Fault(401) if request.param("cursor") else None
        tracemine("pull", code=3)
        assert query("SELECT count(*), min(complete) FROM traces", database="traces") == [(6, 1)]
        fake.fail()
        assert tracemine("pull", "--json").json["scores"] == 1


def test_scores_that_fail_do_not_hold_up_the_traces_and_come_with_the_next_pull():
    with langfuse(traces(110)) as fake:
        give_score(fake, 109, "stars", 1, minutes=200)
        fake.fault = lambda request: Fault(500) if "scores" in request.path else None
        assert "scores" in tracemine("pull", code=3).err
        assert len(cached_ids()) == 110
        fake.fail()
        assert tracemine("pull", "--json").json["scores"] == 1


@pytest.mark.parametrize("killed_at", [5, 8])
def test_a_killed_pull_resumes_with_no_loss(killed_at):
    with langfuse(traces(250)) as fake:
        for number in range(250):
            give_score(fake, number, "stars", 3)
        fake.fault = lambda request: process.kill() if len(fake.requests) == killed_at else None
        with (process := spawn("pull")):
            assert process.wait(60) != 0
        assert cached_ids()
        tracemine("pull")

    counts = "SELECT (SELECT sum(complete) FROM traces), (SELECT count(*) FROM search), count(*) FROM scores"
    assert query(counts, database="traces") == [(250, 250, 250)]


@pytest.mark.parametrize("legacy", [False, True], ids=["v4", "v3"])
def test_one_huge_trace_does_not_stop_the_other_49_and_is_tried_again(legacy):
    huge = trace_rows("huge", 140.5)
    huge[1]["output"] = "x" * 300_000
    with langfuse(traces(49) + huge, legacy=legacy) as fake:
        fake.largest_reply = 200_000
        assert trace_id("huge") in tracemine("pull", code=3).err
        assert len(cached_ids()) == 49
        fake.largest_reply = None
        tracemine("pull")

    assert len(cached_ids()) == 50


@pytest.mark.parametrize("status", [413, 422, 500, 504])
def test_pages_shrink_to_what_the_server_manages(status):
    with langfuse(traces(60)) as fake:
        fake.fault = lambda request: Fault(status) if is_tree(request) and int(request.param("limit")) > 70 else None
        assert tracemine("pull", "--json").json["observations"] == 180

    assert len(fake.requests) < 30


def test_pages_settle_under_the_size_limit_and_waste_no_more_requests():
    rows = [row for number in range(60) for row in trace_rows(number, 120 + number, result="x" * 5000)]
    with langfuse(rows) as fake, patch("tracemine.langfuse_api.paging._FULL_PAGE_BYTES", 20_000):
        fake.largest_reply = 50_000
        assert tracemine("pull", "--json").json["observations"] == 180

    assert [int(request.param("limit")) for request in fake.requests if is_tree(request)] == [1000, 250, 62] + [15] * 12


def wider_than(span, status):
    def fault(request):
        bounds = [datetime.fromisoformat(v[0]) for k, v in request.query.items() if k.startswith(("from", "to"))]
        return Fault(status) if bounds and max(bounds) - min(bounds) > span else None

    return fault


@pytest.mark.parametrize("legacy", [False, True], ids=["v4", "v3"])
@pytest.mark.parametrize("status", [422, 500, 524])
def test_the_window_narrows_when_the_query_runs_out_of_time(legacy, status):
    with langfuse([row for day in range(7) for row in trace_rows(day, 60 + day * 1440)], legacy=legacy) as fake:
        fake.fault = wider_than(timedelta(days=1), status)
        tracemine("pull")

    assert len(cached_ids()) == 7


def test_a_server_that_manages_only_an_hour_at_a_time_is_read():
    with langfuse(traces(2)) as fake:
        fake.fault = wider_than(timedelta(hours=1), 500)
        tracemine("pull", "--since", "6h")

    assert len(cached_ids()) == 2


def test_a_v3_server_whose_v4_route_always_fails_is_read():
    with langfuse(traces(2), legacy=True) as fake:
        fake.fault = lambda request: Fault(500) if request.path == "/v2/observations" else None
        tracemine("pull")

    assert len(cached_ids()) == 2


@pytest.mark.parametrize("status", [401, 404])
def test_an_error_gives_the_servers_own_reason(status):
    with langfuse() as fake:
        fake.fault = lambda request: Fault(status, body={"message": "Reading is switched off."})
        assert "Reading is switched off." in tracemine("pull", code=3).err


@pytest.mark.parametrize("always", [False, True])
def test_pages_that_overlap_are_read_again_and_a_count_that_still_differs_is_reported(always):
    def overlapping(request):
        if (
            request.param("fields") == "core"
            and request.param("toTimestamp")
            and (always or request.param("limit") == "100")
        ):
            numbers = {"1": (0, 1, 2), "2": (2, 4)}[request.param("page", "1")]
            rows = [{"id": trace_id(number), "timestamp": ago(120)} for number in numbers]
            return Fault(200, body={"data": rows, "meta": {"totalItems": 5, "totalPages": 2}})
        return None

    with langfuse(traces(5), legacy=True) as fake:
        fake.fault = overlapping
        said = tracemine("pull", code=3 if always else 0).err

    assert len(cached_ids()) == 5 - always
    assert ("counts 5 traces" in said and "listed 4" in said) == always


def test_a_count_that_includes_unmerged_versions_is_reported_and_fails_no_pull(caplog):
    with langfuse(traces(40), legacy=True) as fake:
        fake.unmerged = True
        tracemine("pull")

    assert len(cached_ids()) == 40
    assert "counts 120 traces" in caplog.text
    assert "listed 40" in caplog.text


def test_a_trace_that_is_listed_and_not_given_is_reported():
    with langfuse(traces(2), legacy=True) as fake:
        fake.fault = lambda request: Fault(404) if request.path.endswith(trace_id(1)) else None
        assert trace_id(1) in tracemine("pull", code=3).err
        fake.fail()
        tracemine("pull")

    assert len(cached_ids()) == 2


@pytest.mark.parametrize("table", ["langfuse", "pull"])
def test_extra_headers_get_every_request_past_an_access_proxy(monkeypatch, table):
    token = "gate-7Hq2x9Lm"
    write("golden/a.yaml", {"id": "a", "input": "Hi", "must_include": ["Hello"]})
    with langfuse(traces(1)) as fake:
        fake.fault = lambda request: None if request.headers["X-Gate"] == token else Fault(302, {"Location": "/in"})
        assert "[langfuse] headers" in tracemine("pull", code=3).err
        write("tracemine.toml", f'[{table}]\nheaders = {{ X-Gate = "${{GATE}}" }}\n')
        assert "needs GATE" in tracemine("pull", code=2).err
        monkeypatch.setenv("GATE", token)
        for command in (["pull"], ["dataset"], ["label", "bad", trace_id(0)], ["push"]):
            tracemine(*command)
        fake.fail(Fault(403, body={"message": f"{token} has expired"}))
        assert "[key] has expired" in tracemine("pull", code=3).err

    assert (len(cached_ids()), len(fake.scores), len(fake.store["dataset items"])) == (1, 1, 1)


def test_a_trace_past_the_size_limit_or_with_a_bad_row_is_reported_and_the_rest_kept():
    rows = traces(3) + trace_rows("huge", result="x" * 200_000)
    rows[1]["endTime"] = "soon"
    with langfuse(rows), patch("tracemine.limits.TRACE_BYTES", 100_000):
        result = tracemine("pull", "--json", code=3).json

    assert {missed["id"] for missed in result["missed"]} == {trace_id(0), trace_id("huge")}
    assert cached_ids() == {trace_id(1), trace_id(2)}


@pytest.mark.parametrize(
    "payload",
    ['"half \\ud83d"', "half \ud83d", '{"n": NaN}', '{"n": ' + "9" * 5000 + "}", "nul \0"]
    + ['{"a":' * depth + "1" + "}" * depth for depth in (198, 5000)],
    ids=lambda payload: ascii(payload[:12]),
)
def test_awkward_values_are_stored_and_shown(payload):
    rows = trace_rows("a")
    rows[1] |= {"input": payload, "output": payload, "metadata": {"note": payload, "n": float("nan")}}
    with langfuse(rows):
        tracemine("pull")
        assert tracemine("pull", "--since", "1d", "--json").json["changed"] == 0
        assert tracemine("show", trace_id("a"), "--json").json["tool_calls"][0]["name"] == "lookup_order"


def test_scores_that_are_refused_or_unreadable_after_others_came_are_reported():
    with langfuse(traces(110)) as fake:
        give_score(fake, 0, "stars", 1)
        fake.scores["odd"] = fake.scores["stars-0"] | {"id": "odd", "name": "odd", "value": "1,250"}
        fake.fault = lambda request: Fault(403) if trace_id(109) in request.param("traceId", "") else None
        said = tracemine("pull", code=3).err
    assert "A score named odd could not be read" in said
    assert "Some scores could not be read" in said


def test_a_scores_name_may_hold_a_comma():
    with langfuse(traces(2)) as fake:
        give_score(fake, 1, "helpful, overall", False)
        tracemine("pull", "--score", "helpful, overall=false")
    assert cached_ids() == {trace_id(1)}
