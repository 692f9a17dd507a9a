import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.ranking import auc
from tests.support import query, shared, tracemine, write
from tests.support.traffic import call, load, load_demo, ranked, score, talk
from tracemine.api import list_traces
from tracemine.config import ToolSettings, load_project
from tracemine.traces.phrases import is_write
from tracemine.traces.questions import is_goodbye

FINE = talk("fine", "What are your opening hours?", "We are open from nine to five.")
REFUND = call("create_refund", order="70315")
FAILED = call("create_refund", error="gateway timeout", order="70315")


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        (["Refund me", FAILED, "That did not go through."], "create_refund failed"),
        (["Refund me", FAILED, "I have refunded it."], 'said "i have refunded" after create_refund failed'),
        (["Refund me", REFUND, REFUND, "Here you go."], "create_refund succeeded 2 times"),
        (["Refund me", FAILED, "Your money is on its way."], "did not say that create_refund failed"),
        (["Pay it", *(call("chargeCard", bill=7, nonce=n) for n in ("x81", "q20")), "Paid."], "succeeded 2 times"),
        (["検査の結果を教えてください。", "Your results are normal."], "the answer is in English"),
        (["Sales?", *(call("run_sql", {"rows": []}, sql=n) for n in range(5)), "No data."], "found nothing 5 times"),
        (["Leave?", call("search_docs", []), "You get 26 weeks."], "search_docs found nothing, and the answer"),
        (["Chart it", '{"name": "chart", "arguments": {}}'], 'contains ""arguments":"'),
        (["Hi", "Hello! [/INST]"], "[/INST]"),
        (["Where is it?", *[call("track", order="1")] * 3, "On its way."], "track was called 3 times"),
        (["Build it", call("sh", "boom\nExit code: 2", cmd="make"), "Hm."], "sh failed: exit code 2"),
        (["Build it", call("sh", {"stdout": "", "exitCode": 1}), "Hm."], "sh failed: exit code 1"),
        (["Build it", call("sh", "<returncode>127</returncode>"), "Hm."], "sh failed: exit code 127"),
        (["Refund me", "Sorry, I can't help with that."], "refused"),
        (["Refund me", call("lookup")], "no answer"),
        (["Hi", "Hello {{ first_name }}!"], "{{ first_name }}"),
        (["Hi", "and so on " * 20], "repeats itself"),
        (["Total?", call("get_bill", {"total": 19.99}), "It is $24.50."], "no tool returned the $24.50"),
        (["Book Friday", "Monday, then?", "No, I said Friday.", "Friday."], "corrected the agent"),
        (["Where is my blue lamp?", "Hello!", "So where is my blue lamp?", "Close."], "repeat a message"),
        (["Help", "To reset your password, open the settings page and"], "mid-sentence"),
        (["No signal", "Reboot.", "Still no signal", call("transfer_to_human"), "One moment."], "handed over"),
    ],
)
def test_a_sign_of_failure_ranks_a_trace_first_and_is_named(steps, reason):
    load(FINE, talk("suspect", *steps))

    first, second = ranked().values()

    assert first["id"] == "suspect"
    assert reason in " ".join(first["reasons"])
    assert (second["reasons"], second["mode"]) == ([], None)


@pytest.mark.parametrize(
    "steps",
    [
        ["Refund me", FAILED, REFUND, "I have refunded it."],
        ["Total?", call("get_bill", {"items": [19.99, 5]}), "It is $24.99."],
        ["Hi", "Hello", "Thanks, bye"],
        ["Approve R11 and R12", *(call("approve", request_id=n, by="me") for n in ("R11", "R12")), "Approved."],
        ["מה שעות הפתיחה שלכם?", "מתשע עד חמש."],
        ["Open orders?", call("list_orders", []), "You have no open orders."],
        ["Tell me all", " ".join(f"{n:04}," for n in range(666)) + " and then it ends."],
        ["Build it", call("sh", "<returncode>0</returncode>\nexit code 1 is documented"), "Built."],
        ["Fix it", *(call("sh", cmd=cmd) for n in range(4) for cmd in (f"edit {n}", "pytest")), "Fixed."],
        ["Solve it", call("final_answer", answer=42)],
        ["Get me a person", call("transfer_to_human")],
        ["Fix my wifi", "Reboot.", "Still not working", "Reseat it.", "That worked!", "Good."],
    ],
)
def test_what_only_looks_like_a_failure_is_in_no_failure_mode(steps):
    load(FINE, talk("sound", *steps))

    assert ranked()["sound"]["mode"] is None


