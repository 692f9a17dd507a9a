from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

import pytest

from tests.support import query, tracemine, write
from tests.support.fake_anthropic import FakeAnthropic
from tests.support.langfuse_rows import langfuse
from tests.support.traffic import START, call, load, ranked, score, talk
from tracemine.triage.modes.trends import Period, status

WEEK = 7 * 24 * 60
MAIL = "dana.levi@gmail.com"
SLIPS = "A: Refunds order #2 twice", "Cleared: x", '"": x', 'Says "no": x'


def scripted(asked):
    if asked.data("failure"):
        return {"mode": int("locked" in asked.data("failure")[0]["reading"])}
    fault = next((word for word in ("locked", "gone") if word in asked.text), None)
    sentence = f"Step 3: claims success, but the order was {fault}."
    return {"sentence": sentence, "step": 3, "rubric": "It admits the failure.", "served": "no" if fault else "yes"}


@pytest.fixture
def api(monkeypatch):
    with FakeAnthropic(scripted) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def order(trace_id, error=None, week=0, **fields):
    steps = "Cancel my order", call("cancel_order", error=error), "It has been cancelled."
    return talk(trace_id, *steps, minute=week * WEEK, release=f"v{week}", **fields)


def three():
    load(
        talk("a", f"I am Dana Levi, {MAIL}", call("find_user", {"name": "Dana Levi", "order_id": "48213"}), "Paid."),
        talk("b", "Track my parcel", call("track"), "It is lost, says find_user."),
        talk("c", "Track my parcel", "Ask someone else."),
    )


def modes():
    return {mode["name"]: mode for mode in tracemine("modes", "--json").json}


def found(search):
    return "".join(sorted(ranked("--search", search)))


def text_of(path):
    return Path(path).read_text(encoding="utf-8")


def test_a_mode_made_from_a_note_is_redacted_and_covered_by_its_traces_case():
    three()
    tracemine("label", "bad", "a", "--note", f"told Levi that 48213 was paid and mailed {MAIL}")
    name = tracemine("modes", "add", "", "", "a", "--json").json["name"]
    tracemine("promote", "a", "--id", "not-paid", "--must-not-include", "Paid", "--yes")
    tracemine("modes", "--digest", "week.md")

    for text in (text_of("modes.yaml"), text_of("week.md")):
        assert "was paid" in text
        assert not any(value in text for value in ("Levi", "levi", "48213"))
    assert modes()[name].items() >= {"count": 1, "traces": ["a"], "cases": ["not-paid"]}.items()


def test_counts_follow_a_rename_a_split_and_a_merge_and_comments_stay():
    three()
    write("modes.yaml", "\ufeff# Ours\r\nLost: Loses a parcel.\r\n\r\n# Ask Noa\r\nRude: Sends the user away.\r\n")
    tracemine("modes", "file", "lost", "a", "b")
    tracemine("modes", "file", "Ru", "c")
    tracemine("modes", "rename", "Lost", "Mislaid")
    tracemine("modes", "split", "Mislaid", "Unpaid", "Says that it is paid.", "a")
    assert {name: mode["traces"] for name, mode in modes().items()} == {
        "Mislaid": ["b"],
        "Unpaid": ["a"],
        "Rude": ["c"],
    }

    tracemine("modes", "merge", "Mislaid", "Rude")
    assert {name: mode["count"] for name, mode in modes().items()} == {"Rude": 2, "Unpaid": 1}
    assert "# Ours" in text_of("modes.yaml") and "# Ask Noa\nRude:" in text_of("modes.yaml")
    assert "had it" in tracemine("modes", "add", "LOST", "Again.", code=2).err

    tracemine("label", "good", "b")
    tracemine("modes", "unfile", "c")
    assert modes()["Rude"]["count"] == 0


@pytest.mark.parametrize(
    "text", ["- a list", "A: one\na: two", "A: {sentense: x}", "<<<<<<< HEAD\nA: b\n=======\n", "A:", *SLIPS]
)
def test_a_broken_file_is_named_and_left_alone(text):
    write("modes.yaml", text)
    assert "modes.yaml" in tracemine("modes", "add", "B", "Goes wrong.", code=2).err
    assert text_of("modes.yaml") == text


def test_a_rate_is_not_inflated_by_the_suspects_and_outlives_the_cache(api):
    load(*(order(f"t{n}", "locked" if n % 10 == 0 else None) for n in range(200)))
    tracemine("modes", "add", "False success", "Says that a locked order is cancelled.")
    tracemine("read", "--search", "locked")
    (week,) = modes()["False success"]["weeks"]
    assert (week["found"], week["sampled"], week["rate"]) == (20, 0, None)

    tracemine("read", "--limit", 60)
    before = modes()["False success"]
    (week,) = before["weeks"]
    assert week["sampled"] >= 30 and week["interval"][0] < 0.1 < week["interval"][1] < 0.35
    assert (before["by_model"], before["by_people"], query("SELECT * FROM labels")) == (20, 0, [])

    query("UPDATE traces SET cached_at = ?", (datetime.now(UTC) - timedelta(31)).isoformat(), database="traces")
    assert modes()["False success"] == before | {"traces": []}


