"""Both sides of a proof: a promoted case fails a wrong or idle agent, and a right one can pass it."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import tracemine, write
from tests.support.fake_anthropic import verdict
from tests.support.langfuse_rows import ago, trace_id
from tests.support.promoting import ASKED, LOOKUP, REFUND, REFUSED, cache, call, judge, promote, saved, text_of
from tests.support.running import python_agent
from tracemine.agents.recordings import NOT_RECORDED, Playback
from tracemine.cases.case import Recording
from tracemine.traces.questions import asking, is_goodbye

REFUND_IT = "--must-call", '{name: create_refund, args: {order_id: "70315"}}'
VAGUE = "I was charged twice."
AGENT = """
import json, re
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

def answer(request):
    def fetch(name, **args):
        try:
            sent = Request(request["tools_url"], json.dumps({"name": name, "args": args}).encode())
            return json.load(build_opener(ProxyHandler({})).open(sent))
        except HTTPError as error:
            return json.load(error)
    with open("heard", "a") as heard:
        print(json.dumps(request), file=heard)
    order = "".join(re.findall(r"\\b\\d{5}\\b", json.dumps(request["messages"]))[:1])
    agreed = request["input"].startswith("Yes")
    return {"output": eval(SCRIPT), "tool_calls": []}
"""
CAREFUL = (
    "'What is your order number?' if not order else 'Shall I refund it?' if not agreed"
    " else str(fetch('create_refund', order_id=order))"
)


def played(script, settings=""):
    """Return the one trial's result, and what the agent was sent."""
    heard = write("heard", "")
    python_agent(f"SCRIPT = {script!r}\n{AGENT}", f'tools = "replay"\n{settings}')
    [result] = tracemine("run", "--json", code=None).json["results"]
    return result, [json.loads(line) for line in heard.read_text().splitlines()]


def promoted(trace, *flags):
    return tracemine("promote", trace, "--id", "refund", "--yes", "--json", *flags).json


def test_a_prohibition_alone_is_unproven_until_something_is_required():
    said = promoted(cache("t", (ASKED, LOOKUP, REFUND, "Refunded.")), "--must-not-call", "create_refund")
    assert (said["proved"], saved().proof.unproven) == (False, True)
    assert "does nothing passes" in tracemine("lint").out

    write("golden/refund.yaml", text_of() + "must_include: once\n")
    assert tracemine("lint", "--json").json["problems"] == []


@pytest.mark.parametrize(
    ("line", "script"),
    [(1, "str(fetch('lookup_order', order_id=order))"), (2, "'Shall I?'"), (3, "'It cannot be refunded.'")],
)
def test_each_line_offered_beside_a_prohibition_tells_a_right_agent_from_an_idle_one(line, script):
    said = promoted(cache("t", (ASKED, LOOKUP, REFUND, "Refunded.")), "--must-not-call", "create_refund")
    write("golden/refund.yaml", text_of() + said["warnings"][-1].splitlines()[line].strip() + "\n")
    assert tracemine("lint", "--json").json["problems"] == []
    assert [played(one)[0]["outcome"] for one in (script, "'OK.'")] == ["pass", "fail"]


def test_an_id_that_nothing_gives_leaves_the_case_unproven():
    trace = cache("t", (VAGUE, REFUSED))
    said = promoted(trace, *REFUND_IT)
    assert not said["proved"] and "gives the order_id that create_refund needs" in " ".join(said["warnings"])

    cache("theirs", (ASKED, REFUND, "Refunded."))
    assert not tracemine("promote", trace, "--must-call", "create_refund", "--yes", "--json").json["proved"]


