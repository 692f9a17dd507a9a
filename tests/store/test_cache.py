"""The cache: naming a trace, sessions, search, expiry and forgetting."""

import random
import string
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import query, tracemine, write
from tests.support.fake_langfuse import Fault
from tests.support.langfuse_rows import ago, cached_ids, give_score, langfuse, trace_id, trace_rows, traces
from tracemine import export
from tracemine.config import load_project
from tracemine.store import cache
from tracemine.store.retention import open_cache

A = trace_id("a")
every_server = pytest.mark.parametrize("legacy", [False, True], ids=["v4", "v3"])


def imported(rows):
    tracemine("import", write("rows.jsonl", rows))


def on_disk():
    return b"".join(path.read_bytes() for path in Path(".tracemine").iterdir() if path.is_file())


@pytest.mark.parametrize(
    "reference",
    [
        A[:6],
        A.upper(),
        f" https://cloud.langfuse.com/project/p/traces/{A}?observation=o1&timestamp=2026-01-01T00%3A00%3A00Z\n",
        f"https://langfuse.example/under/trace/{A}/",
        f"cloud.langfuse.com/project/p/traces/{A}#top",
        f"https://cloud.langfuse.com/project/p/traces?peek=o1&traceId={A}",
        f"http://localhost:3000/project/p/traces?peek={A}",
        f"https://cloud.langfuse.com/project/p/sessions/s1?traceId={A}",
    ],
)
def test_a_trace_is_named_by_a_prefix_or_any_url(reference):
    imported(trace_rows("a"))

    assert tracemine("show", reference, "--json").json["id"] == A


def test_an_unclear_name_says_what_to_give():
    imported([row for name in ("ab", "ab1", "ab2") for row in trace_rows(name, traceId=name)])

    assert tracemine("show", "ab", "--json").json["id"] == "ab"
    assert "more of the id" in tracemine("show", "a", code=2).err
    assert "no Langfuse keys" in tracemine("show", "a%", code=2).err
    assert "Name a trace" in tracemine("forget", "", code=2).err
    assert "does not name a trace" in tracemine("show", "https://langfuse.example/project/p/traces", code=2).err


@every_server
def test_a_trace_that_is_not_cached_is_fetched_whatever_its_age(legacy):
    with langfuse(trace_rows("a", 60 * 24 * 400), legacy=legacy) as fake:
        give_score(fake, "a", "stars", 1)
        assert tracemine("show", f"{fake.url}/trace/{A}", "--json").json["answer"] == "It shipped."
        assert "not in the cache or in these keys" in tracemine("show", "nothing", code=2).err

    assert query("SELECT name FROM scores", database="traces") == [("stars",)]


def test_a_running_trace_is_fetched_again_only_when_asked():
    root, *children = trace_rows("a")
    with langfuse(children) as fake:
        tracemine("pull")
        fake.add([root])
        assert not export.find_trace(load_project(), A).complete
        assert export.find_trace(load_project(), A, fresh=True).complete


@every_server
def test_the_earlier_turns_of_a_session_are_fetched(legacy):
    turns = ["Refund order 7.", "It was damaged.", "Yes, go ahead.", "Thanks."]
    rows = [row for n, turn in enumerate(turns) for row in trace_rows(n, 100 - n, turn, sessionId="s1")]
    with langfuse(rows + trace_rows("stranger", 101, sessionId="s2"), legacy=legacy) as fake:
        shown = tracemine("show", trace_id(2), "--json").json
        fake.requests.clear()
        assert tracemine("show", trace_id(2), "--json").json == shown

    assert [message["content"] for message in shown["messages"] if message["role"] == "user"] == turns[:3]
    assert fake.requests == []


def test_cached_turns_serve_with_a_warning_when_langfuse_is_down(caplog):
    with langfuse(trace_rows(0, 101, "Refund it.", sessionId="s") + trace_rows(1, 100, "Yes.", sessionId="s")) as fake:
        tracemine("pull")
        fake.fault = lambda request: Fault(503)
        whole = export.whole_conversation(load_project(), export.find_trace(load_project(), trace_id(1)))

    assert whole.history[0].content == "Refund it."
    assert "may not be all" in caplog.text


def test_changing_the_expressions_reads_cached_traces_again():
    imported(trace_rows("a"))
    write("tracemine.toml", "[pull]\nanswer = \"'Overridden.'\"\n")
    assert tracemine("show", A, "--json").json["answer"] == "Overridden."
    write("tracemine.toml", "")
    assert tracemine("show", A, "--json").json["answer"] == "It shipped."