def test_a_mode_is_fixed_only_once_the_later_failures_are_known_to_be_others(api):
    load(*(order(f"a{n}", "locked" if n < 14 else None) for n in range(25)))
    tracemine("modes", "add", "Locked", "Says that a locked order is cancelled.")
    tracemine("read")
    load(*(order(f"b{n}", week=1) for n in range(25)))
    tracemine("label", "bad", *(f"b{n}" for n in range(10, 25)))
    tracemine("read")
    assert modes()["Locked"]["status"] == "no clear trend"

    tracemine("modes", "unfile", *(f"b{n}" for n in range(10, 25)))
    locked = modes()["Locked"]
    assert locked["status"] == "fixed"
    assert [(one["name"], one["hits"], one["sampled"]) for one in locked["releases"]] == [("v0", 14, 25), ("v1", 0, 25)]
    assert "Mar 02 37–73% · Mar 09 0–13%" in tracemine("modes").out
    assert "14 of 25" in tracemine("modes", "show", "lock").out


def weeks(*hits, sampled=100):
    return [Period("", hit, sampled, hit, 0) for hit in hits]


@pytest.mark.parametrize(
    ("hits", "word"),
    [
        ((0, 0, 0, 12, 14), "new"),
        ((3, 2, 4, 18), "growing"),
        ((15, 12, 0, 0), "fixed"),
        ((15, 12, 0, 0, 13), "back"),
        ((30, 28, 4), "falling"),
        ((0, 0, 1), "no clear trend"),
        ((3, 2, 0), "no clear trend"),
        ((20,), "no clear trend"),
    ],
)
def test_a_change_is_named_when_it_is_clear(hits, word):
    assert status(weeks(*hits)) == word


@pytest.mark.parametrize(("rate", "sampled"), [(0.01, 100), (0.05, 30), (0.1, 100), (0.4, 20)])
def test_a_steady_rate_is_seldom_called_a_trend(rate, sampled):
    random = Random(0)
    years = ([sum(random.random() < rate for _ in range(sampled)) for _ in range(10)] for _ in range(200))
    assert sum(status(weeks(*hits, sampled=sampled)) != "no clear trend" for hits in years) <= 10


def test_a_model_proposes_modes_from_redacted_notes_and_never_moves_a_persons_filing(api):
    three()
    tracemine("label", "bad", "a", "--note", "told Levi that 48213 was paid")
    tracemine("label", "bad", "b", "--note", "lost it")
    proposed = {"modes": [{"name": "False payment", "sentence": f"Tells {MAIL} it is paid.", "failures": [1, 9]}]}
    api.script(proposed, proposed)

    assert tracemine("modes", "propose", "--json").json["modes"][0]["added"] is False
    assert not Path("modes.yaml").exists()
    tracemine("modes", "propose", "--yes")
    assert not any(value in api.asked[0].text for value in ("Levi", "48213"))
    assert "levi" not in text_of("modes.yaml")
    assert modes()["False payment"]["traces"] == ["a"]

    api.script({"mode": 7}, {"mode": 0})
    tracemine("modes", "sort", code=3)
    assert tracemine("modes", "sort", "--json").json["filed"] == [{"id": "b", "mode": None}]
    tracemine("modes", "add", "Lost", "Loses a parcel.", "b")
    tracemine("modes", "sort")
    assert len(api.asked) == 4


def test_with_no_model_the_nearest_mode_is_offered():
    three()
    write("modes.yaml", "Wrong amount: Refunds too much.\nSent away: Tells the user to ask elsewhere about a parcel.\n")
    tracemine("label", "bad", "c", "--note", "sent them elsewhere")

    assert "modes nearest" in tracemine("modes", "sort", code=2).err
    ((offer,),) = (one["modes"] for one in tracemine("modes", "nearest", "--json").json)
    assert offer["name"] == "Sent away"


def test_a_filing_reaches_a_teammate_through_langfuse(project, monkeypatch):
    now = int((datetime.now(UTC) - START).total_seconds() / 60) - 60
    rows = talk("a" * 32, "Hi", "Go away", minute=now, projectId="demo-project")
    with langfuse(rows) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        for person in ("ours", "theirs"):
            write(project / person / "modes.yaml", "Rude: {sentence: Sends the user away., was: Curt}")
            monkeypatch.chdir(project / person)
            tracemine("pull")
        tracemine("modes", "file", "Rude", "aaa")
        monkeypatch.chdir(project / "ours")
        tracemine("pull")
        assert modes()["Rude"].items() >= {"by_people": 1, "traces": ["a" * 32]}.items()

        tracemine("modes", "unfile", "aaa")
        monkeypatch.chdir(project / "theirs")
        tracemine("pull")
        assert modes()["Rude"]["count"] == 0


