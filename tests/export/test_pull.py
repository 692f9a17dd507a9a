"""What a pull takes: windows, filters, scores, and continuing from last time, on each generation of server."""

import gzip
import json

import pytest

from tests.support import query, shared, tracemine, write
from tests.support.fake_langfuse import Fault
from tests.support.langfuse_rows import ago, cached_ids, give_score, langfuse, trace_id, trace_rows, traces
from tracemine.config import load_project
from tracemine.export import find_trace, trace_link
from tracemine.langfuse_api.ids import trial_trace_id

every_server = pytest.mark.parametrize("legacy", [False, True], ids=["v4", "v3"])


def named(*names):
    return set(map(trace_id, names))


def cached_scores():
    return set(query("SELECT trace_id, name, value FROM scores", database="traces"))


def test_200_real_runs_with_trees_and_scores_fit_the_free_plans_minute():
    with gzip.open(shared("traces/agent-runs/airline-gpt-4o.jsonl.gz")) as lines:
        rows = [json.loads(line) for line in lines]
    with langfuse(rows) as fake:
        for number, its_id in enumerate(list(fake.traces) * 3):
            give_score(fake, number, "stars", 4)
            fake.scores[f"stars-{number}"]["subject"]["id"] = its_id
        result = tracemine("pull", "--since", "2025-06-01", "--until", "2025-07-01", "--json").json

    assert (result["traces"], result["observations"], result["scores"]) == (200, len(rows), 600)
    assert len(fake.requests) <= 29
    reads = [request for request in fake.requests if request.path == "/v2/observations"]
    assert all(request.param("fromStartTime") and request.param("toStartTime") for request in reads)


@every_server
def test_every_server_gives_the_same_trace(legacy):
    with langfuse(trace_rows("a", userId="mira", tags=["web"]), legacy=legacy) as fake:
        give_score(fake, "a", "helpful", False)
        give_score(fake, "a", "tone", "curt")
        assert "Pulled 1 trace (1 new or changed)" in tracemine("pull").out
        shown = tracemine("show", trace_id("a"), "--json").json

    assert (shown["request"], shown["answer"]) == ("Where is my order?", "It shipped.")
    assert [(call["name"], call["args"]) for call in shown["tool_calls"]] == [("lookup_order", {"order": 7})]
    assert cached_scores() == {(trace_id("a"), "helpful", 0), (trace_id("a"), "tone", "curt")}


@every_server
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "plain named tagged mira staging released failed rootless"),
        ("--name billing", "named"),
        ("--tag web --tag עברית", "tagged"),
        ("--user mira", "mira failed"),
        ("--session s1", "mira"),
        ("--environment staging --environment sdk-experiment", "staging experiment"),
        ("--release 2.0", "released"),
        ("--level error", "failed"),
        ("--level ERROR --user mira", "failed"),
        ("--level ERROR --user noa", ""),
        ("--score stars", "plain named"),
        ("--score stars<3", "plain"),
        ("--score helpful=false --tag web", "tagged"),
        ("--limit 2", "plain named"),
        ("--limit 1 --release 2.0", "released"),
        ("--since 150m --until 115m", "tagged mira staging released"),
    ],
)
def test_filters(legacy, options, expected):
    failed = trace_rows("failed", 160)
    failed[0]["userId"], failed[1]["level"] = "mira", "ERROR"
    rows = [
        *trace_rows("plain", 100, tags=["web"]),
        *trace_rows("named", 110, traceName="billing"),
        *trace_rows("tagged", 120, tags=["web", "עברית"]),
        *trace_rows("mira", 130, userId="mira", sessionId="s1"),
        *trace_rows("staging", 135, environment="staging"),
        *trace_rows("released", 140, release="2.0"),
        *failed,
        *trace_rows("rootless", 170)[1:],
        *trace_rows("experiment", environment="sdk-experiment"),
        *trace_rows("last month", 60 * 24 * 30),
    ]
    with langfuse(rows, legacy=legacy) as fake:
        for trace, name, value in [("plain", "stars", 2), ("named", "stars", 5), ("tagged", "helpful", False)]:
            give_score(fake, trace, name, value)
        give_score(fake, "last month", "stars", 1)
        tracemine("pull", *options.split())

    assert cached_ids() == named(*expected.split())


def test_filters_in_the_settings_apply_to_every_pull():
    write("tracemine.toml", '[pull]\nname = "billing"\n')
    with langfuse(trace_rows("a") + trace_rows("b", traceName="billing")):
        tracemine("pull")

    assert cached_ids() == named("b")