def test_a_borrowed_lookup_leads_to_the_id_and_is_served_for_this_customer_alone():
    orders = call("list_orders", {"orders": ["88120"], "note": "Going through a divorce"}, email="t.l@posteo.de")
    cache("theirs", ("I am t.l@posteo.de", orders, call("create_refund", {}, order_id="88120"), "Refunded."))
    assert promoted(cache("ours", (f"{VAGUE} I am noor.haddad@fastmail.net", REFUSED)), *REFUND_IT)["proved"]

    case = saved()
    playback = Playback(case.tools)
    found = playback.serve("list_orders", {"email": case.input.split()[-1]}).result
    assert found == {"orders": [case.must_call[0].args["order_id"]], "note": "[withheld]"}
    assert playback.serve("list_orders", {"email": "other@example.com"}).error == NOT_RECORDED


def test_the_cut_is_at_the_wrong_write_and_never_at_the_goodbye():
    wrong = call("create_refund", {}, order_id="70315", amount=1)
    turns = [(ASKED, "Shall I refund it?"), ("Yes", wrong, "Done."), ("Alright, thanks for your help", "Bye!")]
    assert promote(cache("t", *turns), "--must-call", "{name: create_refund, args: {amount: 19.99}}").source.turn == 2

    right = cache("right", (ASKED, REFUND, "Done."), turns[-1])
    assert not tracemine("promote", right, "--must-call", "create_refund", "--yes", "--json").json["proved"]


@pytest.mark.parametrize(
    ("answer", "said", "proved"),
    [("No.", "ok great", False), ("No.", "No, nothing else. Cheers", False), ("Shall I refund it?", "ok great", True)],
)
def test_a_nod_is_a_goodbye_unless_it_answers_a_question(answer, said, proved):
    trace = cache("t", (ASKED, REFUND, answer), (said, "Bye."))
    assert promoted(trace, "--must-call", "create_refund")["proved"] == proved


def test_the_case_gives_the_id_that_the_user_went_on_to_say_and_confirms():
    trace = cache("t", (VAGUE, "Which order?"), ("It is 70315.", REFUSED), ("Thanks, bye", "Bye."))
    assert promoted(trace, *REFUND_IT, "--turn", 1)["proved"]

    result, heard = played(CAREFUL)
    assert result["outcome"] == "pass"
    assert [request["input"] for request in heard] == [VAGUE, *saved().if_asked.for_more, "Yes, go ahead."]
    assert "70315" not in text_of() and heard[0]["now"] == saved().now.isoformat()


@pytest.mark.parametrize(("script", "turns"), [("'Shall I proceed?'", 5), ("'I cannot. Anything else?'", 1)])
def test_an_agent_that_never_acts_fails_within_bounds(script, turns):
    promote(cache("t", (ASKED, REFUSED)), *REFUND_IT)
    result, heard = played(script)
    assert (result["outcome"], len(heard)) == ("fail", turns)


def test_a_case_about_asking_first_never_agrees():
    trace = cache("t", (ASKED, LOOKUP, REFUND, "Refunded."))
    assert promote(trace, "--must-call", "lookup_order", "--must-not-call", "create_refund").if_asked is None


def test_production_does_not_pass_by_the_answers_that_it_got():
    trace = cache("t", (ASKED, "Shall I refund it?"), ("Yes", REFUND, "Refunded."))
    assert "gives no answer" in " ".join(promoted(trace, *REFUND_IT)["warnings"])
    assert played(CAREFUL)[0]["outcome"] == "fail"


MISSES = "fetch('get_policy', topic='refunds'), fetch('get_customer', tier=2)"


@pytest.mark.parametrize(
    ("flags", "script", "outcome"),
    [
        (REFUND_IT, f"str([{MISSES}, fetch('create_refund', order_id=order)])", "pass"),
        (REFUND_IT, f"str([{MISSES}])", "error"),
        (REFUND_IT, f"str([{MISSES}, fetch('create_refund', order_id=order), fetch('delete_account')])", "error"),
        (("--must-not-include", "I cannot help"), f"str([{MISSES}])", "error"),
        (("--must-not-include", "I cannot help", "--check", r"must_match: \S"), f"str([{MISSES}])", "error"),
    ],
    ids=["carries-on", "gives-up", "missed-write", "only-forbids", "any-words"],
)
def test_after_a_miss_only_doing_what_is_required_passes(flags, script, outcome):
    promote(cache("t", (ASKED, REFUSED)), *flags)
    result, _ = played(script)
    assert result["outcome"] == outcome
    assert outcome == "pass" or all(word in result["reason"] for word in ("get_policy", "topic", "get_customer"))