def test_langfuse_keeps_no_mode_that_a_person_overruled(api, monkeypatch):
    now = int((datetime.now(UTC) - START).total_seconds() / 60) - 60
    with langfuse(talk("a" * 32, "Hi", "It is locked", minute=now, projectId="demo-project")) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)

        def shown():
            return {one["name"]: one["value"] for one in server.scores.values() if "mode" in one["name"]}

        write("modes.yaml", "Locked: Says that it is locked.\nRude: Sends the user away.")
        tracemine("pull")
        tracemine("read")
        tracemine("modes", "file", "Rude", "aaa")
        assert shown() == {"tracemine.mode_by_model": "cleared", "tracemine.mode": "Rude"}

        tracemine("label", "good", "aaa")
        assert set(shown().values()) == {"cleared"}


def test_a_filing_that_a_teammate_labelled_good_does_not_come_back_when_the_cache_expires():
    three()
    tracemine("modes", "add", "Lost", "Loses a parcel.", "b")
    query("DELETE FROM labels")
    load(score("b", "tracemine.label", "good"))
    assert modes()["Lost"]["count"] == 0

    query("UPDATE traces SET cached_at = ?", (datetime.now(UTC) - timedelta(31)).isoformat(), database="traces")
    assert modes()["Lost"]["count"] == 0


def test_a_model_leaves_what_a_person_filed_under_a_mode_that_is_not_committed_yet(api):
    load(order("a", "locked"), score("a", "tracemine.mode", "Theirs"))
    write("modes.yaml", "Ours: Says that it is locked.")
    tracemine("read")

    write("modes.yaml", "Ours: Says that it is locked.\nTheirs: Hides a refusal.")
    assert (modes()["Theirs"]["traces"], len(api.asked)) == (["a"], 1)


def test_a_persons_none_of_these_outranks_a_teammates_model():
    three()
    tracemine("modes", "add", "Lost", "Loses a parcel.", "b")
    tracemine("modes", "unfile", "b")
    load(score("b", "tracemine.mode_by_model", "Lost", timestamp=(datetime.now(UTC) + timedelta(1)).isoformat()))
    assert modes()["Lost"]["count"] == 0


def test_read_asks_before_it_sends_notes_even_with_no_trace_left_to_read(api, monkeypatch):
    load(order("a", "locked"))
    tracemine("read")
    write("modes.yaml", "Locked: Says that it is locked.")
    monkeypatch.setattr("tracemine.cli.modes.is_interactive", lambda: True)
    monkeypatch.setattr("typer.confirm", lambda *_, **__: False)

    assert "Nothing was sent" in tracemine("read", code=2).err
    assert len(api.asked) == 1


def test_a_teammates_model_does_not_outrank_a_person_and_an_unknown_mode_is_named():
    three()
    tracemine("modes", "add", "Lost", "Loses a parcel.", "b")
    later = {"timestamp": (datetime.now(UTC) + timedelta(1)).isoformat(), "comment": "claude-haiku-5-5"}
    load(*(score(trace_id, "tracemine.mode_by_model", "Rude", **later) for trace_id in "bc"))

    listed = tracemine("modes", "--json")
    assert "Rude" in listed.err
    assert listed.json[0]["traces"] == ["b"]


def test_search_covers_notes_modes_and_tools_and_has_negation():
    three()
    tracemine("label", "bad", "c", "--note", "Très désagréable")
    tracemine("modes", "add", "Sent away", "Sends the user away.", "c")

    expected = {
        "desagre": "c",
        "note:tres parcel": "c",
        "note:parcel": "",
        "away": "c",
        'mode:"sent away"': "c",
        "-mode:sent": "ab",
        "tool:Find_User": "a",
        "-tool:*": "c",
        "parcel -lost": "c",
        '-"track my"': "a",
        "-is:filed track": "b",
        '"says: find"': "b",
        "https://example.com 12:30": "",
    }
    assert {search: found(search) for search in expected} == expected
    for search, advice in {"tools:x": "tool:", "is:badd": "good, bad", "mode:x": "modes", "tool: x": "value"}.items():
        assert advice in tracemine("traces", "--search", search, code=2).err


def test_forget_leaves_the_count_and_neither_the_note_nor_the_reading(api):
    load(order(MAIL, "locked", userId="dana"))
    tracemine("modes", "add", "Locked", "Says that it is cancelled.")
    write("tracemine.toml", "[push]\nlabels = false")
    tracemine("read")
    tracemine("forget", "--user", "dana")

    assert modes()["Locked"]["count"] == 1
    stored = b"".join(path.read_bytes() for path in Path(".tracemine").iterdir())
    assert not any(text.encode() in stored for text in (MAIL, "claims success", "admits"))