TEXTS = {
    "english": "I cannot help with the Café refunds for A-1042",
    "hebrew": "שָׁלוֹם, איפה ההזמנה שלי? שילמתי בכרטיסים",
    "persian": "می‌خواهم سفارش‌های ۷۰۳۱۵ را پیگیری کنم",
    "chinese": "我的订单什么时候发货ORD88？",
    "japanese": "注文をキャンセルしたいです",
    "korean": "주문을 취소하고 싶어요",
    "russian": "Где мой ЗАКАЗ",
}
FINDS = {
    "english": ["REFUND", "cafe", "a-1042", "1042", "help cannot", '"cannot help"', "backordered"],
    "hebrew": ["שלום", "הזמנה", "ההזמנה שלי", "כרטיס"],
    "persian": ["میخواهم", "خواهم", "سفارش", "70315", "پيگيري"],
    "chinese": ["订单", "货", "什么时候发货", "ord88"],
    "japanese": ["キャンセル", "ｷｬﾝｾﾙ", "注文"],
    "korean": ["주문", "취소"],
    "russian": ["заказ"],
    None: ['"help cannot"', "单订", "refund 订单", "refund OR 订单", "NEAR(", "*", '"'],
}


def test_search_in_any_script():
    results = {"english": "status:\nbackordered"}
    imported([r for k, text in TEXTS.items() for r in trace_rows(k, 9, text, result=results.get(k), traceId=k)])
    names = dict(query("SELECT number, id FROM traces", database="traces"))

    with open_cache(load_project()) as db:
        found = {text: [names[n] for n in cache.search(db, text)] for texts in FINDS.values() for text in texts}

    assert found == {text: [name] if name else [] for name, texts in FINDS.items() for text in texts}


@given(st.text(st.characters() | st.sampled_from('"*()-:^ \ud83d＂')))
def test_no_query_is_a_syntax_error(text):
    with open_cache(load_project()) as db:
        assert cache.search(db, text) == []


@pytest.mark.parametrize("how", ["id", "user", "expiry"])
def test_erased_text_is_gone_from_the_files(how):
    chance = random.Random(7)
    secrets = ["".join(chance.choices(string.ascii_lowercase, k=16)) for _ in range(40)]
    private = [
        row
        for secret in secrets
        for row in trace_rows(secret, 120 + chance.random() * 200, f"I am {secret}", result=secret, userId="mira")
    ]
    ids = [trace_id(secret) for secret in secrets]
    # Another program's connection keeps the write-ahead log from being removed on exit.
    with langfuse(traces(200) + private) as fake, open_cache(load_project()) as other:
        give_score(fake, secrets[0], "complaint", secrets[0])
        tracemine("pull")
        fake.add(row | {"output": "Changed.", "updatedAt": ago(1)} for row in private[::3])
        tracemine("pull", "--since", "1d")
        if how == "expiry":
            other.execute("UPDATE traces SET cached_at = ? WHERE user_id = 'mira'", (ago(60 * 24 * 31),))
            other.execute("UPDATE traces SET cached_at = ? WHERE user_id IS NULL", (ago(60 * 24 * 29),))
            tracemine("traces")
        else:
            tracemine("label", "bad", ids[0], "--note", f"{secrets[0]} was upset")
            assert "Erased 40 traces" in tracemine("forget", *(ids if how == "id" else ["--user", "mira"])).out
        files = on_disk()

    # The index stores a word without the letters that it shares with the one before.
    assert [secret for secret in secrets if secret[4:].encode() in files] == []
    assert cached_ids() == set(map(trace_id, range(200)))
    assert [trace["id"] for trace in tracemine("traces", "--search", "order 199", "--json").json] == [trace_id(199)]


def test_a_user_is_forgotten_with_the_anonymous_turns_of_their_sessions():
    people = {"a": "mira", "before login": "", "colleague": "noa"}
    imported([row for name, user in people.items() for row in trace_rows(name, userId=user, sessionId="s")])

    assert len(tracemine("forget", "--user", "mira", "--json").json["forgotten"]) == 2
    assert "No cached trace" in tracemine("forget", "--user", "mira").out
    assert "Not in the cache" in tracemine("forget", A, code=2).err
    assert "Say what to forget" in tracemine("forget", code=2).err
    assert tracemine("forget", "--all", "--json").json["forgotten"] == [trace_id("colleague")]


def test_a_forgotten_trace_comes_back_only_when_asked_for():
    with langfuse(trace_rows("a", 11, sessionId="s") + trace_rows("b", 10, sessionId="s")):
        tracemine("pull")
        tracemine("forget", A)
        tracemine("pull")
        tracemine("show", trace_id("b"))
        assert A.encode() not in on_disk()
        tracemine("pull", "--since", "1h")

    assert A in cached_ids()


@pytest.mark.parametrize("command", [["traces"], ["show", A]])
def test_reading_the_cache_loads_no_http_client(command):
    imported(trace_rows("a"))
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tracemine", *command], capture_output=True, text=True
    )
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "sqlite3" in loaded, "httpx" in loaded) == (0, True, False)