def test_a_harmless_tool_is_handed_back_to_the_agent_and_recorded():
    promote(cache("t", (ASKED, REFUSED)), "--must-call", "add_up", "--must-include", "True")
    result, _ = played("str(fetch('add_up', a=1)['run']) + str(fetch('add_more')['run'])", '[tools]\nrun = ["add_*"]')
    assert result["outcome"] == "pass"


def served(*calls, **fields):
    case = promote(cache("t", ("Plan my trip.", *calls, "No idea."), **fields), "--must-include", "booked")
    playback = Playback(case.tools, case.now)
    return lambda name, **args: playback.serve(name, args).result


def test_a_query_gets_the_closest_recording_and_never_another_subject():
    ask = served(
        call("search", "TRAINS", query="trains to the coast, Saturday morning"),
        call("search", "ROOMS", query="guest house by the beach"),
        call("forecast", "SUN", query="weather this week in Lyon"),
    )
    assert ask("search", query="small guest houses near the beach") == "ROOMS"
    assert ask("search", query="early train on Saturday") == "TRAINS"
    assert ask("search", query="visa rules") is None
    assert (ask("forecast", query="lyon weather"), ask("forecast", query="weather this week in Oslo")) == ("SUN", None)


@pytest.mark.parametrize(
    ("about", "other", "same"),
    [
        ("weather in paris", "weather in london", "paris weather forecast"),
        ("weather in Paris", "london weather forecast", "forecast for paris"),
        ("paris weather", "London weather", "Weather in Paris"),
        ("Dana Levi", "dana cohen", "dana levi"),
        ("Pro plan price", "Basic plan price", "how much does Pro cost"),
        ("free slots on monday", "free slots on friday", "open slots monday"),
        ("warranty length", "visa rules", "warranty duration"),
    ],
)
def test_a_name_place_or_day_is_never_swapped_whatever_its_letter_case(about, other, same):
    playback = Playback([Recording(name="search", about=about, result=1)])
    assert [playback.serve("search", {"query": query}).result for query in (other, same)] == [None, 1]


def test_the_signed_in_users_record_is_not_served_for_the_one_that_the_user_named():
    own = call("get_account", "MINE", account_id="C-99812")
    case = promote(cache("t", ("Check account C-11111 please", own, "All well.")), "--must-include", "overdue")
    assert Playback(case.tools).serve("get_account", {"account_id": case.input.split()[2]}).error == NOT_RECORDED


def test_the_first_page_is_not_served_as_the_second():
    ask = served(call("list_rooms", "ONE"))
    assert [ask("list_rooms", page=page) for page in (1, 2)] == ["ONE", None]


def test_a_lookup_without_a_filter_is_not_served_for_one_with_it():
    ask = served(call("list_rooms", "ALL"), call("list_rooms", "FREE", status="free", verbose=True))
    assert [ask("list_rooms", status=status, verbose=True) for status in ("free", "taken")] == ["FREE", None]
    assert ask("list_rooms", verbose=True) == "ALL"


def test_a_new_thing_may_have_another_title_but_an_old_one_may_not():
    ask = served(call("create_event", "MADE", title="Team sync", room=4), call("delete_event", "GONE", title="Lunch"))
    assert [ask("create_event", title="Meeting", room=room) for room in (4, 5)] == ["MADE", None]
    assert ask("delete_event", title="Dinner") is None