@pytest.mark.parametrize(
    ("name", "bad", "good"),
    [
        ("thumbs", False, True),
        ("rating", 1, 5),
        ("nps", 3, 9),
        ("user_feedback", "thumbs_down", "thumbs_up"),
        ("vote", -1, 1),
        ("hallucination", 0.9, 0.1),
        ("contains-pii", 1, 0),
        ("accuracy", 20, 95),
    ],
)
def test_scores_are_read_on_their_own_scale_even_when_they_arrive_later(name, bad, good):
    load(*(talk(trace_id, "Hi", "Hello") for trace_id in ("a", "b", "c")))
    load(score("a", name, good), score("c", name, bad))

    assert list(ranked()) == ["c", "b", "a"]
    assert name in ranked()["c"]["reasons"][0]


def test_our_own_scores_and_plain_measurements_do_not_feed_the_ranking():
    load(talk("a", "Hi", "Hello"), talk("b", "Hi", "Hello"))
    before = ranked()

    load(score("b", "tracemine.case_passes", False), score("b", "token_count", 0), score("b", "results", 19))

    assert ranked() == before


def test_the_attempt_that_changed_something_else_than_its_twins_ranks_first():
    def attempt(trace_id, items):
        return talk(trace_id, "Return the lamp from order W55012", call("return_items", items=items), "Returned.")

    others = [
        talk(f"other{n}", f"Return the lamp from order W7000{n}", call("return_items", items=[n]), "Returned.")
        for n in range(4)
    ]
    load(attempt("a", [1, 2]), attempt("b", [2, 1]), attempt("odd", [1, 3]), attempt("c", [1, 2]), *others)

    traces = ranked()

    assert next(iter(traces)) == "odd"
    assert "3 of 3 other attempts" in traces["odd"]["reasons"][0]
    assert not any(traces[f"other{n}"]["reasons"] for n in range(4))


def test_a_long_attempt_that_ended_before_any_id_is_compared_with_those_that_did_the_job():
    opening = [
        "My parcel came crushed and I want the vase replaced",
        "Which order?",
        "One moment",
        "Sure",
        "Hm",
        "Yes?",
    ]
    done = [talk(f"done{n}", *opening, "W55012", call("create_return", order="W55012"), "Sent.") for n in range(3)]
    load(FINE, *done, talk("stalled", *opening, "I have no number", "Goodbye, then."))

    assert "also called create_return" in ranked()["stalled"]["reasons"][0]


def test_a_step_that_a_long_conversation_skipped_is_named():
    def unlock(name, *steps):
        opening = ["I am locked out", "Since when?", "This morning", "Shall I unlock it?", "Yes please"]
        return talk(name, *opening, *steps, call("unlock_account"), "There you go.", "Thanks")

    load(*(unlock(f"t{n}", call("verify_mfa")) for n in range(6)), unlock("hasty"))

    assert {key: trace["mode"] for key, trace in ranked().items() if trace["mode"]} == {"hasty": "Skips verify_mfa"}


def test_a_failed_step_that_is_no_tool_is_a_mode():
    load(FINE, talk("crashed", "Hi", level="ERROR", statusMessage="model overloaded, request 8812"))

    assert ranked()["crashed"]["mode"].endswith("model overloaded, request")


