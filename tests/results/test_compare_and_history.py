from tests.support import git, query, tracemine
from tests.support.scripted_runs import run, set_up

MANY = {f"c{number}": {} for number in range(10)}


def test_compare_shows_flips_where_they_part_and_what_changed_around_them():
    def reply(output, tool, description):
        calls = [{"name": "look"}, {"name": tool, "args": {"id": 1}}]
        return [{"output": output, "tool_calls": calls, "tool_definitions": [{"name": "look", "text": description}]}]

    set_up({"broke": {}, "mended": {}, "edited": {}, "gone": {}})
    run({"broke": reply("right", "refund", "old"), "mended": "f", "edited": "p", "gone": "p"})
    set_up({"broke": {"tags": ["x"]}, "mended": {}, "edited": {"must_include": ["else"]}, "new": {}})
    run({"broke": reply("wrong", "cancel", "new"), "mended": "p", "edited": "p", "new": "p"})

    found = tracemine("compare", "--json").json
    lists = {key: found[key] for key in ("regressed", "fixed", "changed", "added", "removed", "changed_tools")}
    assert list(lists.values()) == [["broke"], ["mended"], ["edited"], ["new"], ["gone"], ["look"]]
    assert found["partings"]["broke"] == {"step": 2, "a": 'calls refund {"id": 1}', "b": 'calls cancel {"id": 1}'}
    assert found["measures"]["answer"] == {"a": 0.5, "b": 0.5}
    assert "REGRESSED broke  1/1 → 0/1" in tracemine("compare").out


def test_compare_takes_commits_and_gives_a_verdict():
    set_up(MANY)
    git("init")
    for step in "fp":
        git("commit", "--allow-empty", "-m", step)
        run(dict.fromkeys(MANY, step))
    better = tracemine("compare", "HEAD~1", git("rev-parse", "--short", "HEAD"), "--json").json
    assert (better["verdict"], better["difference"]) == ("better", 1)
    assert tracemine("compare", "latest", "previous", "--json").json["verdict"] == "worse"
    assert "`tracemine history`" in tracemine("compare", "nothing", "latest", code=2).err


def test_an_outage_does_not_make_a_run_worse():
    set_up(MANY)
    run(dict.fromkeys(MANY, "p"))
    run(dict.fromkeys(MANY, "e"))
    found = tracemine("compare", "--json").json
    assert (found["difference"], found["verdict"], len(found["errored"])) == (-1, "inconclusive", 10)
    assert "10 with errors" in tracemine("compare").out


def test_a_lowered_threshold_is_an_edit_and_not_a_fix():
    for threshold in (1, 0.5):
        set_up({"a": {"threshold": threshold}, "b": {}})
        run({"a": "pf", "b": "pp"})
    found = tracemine("compare", "--json").json
    assert (found["fixed"], found["changed"]) == ([], ["a"])


def test_history_follows_the_suite_or_one_case():
    assert "no runs yet" in tracemine("history").out
    set_up({"a": {}, "b": {}})
    for output, cost in (("wrong", 1), ("right", 3), ("right", 2)):
        run({"a": [{"output": output, "cost": cost}], "b": "p"})
    query("UPDATE trials SET seconds = 1")

    points = tracemine("history", "--json").json
    assert [(point["pass_rate"], point["pareto"]) for point in points] == [(0.5, True), (1, False), (1, True)]
    shown = tracemine("history", "--limit", 2)
    assert shown.out.count("100.0%") == 2 and "50.0%" not in shown.out and "fewer than 20" in shown.err
    assert "phrase missing" in tracemine("history", "--case", "a").out
    tracemine("history", "--case", "c", code=2)


def test_history_gives_the_figures_that_the_run_gave():
    set_up({"a": {}, "b": {}, "c": {"trials": 1}})
    ran = run({"a": [{"output": "right", "cost": 1}, "e"], "b": "pf", "c": "p"}, "--json").json
    [point] = tracemine("history", "--json").json
    assert point == {key: ran.get(key, True) for key in point}
    query("DELETE FROM trials WHERE case_id = 'c'")
    [point] = tracemine("history", "--json").json
    assert [point[key] for key in ("trials", "passed", "failed", "errors")] == [5, 2, 1, 2]


def test_the_front_weighs_the_cost_of_a_trial_and_an_unknown_cost_beats_none():
    set_up({"a": {}})
    for replies in ([{"output": "right", "cost": 2}], [{"output": "right", "cost": 1}] * 3, "p"):
        run({"a": replies})
    query("UPDATE trials SET seconds = 1")
    assert [point["pareto"] for point in tracemine("history", "--json").json] == [False, True, True]


def test_history_warns_of_a_month_without_a_failure():
    set_up({"a": {}})
    first = run({"a": "p"}, "--json").json["run_id"]
    run({"a": "p"})
    assert "100% for" not in tracemine("history").err
    query("UPDATE runs SET started_at = '2020-01-01T00:00:00Z' WHERE id = ?", first)
    assert "100% for" in tracemine("history").err