def test_a_sample_is_the_same_traces_each_time():
    with langfuse(traces(200)):
        first = tracemine("pull", "--since", "1d", "--sample", "0.2", "--json").json
        second = tracemine("pull", "--since", "1d", "--sample", "0.2", "--json").json

    assert 25 < first["traces"] < 55
    assert (second["traces"], second["changed"]) == (first["traces"], 0)


@every_server
def test_a_trial_is_never_mined_whatever_its_environment(legacy):
    trial = trial_trace_id("run", "case", 1)
    with langfuse(trace_rows("a") + trace_rows("trial", traceId=trial), legacy=legacy):
        tracemine("pull", "--environment", "production")
        assert "tracemine trial" in tracemine("show", trial, code=2).err

    assert cached_ids() == named("a")


def test_a_tree_is_whole_although_the_window_cuts_through_it():
    inside, before = trace_rows("inside", 121), trace_rows("before", 200)
    inside[1]["startTime"], before[1]["startTime"] = ago(100), ago(130)
    with langfuse(inside + before):
        result = tracemine("pull", "--since", "3h", "--until", "2h", "--json").json

    assert (cached_ids(), result["observations"]) == (named("inside"), 3)


def test_empty_pages_are_followed_and_the_latest_twin_wins():
    rows = trace_rows("a", updatedAt=ago(100))
    stale = [row | {"output": "Stale.", "updatedAt": ago(110), "startTime": ago(121)} for row in rows]
    with langfuse(rows + stale) as fake:
        fake.empty_pages = True
        assert tracemine("pull", "--json").json["observations"] == 3
        assert tracemine("show", trace_id("a"), "--json").json["answer"] == "It shipped."


@every_server
def test_a_bare_pull_continues_and_overlaps_for_late_rows(legacy):
    with langfuse(trace_rows("old", 600) + trace_rows("last", 200), legacy=legacy) as fake:
        tracemine("pull")
        fake.add(trace_rows("late", 214) + trace_rows("held up for hours", 150) + trace_rows("new", 0.1))
        result = tracemine("pull", "--json").json

    assert (result["traces"], result["changed"]) == (4, 3)
    assert cached_ids() == named("old", "last", "late", "held up for hours", "new")


def test_a_score_filter_continues_with_new_scores_on_older_traces():
    with langfuse(trace_rows("a") + trace_rows("b", 60 * 24 * 12)) as fake:
        give_score(fake, "a", "stars", 1)
        tracemine("pull", "--score", "stars<3")
        give_score(fake, "b", "stars", 2, minutes=1)
        tracemine("pull", "--score", "stars<3")

    assert cached_ids() == named("a", "b")


@pytest.mark.parametrize("narrow", ["--limit 1", "--user mira", "--since 1h"])
def test_a_narrow_pull_never_makes_the_next_one_skip_traces(narrow):
    with langfuse(trace_rows("a", 10, userId="mira") + trace_rows("b", 600) + trace_rows("first", 3600)):
        tracemine("pull", "--since", "3d", "--until", "2d")
        tracemine("pull", *narrow.split())
        tracemine("pull")

    assert cached_ids() == named("first", "a", "b")


def test_a_root_that_arrives_hours_late_completes_its_trace():
    root, *children = trace_rows("slow", 300)
    with langfuse(children) as fake:
        fake.add(trace_rows("later", 5))
        tracemine("pull")
        assert query("SELECT min(complete) FROM traces", database="traces") == [(0,)]
        fake.add([root])
        tracemine("pull")

    assert query("SELECT min(complete) FROM traces", database="traces") == [(1,)]


@every_server
def test_labels_and_late_feedback_reach_traces_cached_earlier(legacy):
    with langfuse(trace_rows("a", 600) + trace_rows("b", 700) + trace_rows("last", 5), legacy=legacy) as fake:
        give_score(fake, "a", "tracemine.label", "good", minutes=500)
        tracemine("pull")
        # A changed label keeps the time at which it was first given.
        fake.scores["tracemine.label-a"]["value"] = "bad"
        give_score(fake, "b", "helpful", False, minutes=1)
        give_score(fake, "never cached", "helpful", False, minutes=1)
        tracemine("pull")

    assert cached_scores() == {(trace_id("a"), "tracemine.label", "bad"), (trace_id("b"), "helpful", 0)}