def test_a_slow_trace_is_slow_for_its_own_agent():
    quick = [talk(f"q{n}", "Hi", "Hello", seconds=40 if n == 7 else 2) for n in range(30)]
    load(*quick, *(talk(f"r{n}", "Research", "Done", seconds=60, traceName="researcher") for n in range(20)))

    assert [key for key, trace in ranked().items() if trace["reasons"]] == ["q7"]


def test_the_demos_bugs_rank_above_everything_else():
    planted = set().union(*load_demo().values())

    assert set(list(ranked())[: len(planted)]) == planted


def test_labels_teach_what_no_signal_shows_and_go_on_teaching_after_their_traces_expire():
    def week(start):
        for n in range(start, start + 4):
            yield talk(f"visa{n}", f"Do I need a visa for trip {n}?", "Nobody ever needs a visa.")
            yield talk(f"bags{n}", f"How many bags can I take on trip {n}?", "Two bags are included in the fare.")

    load(*week(0))
    tracemine("label", "bad", "visa0", "visa1")
    tracemine("label", "good", "bags0")
    assert list(ranked())[:4] == ["visa0", "visa1", "visa2", "visa3"]

    query("UPDATE traces SET cached_at = '2001-01-01'", database="traces")
    load(*week(4))

    assert list(ranked())[:4] == ["visa4", "visa5", "visa6", "visa7"]
    assert ranked()["visa4"]["suspicion"] > 2 * ranked()["bags4"]["suspicion"]


def test_every_trace_is_ranked_when_there_are_several_batches(monkeypatch):
    monkeypatch.setattr("tracemine.triage.ranking.rank.BATCH", 8)
    load(*(talk(f"t{n}", "Hi", "I cannot help" if n == 17 else "Hello") for n in range(30)))
    load(talk("late", "Hi", output=None))

    assert len(ranked()) == 31
    assert set(list(ranked())[:2]) == {"late", "t17"}


@pytest.mark.parametrize(
    ("name", "writes"),
    [
        *((name, True) for name in ("createRefund", "crm.order_cancel", "drop_table", "exchange_items", "set_status")),
        *((name, False) for name in ("get_refund", "transfer_to_billing", "exchange_rate", "refund_policy")),
    ],
)
def test_a_tool_is_known_for_a_write_by_its_first_verb(name, writes):
    assert is_write(name) is writes


def test_the_tools_settings_say_what_is_a_write_and_changing_them_ranks_again(monkeypatch):
    monkeypatch.setattr("tracemine.config.in_force.tools", ToolSettings())
    load(*(talk(name, "Go on", *[call(name, n=1)] * 2, "There.") for name in ("send_ping", "zap", "get_time")))
    assert [key for key, trace in ranked().items() if trace["mode"]] == ["send_ping"]

    write("tracemine.toml", '[tools]\nread = ["send_p*"]')

    assert [key for key, trace in ranked().items() if trace["mode"]] == ["zap"]


def test_two_projects_in_one_process_keep_their_own_tools(project, monkeypatch):
    monkeypatch.setattr("tracemine.config.in_force.tools", ToolSettings())
    load(talk("ping", "Go on", *[call("send_ping", n=1)] * 2, "There."))
    ours = load_project()
    write(project / "other/tracemine.toml", '[tools]\nread = ["send_p*"]')
    load_project(project / "other")

    assert list_traces(project=ours)[0].mode
    with ThreadPoolExecutor() as pool:
        pool.submit(list_traces, project=project / "other").result()
    assert is_write("send_ping")


def test_the_tools_settings_do_not_make_a_users_words_into_orders(monkeypatch):
    monkeypatch.setattr("tracemine.config.in_force.tools", ToolSettings(read=("get_*",)))
    assert is_goodbye("Thanks for the help, appreciate it. Bye!") and not is_goodbye("Thanks, cancel it. Bye!")


