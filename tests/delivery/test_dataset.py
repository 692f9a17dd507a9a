"""The mirror of golden/ in a Langfuse dataset, written through the real SDK."""

from pathlib import Path

import pytest

from tests.support import git, tracemine, write
from tests.support.fake_langfuse import Fault
from tests.support.fake_langfuse.server import SECRET_KEY
from tests.support.pushing import CASE, SOURCE, connected, posts
from tracemine.langfuse_api.ids import digest


def active(langfuse):
    return [item for item in langfuse.store["dataset items"].values() if item["status"] == "ACTIVE"]


def test_a_case_becomes_an_item_linked_to_its_trace(langfuse):
    assert "1 case written" in tracemine("dataset").out

    [item] = active(langfuse)
    assert item["input"] == {"input": CASE["input"]}
    assert item["expectedOutput"] == {"must_call": ["create_refund"], "must_include": ["refunded"]}
    assert (item["sourceTraceId"], item["metadata"]["case_id"]) == (SOURCE["trace_id"], "refund")


def test_a_v3_server_whose_items_lack_newer_fields_is_mirrored_to(monkeypatch):
    with connected(monkeypatch, legacy=True):
        assert tracemine("dataset", "--json").json["written"] == ["refund"]
        assert tracemine("dataset", "--json").json["unchanged"] == ["refund"]


def test_only_what_changed_is_written_again(langfuse):
    write("golden/more.jsonl", [CASE | {"id": f"case-{number}"} for number in range(101)])
    tracemine("dataset")
    write("golden/refund.yaml", CASE | {"tags": ["smoke"]})

    report = tracemine("dataset", "--json").json

    assert (report["written"], len(report["unchanged"])) == (["refund"], 101)
    assert len(posts(langfuse, "/dataset-items")) == 103


def test_a_deleted_case_is_archived_and_other_peoples_items_stay(langfuse):
    write("golden/other.yaml", CASE | {"id": "other"})
    tracemine("dataset")
    langfuse.store["dataset items"]["theirs"] = active(langfuse)[0] | {"id": "theirs"}
    Path("golden/other.yaml").unlink()

    assert tracemine("dataset", "--json").json["archived"] == ["other"]
    assert len(active(langfuse)) == 2

    write("golden/other.yaml", CASE | {"id": "other"})
    tracemine("dataset")
    assert len(active(langfuse)) == 3


def test_an_empty_or_malformed_folder_archives_nothing(langfuse):
    tracemine("dataset")

    write("golden/refund.yaml", "id: [")
    tracemine("dataset", code=2)
    Path("golden/refund.yaml").unlink()
    tracemine("dataset", code=3)

    assert len(active(langfuse)) == 1


def test_two_datasets_can_hold_one_case(langfuse):
    tracemine("dataset")
    tracemine("dataset", "--name", "team/שלום")

    assert [item["datasetName"] for item in active(langfuse)] == ["tracemine-golden", "team/שלום"]


def test_no_key_and_no_link_to_another_project_is_written(langfuse):
    write(
        "golden/refund.yaml",
        CASE | {"input": f"My key is {SECRET_KEY}", "source": {"trace_id": "ab12", "project": "acme"}},
    )

    assert "another project: refund" in tracemine("dataset").err
    assert active(langfuse)[0]["sourceTraceId"] is None
    assert SECRET_KEY not in str(active(langfuse))


def test_a_refusal_is_put_into_words(langfuse):
    langfuse.fail(None, Fault(403, body={"message": "Plan limit reached"}))

    assert "Plan limit reached" in tracemine("dataset", code=3).err


def inputs(langfuse):
    return sorted(item["input"]["input"] for item in active(langfuse))


def commit(**cases):
    """Commit each case with this input, or its deletion."""
    git("init", "-b", "main")
    for name, text in cases.items():
        path = write(f"golden/{name}.yaml", f"id: {name}\ninput: {text}\nmust_include: ok\n")
        if text is None:
            path.unlink()
    git("add", "-A")
    git("commit", "-m", "Cases")


@pytest.mark.parametrize("in_git", [True, False])
def test_a_second_repository_leaves_the_firsts_items_alone(langfuse, project, monkeypatch, in_git):
    for team in ("first", "second"):
        monkeypatch.chdir(write(project.parent / team / "tracemine.toml", "").parent)
        for name in ("greeting", team):
            write(f"golden/{name}.yaml", {"id": name, "input": f"{team} {name}", "must_include": "ok"})
        if in_git:
            commit()
        tracemine("dataset")
    assert inputs(langfuse) == ["first first", "first greeting", "second greeting", "second second"]

    Path("golden/greeting.yaml").unlink()
    tracemine("dataset")
    assert inputs(langfuse) == ["first first", "first greeting", "second second"]


def test_only_a_checkout_that_had_a_case_archives_it(langfuse, project, monkeypatch):
    commit(refund="old")
    git("branch", "older")
    commit(newer="new")
    tracemine("dataset")
    git("checkout", "older")
    assert tracemine("dataset", "--json").json["archived"] == []
    assert inputs(langfuse) == ["new", "old"]

    git("clone", "-b", "main", ".", "../clone")
    monkeypatch.chdir("../clone")
    commit(refund="edited", newer=None)
    tracemine("dataset")
    assert inputs(langfuse) == ["edited"]


def test_a_shallow_clone_knows_its_repositorys_items(langfuse, project, monkeypatch):
    commit(refund="old")
    commit(newer="new")
    git("remote", "add", "origin", "git@git.example:shop/agent.git")
    tracemine("dataset")
    git("clone", "--depth=1", project.as_uri(), "../clone")
    monkeypatch.chdir("../clone")
    git("remote", "set-url", "origin", "https://ci:token@git.example/shop/agent")

    assert tracemine("dataset", "--json").json["unchanged"] == ["newer", "refund"]
    assert inputs(langfuse) == ["new", "old"]


def test_items_that_name_no_repository_are_claimed_only_on_evidence(langfuse):
    commit(refund="mine", gone="deleted", greeting="another team's")
    write("golden/theirs.yaml", CASE | {"id": "theirs", "input": "never here"})
    tracemine("dataset")
    items = langfuse.store["dataset items"]
    for item in [items.pop(key) for key in list(items)]:
        item["metadata"] = {key: item["metadata"][key] for key in ("case_id", "digest")}
        item["id"] = digest("item", "tracemine-golden", item["metadata"]["case_id"])
        items[item["id"]] = item
    commit(gone=None, theirs=None, greeting="my greeting")

    assert tracemine("dataset", "--json").json["unchanged"] == ["refund"]
    assert inputs(langfuse) == ["another team's", "mine", "my greeting", "never here"]