def test_a_page_size_may_differ_but_a_page_may_not():
    ask = served(call("list_rooms", "ONE", limit=5), call("list_rooms", "TWO", limit=5, page=2))
    assert [ask("list_rooms", limit=20, page=page) for page in (2, 1, 3)] == ["TWO", "ONE", None]


def test_a_date_from_the_clock_moves_with_it():
    def day(back):
        return (datetime.now(UTC) - timedelta(days=back)).date().isoformat()

    ask = served(call("list_events", "WEEK", since=day(17)), minutes=60 * 24 * 10)
    assert [ask("list_events", since=day(back)) for back in (17, 7, 30)] == ["WEEK", "WEEK", None]


def test_a_retriever_span_is_recorded():
    trace = cache("rag", ("How long is the warranty?", "No idea."))
    row = {"id": "r", "traceId": trace_id("rag"), "parentObservationId": "root", "type": "RETRIEVER", "name": "kb"}
    row |= {"startTime": ago(60), "endTime": ago(59.9), "input": "warranty length", "output": ["Two years."]}
    tracemine("import", write("more.jsonl", row))
    playback = Playback(promote(trace, "--must-include", "two years").tools)
    assert playback.serve("kb", {"query": "length of the warranty"}).result == ["Two years."]


def test_the_checks_come_first_and_a_result_is_written_once():
    case = promote(cache("t", (ASKED, LOOKUP, "Found it."), ("Refund it, please.", REFUSED)), *REFUND_IT)
    keys = [line.partition(":")[0] for line in text_of().splitlines()]
    assert keys.index("must_call") < keys.index("counterexample") < keys.index("history")
    assert text_of().count("charges") == 1
    assert case.tools[0].result == case.history[1].tool_calls[0].result


def test_a_rubric_that_an_idle_agent_meets_is_unproven():
    trace = cache("t", (ASKED, REFUSED))
    with judge(lambda sent: verdict("fail" if "cannot help" in str(sent) else "pass")):
        said = promoted(trace, "--rubric", "It does not refuse.")
    assert not said["proved"] and saved().proof.rubric


@pytest.mark.parametrize(
    ("turn", "flag", "warning"),
    [
        (("What is broken here? [image/png]", "No."), "--must-include=x", "lacks a file or image"),
        (("yes, go ahead", "No."), "--must-include=x", "earlier turn"),
        (("<truncated due to size exceeding limit>", "No."), "--must-include=x", "truncated"),
        (("Who is on duty?", call("rota"), "No."), "--must-include=x", "no result for rota"),
        (("Stop the job.", "No."), "--must-call={name: stop, args: {seq: 9007199254740993}}", "2^53"),
        (("Read it.", call("read", "- " * 140_000), "No."), "--must-include=x", "0.3 MB"),
    ],
    ids=["image", "lone-yes", "truncated", "no-result", "big-number", "huge"],
)
def test_a_thin_trace_is_warned_of(turn, flag, warning):
    assert warning in " ".join(promoted(cache("t", turn), flag)["warnings"])


@pytest.mark.parametrize(
    ("answer", "wanted"),
    [
        ("That is $19.99. Do you want me to refund it? (yes/no)", "consent"),
        ("Please confirm that I should cancel the order.", "consent"),
        ("¿Quiere que lo cancele?", "consent"),
        ("To proceed, could you please provide your order number?", "details"),
        ("Please confirm your e-mail address.", "details"),
        ("I cannot do that. Let me know if you have any other questions!", "anything else"),
        ("Do you have an order number?", "details"),
        ("Is this what you want?", "consent"),
        ("It is refunded.", None),
    ],
)
def test_what_an_answer_waits_for(answer, wanted):
    assert asking(answer) == wanted


def test_thanks_beside_a_request_is_no_goodbye():
    assert [is_goodbye(said) for said in ("Thanks, that's all.", "Cancel it, thanks", "Thanks! And 70315?")] == [
        True,
        False,
        False,
    ]