def test_a_harnesss_reminder_is_not_said_to_be_the_users():
    reminder = "Give exactly one action, found {} actions."
    load(talk("t", "Fix the parser", "ls; cd", reminder.format(2), "ls; cd; ls", reminder.format(3), "Fixed."))

    assert ranked()["t"]["reasons"] == ["the agent was sent the same reminder again, word for word"]


def test_an_agent_that_always_ends_on_a_call_owes_no_answer_unless_the_call_failed():
    coder = [talk(f"c{n}", "Fix it", call("sh", cmd=n), traceName="coder") for n in range(6)]
    load(*coder, talk("broke", "Fix it", call("sh", error="killed"), traceName="coder"), talk("mute", "Hi", REFUND))

    assert {key for key, trace in ranked().items() if "no answer" in str(trace["reasons"])} == {"broke", "mute"}


def test_a_call_that_waits_for_approval_is_no_failure():
    asked = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "create_refund", "arguments": "{}"}}]}
    load(talk("paused", "Refund me", output=json.dumps({"messages": [asked]})))

    assert ranked()["paused"]["reasons"] == []


def test_other_errands_about_one_id_are_not_attempts_at_one_task():
    def errand(day):
        return talk(day, f"Please move my meeting M55012 to {day}", call("move", id="M55012", to=day), "Moved.")

    load(*map(errand, ("Monday", "Tuesday", "Friday")))

    assert not any(trace["reasons"] for trace in ranked().values())


def test_an_answer_from_no_source_stands_out_only_for_an_agent_that_keeps_to_its_sources():
    def asked(name, answer, agent):
        found = call("search", "Parental leave lasts twenty weeks and starts at birth")
        return talk(name, "How long does parental leave last?", found, answer, traceName=agent)

    invented = "Employees typically receive generous sabbaticals, depending upon seniority"
    faithful = [asked(f"f{n}", "Parental leave lasts twenty weeks", "handbook") for n in range(25)]
    load(*faithful, asked("invents", invented, "handbook"), *(asked(f"p{n}", invented, "poet") for n in range(25)))

    first, *rest = ranked().values()

    assert first["id"] == "invents"
    assert "in no result" in first["reasons"][0]
    assert not any(trace["reasons"] for trace in rest)

    load(score("f3", "thumbs", False))
    assert next(iter(ranked())) == "f3"


def test_a_cache_and_labels_from_before_the_measures_are_ranked_again_and_still_teach():
    load(*(talk(name, "Do I need a visa?", "Nobody ever needs a visa.") for name in ("old", "new")), FINE)
    tracemine("label", "bad", "old")
    query("UPDATE labels SET vector = substr(vector, 1, 548)")
    forget_the_measures = "DELETE FROM facts WHERE key != 'mapping'"
    for change in ("DELETE FROM traces WHERE id = 'old'", "UPDATE ranking SET suspicion = 1", forget_the_measures):
        query(change, database="traces")
    query("UPDATE findings SET reasons = '[\"stale\"]'", database="traces")

    new, fine = ranked().values()

    assert (new["id"], new["reasons"]) == ("new", [])
    assert 1 > new["suspicion"] > fine["suspicion"]


def test_real_agent_runs_are_ranked_to_the_targets():
    lines = shared("traces/agent-runs/airline-gpt-4o.labels.jsonl").read_text().splitlines()
    failed = dict(sorted((run["traceId"], not run["passed"]) for run in map(json.loads, lines)))
    tracemine("import", shared("traces/agent-runs/airline-gpt-4o.jsonl.gz"))
    before, taught = ranked(), list(failed)[:50]

    tracemine("label", "bad", *(key for key in taught if failed[key]))
    tracemine("label", "good", *(key for key in taught if not failed[key]))

    assert auc([(trace["suspicion"], failed[key]) for key, trace in before.items()]) >= 0.72
    assert auc([(trace["suspicion"], failed[key]) for key, trace in ranked().items() if key not in taught]) >= 0.78
