from pathlib import Path

from tests.support import tracemine, write
from tests.support.traffic import call, load, load_demo, talk
from tracemine.triage.groups import failure_rate


def modes(*options):
    return {mode["name"]: mode for mode in tracemine("traces", "--group", "--json", *options).json}


def test_each_planted_bug_is_a_mode_of_its_own_and_a_case_covers_one():
    bugs = load_demo()
    source = {"trace_id": min(bugs["refuses a refund"])}
    write("golden/refund.yaml", {"id": "refund", "input": "Hi", "must_call": "create_refund", "source": source})

    found = modes()

    assert sorted(map(sorted, bugs.values())) == sorted(sorted(mode["traces"]) for mode in found.values())
    assert [name for name, mode in found.items() if mode["cases"]] == ["Refuses and skips create_refund"]
    assert "cover 1 of them (20%)" in tracemine("traces", "--group").out


def test_errors_that_differ_only_in_their_ids_are_one_mode_and_a_new_one_is_rising():
    def look(n, error):
        return talk(f"t{n}", "Find it", call("lookup", error=error), "It is hard to say.", minute=n)

    load(*(look(n, f"no order {n}123" if n >= 30 else "rate limited" if n % 10 == 0 else None) for n in range(40)))

    assert {name: (mode["count"], mode["trend"]) for name, mode in modes().items()} == {
        "lookup fails: no order …": (10, "rising"),
        "lookup fails: rate limited": (3, "no clear trend"),
    }


def test_an_error_that_names_its_customer_is_one_mode():
    def refill(name, error):
        return talk(name, "Refill it", call("find", {"name": name}), call("sendRefill", error=error), "Sorry, no.")

    errors = {"Ana Ruiz": "pharmacy gateway down for Ana Ruiz (try 2)", "Li Na": "pharmacy gateway down"}
    load(*(refill(*pair) for pair in errors.items()), refill("Tom Berg", "pharmacy gateway down: Tom Berg"))

    assert {name: mode["count"] for name, mode in modes().items()} == {"sendRefill fails: pharmacy gateway down": 3}


def test_four_traces_make_no_trend():
    load(*(talk(f"t{n}", "Hi", "I cannot help" if n < 4 else "Hello", minute=n) for n in range(40)))

    assert [mode["trend"] for mode in modes().values()] == ["no clear trend"]


def test_a_topic_that_is_part_of_an_address_stays_out_of_the_digest():
    moves = (talk(f"t{n}", f"It's {n + 12} Alder Street", "I cannot help") for n in range(4))
    load(*moves, *(talk(f"ok{n}", "Hi", "Hello") for n in range(20)))

    assert list(modes("--digest", "week.md")) == ["Refuses when asked about “alder”"]
    assert "alder" not in Path("week.md").read_text(encoding="utf-8").lower()


def test_one_symptom_is_split_by_what_was_asked():
    topics = {"warranty": "I cannot help", "invoice": "I cannot help"} | dict.fromkeys(
        ("hours", "parking", "menu"), "Sure."
    )
    load(*(talk(f"{word}{n}", f"Tell me about the {word}", reply) for word, reply in topics.items() for n in range(4)))

    assert set(modes()) == {"Refuses when asked about “warranty”", "Refuses when asked about “invoice”"}


def test_the_digest_is_redacted_and_inert():
    customer = call("find_user", {"first_name": "Ingrid", "last_name": "Lindqvist"})
    failing = call("create_refund", error="Ingrid Lindqvist is blocked")
    request = "<script>x</script> | I am Ingrid Lindqvist, ingrid.l@fastmail.com"
    load(talk("t1", request, customer, failing, "That did not work."))

    tracemine("traces", "--digest", "week.md")

    digest = Path("week.md").read_text(encoding="utf-8")
    assert "create_refund fails" in digest
    assert not any(text in digest.lower() for text in ("ingrid", "lindqvist", "<script>"))


def test_the_failure_rate_stops_at_the_first_unread_trace_of_the_sample():
    marks = {1: "good", 2: "deferred", 3: "bad", 5: "bad", 6: "bad"}

    assert failure_rate([1, 2, 3, 4, 5, 6], marks) == (1, 2)