def test_a_server_with_no_route_for_scores_still_gives_its_traces():
    with langfuse(traces(2)) as fake:
        fake.fault = lambda request: Fault(404) if "scores" in request.path else None
        assert "does not list scores" in tracemine("pull").out
        assert "without --score" in tracemine("pull", "--score", "stars", code=3).err

    assert cached_ids() == named(0, 1)


def test_an_empty_window_names_the_project_window_and_filters():
    with langfuse(traces(1)):
        out = tracemine("pull", "--since", "2020-01-01", "--until", "2020-01-02T12:00+02:00", "--tag", "web").out

    for part in ("support-agent", "2020-01-01 00:00 to 2020-01-02 10:00 UTC", "tags web", "--since"):
        assert part in out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--since 01/02/2026", "not a time"),
        ("--since 99999999999999d", "not a time"),
        ("--since 1d --until 2d", "earlier than"),
        ("--since 2999-01-01", "in the past"),
        ("--score stars<few", "--score takes"),
        ("--sample 50", "use --limit"),
    ],
)
def test_a_bad_option_is_refused_before_any_request(options, message):
    with langfuse() as fake:
        assert message in tracemine("pull", *options.split(), code=2).err

    assert fake.requests == []


@every_server
@pytest.mark.parametrize("options", [(), ("--sample", 1)])
def test_feedback_that_is_changed_or_late_arrives(legacy, options):
    with langfuse(trace_rows("a", 600) + trace_rows("last", 5), legacy=legacy) as fake:
        give_score(fake, "a", "helpful", True, minutes=590)
        tracemine("pull", *options)
        fake.scores["helpful-a"] |= {"value": False, "updatedAt": ago(1)}
        give_score(fake, "a", "stars", 1, minutes=1)
        tracemine("pull", *options)

    assert cached_scores() == {(trace_id("a"), "helpful", 0), (trace_id("a"), "stars", 1)}


def test_a_score_filter_continues_with_feedback_that_has_turned_bad():
    with langfuse(trace_rows("turned", 600) + trace_rows("bad", 700)) as fake:
        give_score(fake, "turned", "helpful", True, minutes=590)
        give_score(fake, "bad", "helpful", False, minutes=690)
        tracemine("pull", "--score", "helpful=false")
        fake.scores["helpful-turned"] |= {"value": False, "updatedAt": ago(1)}
        assert tracemine("pull", "--score", "helpful=false", "--json").json["traces"] == 1

    assert cached_ids() == named("turned", "bad")


def test_metadata_that_comes_cut_is_asked_for_whole():
    question = "The boiler makes a noise. " * 34 + "What does it cost?"
    write("tracemine.toml", '[pull]\nrequest = "metadata.question"\n')
    with langfuse(trace_rows("a", metadata={"question": question, "exact": "x" * 200})) as fake:
        fake.cuts_metadata = True
        tracemine("pull")
        assert tracemine("show", trace_id("a"), "--json").json["request"] == question
        fake.add(trace_rows("b", metadata={"no, name": question}))
        assert "may be cut" in tracemine("pull", code=3).err


@every_server
def test_a_tag_may_hold_a_comma(legacy):
    with langfuse(trace_rows("a", tags=["eu, west"]) + trace_rows("b", tags=["eu"]), legacy=legacy):
        tracemine("pull", "--tag", "eu, west")

    assert cached_ids() == named("a")


def test_traces_from_before_a_move_to_v4_are_found_under_the_old_routes():
    with langfuse(trace_rows("new") + trace_rows("old", 3000) + trace_rows("older", 60 * 24 * 20)) as fake:
        fake.before_v4 = named("old", "older")
        assert tracemine("pull", "--json").json["traces"] == 2
        assert tracemine("show", trace_id("older"), "--json").json["answer"] == "It shipped."


@pytest.mark.parametrize(("legacy", "route"), [(False, "/v2/observations"), (True, "/traces")])
def test_an_empty_pull_names_the_api_that_was_asked(legacy, route):
    with langfuse(legacy=legacy):
        assert f"/api/public{route}" in tracemine("pull").out


def test_a_trace_of_no_known_project_is_linked_under_the_keys_project():
    with langfuse(trace_rows("a", projectId=None)) as fake:
        project = load_project()
        link = trace_link(project.langfuse, find_trace(project, trace_id("a")))

    assert link == f"{fake.url}/project/demo-project/traces/{trace_id('a')}"
