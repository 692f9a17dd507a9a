import os

from tests.support import tracemine, write
from tests.support.fake_langfuse import FakeLangfuse
from tests.support.traffic import load, ranked, score, talk
from tracemine.config import load_project
from tracemine.triage.labelling import open_triage


def load_three():
    load(
        talk("aaa1", "Where is my parcel?", "On its way.", userId="dana", environment="production"),
        talk("bbb2", "איפה החבילה שלי?", "I cannot help", userId="noam", environment="production"),
        talk("ccc3", "Is the parcel [/INST] \x1b[31minsured?", "Yes.", userId="dana", environment="staging"),
    )


def test_a_label_is_kept_with_its_note_and_can_be_cleared():
    load_three()

    tracemine("label", "bad", "aaa", "--note", "wrong parcel")
    tracemine("label", "good", "bbb")
    assert [(key, trace["label"], trace["note"]) for key, trace in ranked().items()] == [
        ("aaa1", "bad", "wrong parcel"),
        ("ccc3", None, None),
        ("bbb2", "good", None),
    ]

    tracemine("label", "clear", "aaa", "bbb")
    assert next(iter(ranked())) == "bbb2"


def test_a_trace_can_be_deferred_as_on_the_screen():
    load_three()
    tracemine("label", "deferred", "bbb")

    assert set(ranked("--search", "is:deferred")) == {"bbb2"}


def test_one_unknown_trace_labels_nothing():
    load_three()

    assert "zzz" in tracemine("label", "bad", "aaa", "zzz", code=2).err
    assert ranked()["aaa1"]["label"] is None


def test_a_teammates_label_counts_until_we_give_a_newer_one():
    load_three()
    load(score("aaa1", "tracemine.label", "bad", comment="seen by Noa"), score("bbb2", "tracemine.label", "cleared"))
    assert [trace["label"] for trace in ranked().values()] == ["bad", None, None]

    tracemine("label", "good", "aaa1")

    assert ranked()["aaa1"]["label"] == "good"


def test_a_label_reaches_langfuse(monkeypatch):
    load_three()
    with FakeLangfuse() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)

        assert "1 score delivered" in tracemine("label", "bad", "aaa1").err


def test_search_combines_words_and_filters():
    load_three()
    tracemine("label", "bad", "ccc3")

    assert set(ranked("--search", "parc")) == {"aaa1", "ccc3"}
    assert set(ranked("--search", "החבילה")) == {"bbb2"}
    assert set(ranked("--search", "parcel env:Production user:dana")) == {"aaa1"}
    assert set(ranked("--search", "is:bad")) == set(ranked("--search", "id:cc")) == {"ccc3"}
    assert "No cached trace matches" in tracemine("traces", "--search", 'nothing" OR (').err


def test_the_table_shows_trace_text_as_text_and_obeys_the_limit():
    load_three()

    table = tracemine("traces").out

    assert "[/INST]" in table
    assert "\x1b" not in table
    assert "aaa1" not in tracemine("traces", "--limit", 1).out


def test_an_empty_cache_names_the_next_step():
    for options in ([], ["--group"]):
        result = tracemine("traces", "--json", *options)
        assert result.json == []
        assert "tracemine pull" in result.err
    assert "needs a terminal" in tracemine("triage", code=2).err


def test_a_token_in_a_note_is_not_stored():
    load(talk("t1", "Hi", "Hello"))
    token = "ghp_" + "a8Kd02mZq7LxPw41NvBc93RtYe65HsJu10Gf"

    tracemine("label", "bad", "t1", "--note", f"it printed {token}")

    assert ranked()["t1"]["note"].startswith("it printed ")
    assert token not in ranked()["t1"]["note"]


def test_a_case_that_is_edited_through_a_link_or_keeps_its_time_is_read_again(project):
    def promote_from(path, source):
        write(path, {"id": path.stem, "input": "Hi", "must_include": ["Hello"], "source": {"trace_id": source}})
        os.utime(path, ns=(0, 0))

    def cases():
        with open_triage(load_project()) as triage:
            return triage.cases()

    copied, linked = project / "golden/copied.yaml", project / "linked.yaml"
    promote_from(copied, "a1")
    promote_from(linked, "b1")
    for name, target in (("one.yaml", linked), ("two.yaml", linked), ("broken.yaml", project / "gone")):
        (project / "golden" / name).symlink_to(target)
    assert cases() == {"a1": ["copied"], "b1": ["linked"]}

    promote_from(project / "copied.yaml", "a2")
    (project / "copied.yaml").replace(copied)
    promote_from(linked, "b22")
    assert cases() == {"a2": ["copied"], "b22": ["linked"]}
