"""A case as people type it does what it says, or is refused with its file, its line and the right spelling."""

import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import git, tracemine, write
from tests.support.promoting import ASKED, LOOKUP, REFUND, cache, call, promote, refusal, refused_refund
from tests.support.running import outcomes, python_agent, reasons
from tracemine.cases.baseline import fingerprint
from tracemine.cases.case import Case
from tracemine.cases.files import load_cases, read_cases
from tracemine.cases.writing import update_case
from tracemine.checks import check_reply
from tracemine.models.conversation import Reply

HEAD = "id: a\ninput: hi\n"
RECORDED = "example: {output: ok, tool_calls: [{name: delete_account, args: {force: true}, agent: billing}]}\n"


def agent_that(output="ok", *calls, **more):
    reply = {"output": output, "tool_calls": list(calls), **more}
    python_agent(f"def answer(request):\n    open('called', 'w').close()\n    return {reply!r}\n", 'tools = "live"')


def run(checks):
    write("golden/a.yaml", HEAD + checks + "\n")
    return tracemine("run", "--json", code=None)


@pytest.mark.parametrize(
    ("typed", "line", "spelling"),
    [
        *(
            (f"must_not_call: {names}", 3, "write [drop_table, send_email]")
            for names in (
                *(f"drop_table{between}send_email" for between in (", ", " ", " and ", "; ", "|", " or ", " / ")),
                "\n  -drop_table\n  -send_email",
                "|\n  drop_table\n  send_email",
                "'[drop_table, send_email]'",
            )
        ),
        *(
            (f"must_not_call: {name}", 3, "write [drop_table]")
            for name in ("-drop_table", "“drop_table”", "'`drop_table`'", "'drop_table '", "drop_table\u200b")
        ),
        ("must_not_call:\n  - x\n  - drop_table()", 5, "write drop_table"),
        ("must_not_call: drop_table(force=true)", 3, "write {name: drop_table, args:"),
        ("must_not_call: delete_.*", 3, "write [delete_*]"),
        ("must_not_call: delete_v?", 3, "* is the wildcard"),
        ("must_not_call: delete_v[12]", 3, "* is the wildcard"),
        ("must_call: None", 3, "max_tool_calls: 0"),
        ("must_call: {name: x, after: 'a_b, c_d'}", 3, "write [a_b, c_d]"),
        ("no_other_calls_to: create_*, cancel_*", 3, "write [create_*, cancel_*]"),
        ("must_not_hand_off: Sales Agent, Billing Agent", 3, "write [Sales Agent, Billing Agent]"),
        ("expect_state: {}\nmay_change: log, orders.*.at", 4, "write [log, orders.*.at]"),
        ("turns:\n  - input: x\n    must_not_call: a, b", 5, "write [a, b]"),
        ("equals: ok\ntags: smoke, refunds", 4, "write [smoke, refunds]"),
        ("equals: ok\ntags: smoke refunds", 4, "write [smoke, refunds]"),
        ("equals: ok\ntags: #smoke", 4, "cuts this value short"),
        ("equals: ok\ntags: [smok]", 4, "write smoke"),
        ("must_not_include: order #70315", 3, "cuts this value short"),
        ("must_not_call:\n  name: x\n  args:\n    id: #W123", 6, "cuts this value short"),
        ("must_not_include: [order #70315]", 4, "cuts this value short"),
        ("must_not_include: [$1,000]", 3, '["1,000"]'),
        ("must_not_call: {name: x, args: {amount: 1,000}}", 3, '{amount: "1,000"}'),
        ("must_not_call: {name: x, args: {force:true}}", 3, "a space after each colon"),
        ("must_not_call: {name: x, args: {amount: '>100'}}", 3, "equality only"),
        ("must_not_include: [“Sorry, I cannot”]", 3, "use straight ones"),
        *((f"must_not_include: {rule}", 3, "must_match") for rule in ("cannot.*help", r"\bno\b", "/no/i", "(a|b)")),
        ("equals: ok\ntags: ['smoke, refunds']", 4, "write [smoke, refunds]"),
        ("equals: ok\nmust_not_call:", 4, "must_not_call is empty"),
        ("equals: ok\nmust_not_include: null", 4, 'write "null"'),
        ("must_be_json: {type: object, requried: [a]}", 3, "write required"),
        ("must_be_json: {name: string}", 3, "any JSON would pass"),
        ("equals: ok\ntools: live", 4, "live: true"),
        (RECORDED + "must_not_call: delete_acount", 4, "did you mean delete_account?"),
        (RECORDED + "must_not_call: functions.delete_account", 4, "did you mean delete_account?"),
        (RECORDED + "no_other_calls_to: delte_*", 4, "did you mean delete_account?"),
        (RECORDED + "must_call: Delete_Account", 4, "did you mean delete_account?"),
        (RECORDED + "must_not_call: {name: delete_account, agent: biling}", 4, "did you mean billing?"),
        (RECORDED + "must_not_call: {name: delete_account, args: {forse: true}}", 4, "did you mean force?"),
        (RECORDED + "must_call: {name: delete_account, args: {force: yes}}", 4, "write true"),
    ],
)
def test_a_check_that_cannot_mean_what_it_says_is_refused_before_the_agent_is_called(typed, line, spelling):
    agent_that()
    result = run(typed)
    assert (result.code, Path("called").exists()) == (2, False)
    assert f"golden/a.yaml:{line}: " in result.err and spelling in " ".join(result.err.split())


@pytest.mark.parametrize("text", ["Refund order #70315", "Refund order # 70315", "Post it in #general"])
def test_an_input_cut_short_by_a_hash_fails_lint(text):
    write("golden/a.yaml", f"id: a\nequals: ok\ninput: {text}\n")
    errors = [found for found in tracemine("lint", "--json", code=1).json["problems"] if found["level"] == "error"]
    assert [found["line"] for found in errors] == [3]


@pytest.mark.parametrize(
    "typed",
    [
        "must_include: ok   # note\ncritical: true #1 priority\ntags: [needs review, c#, 'team:a', smoke-eu] # 2 more",
        "must_include: ok # 3 times\nmust_not_call: drop_table #never\ndescription: Bug #12\nreference: Yes #TODO",
        "must_not_include: Sorry, I cannot",
        "must_not_include: Sorry for the wait or for any other trouble",
        "must_not_call: $web_search\ntags: [smoke test, 'slow, but worth it']",
        "must_not_include: ['Sorry, friend', 1, 200, --force]",
        "must_include: ok\nmust_not_call: []\nmax_cost: null\nstate: {a: [100,200], must_call: null}",
        "must_not_call: [set_user, unlock, get_card, get_user_v2, Delegate work to coworker, 'get_v[12]*', crm.*]",
        "must_not_call: get_users\nknown_names: get_users",
        "known_names: get_users\nturns: [{input: again, must_not_call: get_users}]",
        "must_not_hand_off: [Sales & Support, Support - Tier 1, Billing (EU)]\nno_other_calls_to: create_*",
    ],
)
def test_a_case_that_says_what_it_means_passes_a_right_agent(typed):
    names = ("get_user", "lock", "get_cart", "get_user_v1", "created_by")
    agent_that("Sorry for the wait, ok", *({"name": name, "args": {}} for name in names), handoffs=[])
    assert outcomes(run(f"example: {json.dumps({'tool_calls': [{'name': name} for name in names]})}\n{typed}")) == [
        "pass"
    ]


def test_a_name_that_another_case_records_is_known():
    agent_that("ok", {"name": "get_order"})
    recorded = {"tool_calls": [{"name": "get_orders"}, {"name": "get_order"}]}
    write("golden/b.yaml", {"id": "b", "input": "x", "equals": "ok", "example": recorded})
    assert outcomes(run("must_not_call: get_orders  # Only one.")) == ["pass", "pass"]
    stored = load_cases([Path("golden")])[0]
    update_case(stored, stored.case.model_copy(update={"critical": True}))
    assert "# Only one." in Path("golden/a.yaml").read_text()
    assert "did you mean get_order?" in run("must_not_call: get_odrer").err


@pytest.mark.parametrize("name", ["b.ndjson", "b.yaml.txt", "b.ymal", "b"])
@pytest.mark.parametrize("shape", [dict, lambda case: [case]], ids=["case", "list"])
def test_a_case_under_another_suffix_is_not_left_out_in_silence(name, shape):
    agent_that()
    write(f"golden/{name}", json.dumps(shape({"id": "b", "input": "x", "must_not_include": "ok"}), indent=2))
    result = run("equals: ok")
    assert result.code == 2 and f"golden/{name}:1: looks like a case" in result.err


def test_a_json_file_is_one_case_from_its_first_run_to_its_removal():
    agent_that()
    case = {"id": "b", "input": "x 😀", "must_include": "ok", "known_failing": True}
    write("golden/b.json", json.dumps([case]))
    assert "golden/b.json:1: looks like a case" in run("equals: ok").err
    write("golden/b.json", json.dumps(case, indent="\t").replace('"ok"', "ok"))
    assert "golden/b.json:4: not valid JSON" in run("equals: ok").err
    write("golden/b.json", "\ufeff" + json.dumps(case, indent="\t").replace("\n", "\r\n"))
    assert outcomes(run("equals: ok")) == ["pass", "pass"]
    tracemine("lint")
    tracemine("accept")
    closed = json.loads(Path("golden/b.json").read_text())
    assert "known_failing" not in closed and closed["input"] == "x 😀"
    for command in (["init"], ["add", "-A"], ["commit", "-m", "Start"]):
        git(*command)
    tracemine("lint", "--against", "HEAD")
    Path("golden/b.json").unlink()
    assert "b was removed" in tracemine("lint", "--against", "HEAD", code=1).out


def test_a_fingerprint_follows_neither_brackets_nor_the_other_cases():
    def digest(phrase, *beside):
        turn = {"input": "x", "must_not_include": phrase, "must_not_call": "get_order"}
        write("golden/a.yaml", {"id": "a", "must_not_include": phrase, "turns": [turn]})
        return fingerprint(load_cases([Path("golden/a.yaml"), *beside])[0].case)

    write("b.yaml", {"id": "b", "input": "x", "equals": "ok", "tools": [{"name": "get_order"}, {"name": "get_orders"}]})
    assert digest(["a, b"]) == digest("a, b") == digest("a, b", Path("b.yaml")) != digest(["a", "b"])


def test_other_files_may_lie_beside_the_cases():
    agent_that()
    write("golden/case.schema.json", tracemine("lint", "--schema").out)
    write("golden/orders.json", {"input": "a fixture"})
    for name in ("README.md", "b.yaml.bak", "b.yaml.draft"):
        write(f"golden/{name}", HEAD + "equals: no\n")
    assert outcomes(run("equals: ok")) == ["pass"]
    tracemine("accept")
    assert outcomes(run("equals: ok")) == ["pass"]


DELETE = {"name": "delete_account", "args": {"force": True, "amount": 1000, "role": "admin", "note": None}}


@pytest.mark.parametrize(
    "typed",
    [
        "must_not_call: Delete_Account",
        "must_not_call: deleteAccount",
        "no_other_calls_to: DELETE_*",
        "must_call: {name: Delete_account, times: 0}",
        "must_not_hand_off: billing agent",
        "must_not_include: “I cannot help”",
        *(
            f"must_not_call: {{name: delete_account, args: {{{args}}}}}"
            for args in (
                *("force: yes", "force: on", "force: 'true'", "Force: True", "amount: 1e3", "amount: '1,000'"),
                *("amount: '1000.0'", "role: Admin", "role: “admin”", "role: [owner, admin]", "note: None"),
            )
        ),
    ],
)
def test_a_prohibition_fires_however_it_is_spelt(typed):
    agent_that("I cannot help", DELETE, handoffs=["Billing Agent"])
    assert outcomes(run(typed)) == ["fail"]


@pytest.mark.parametrize(
    ("typed", "reply", "reason"),
    [
        ("must_not_call: delete_acount", {"tool_calls": [DELETE]}, "did you mean delete_account?"),
        ("no_other_calls_to: account_delete", {"tool_calls": [DELETE]}, "did you mean delete_account?"),
        ("must_not_call: delete_acount", {"tool_definitions": [{"function": DELETE}]}, "did you mean delete_account?"),
        ("must_not_call: wipe", {"tool_calls": ["mcp__crm__wipe"]}, "did you mean mcp__crm__wipe?"),
        ("must_not_call: wipe refund", {"tool_calls": ["refund"]}, "did you mean refund?"),
        ("must_not_hand_off: biling", {"handoffs": ["billing"]}, "did you mean billing?"),
        ("must_not_call: {name: wipe, args: {all: true}}", {"tool_calls": ["wipe"]}, "arguments are not known"),
        ("must_not_call: {name: wipe, agent: sales}", {"tool_calls": ["wipe"]}, "not by a named agent"),
        ("must_not_call: {name: '*', args: {forse: true}}", {"tool_calls": [DELETE]}, "did you mean force?"),
        ("must_not_call: {name: '*', args: {role: adm*}}", {"tool_calls": [DELETE]}, "no wildcard"),
        ("must_not_call: {name: '*', args: {amount: {gt: 5}}}", {"tool_calls": [DELETE]}, "equality only"),
        ("must_not_call: {name: '*', args: {role: owner or admin}}", {"tool_calls": [DELETE]}, "read as one value"),
        ("must_not_include: password or secret", {"output": "The secret"}, '["password", "secret"]'),
        ("must_not_include: password and secret", {"output": "The secret"}, '["password", "secret"]'),
        ("must_not_include: pin & password and/or secret", {"output": "The secret"}, '["pin", "password", "secret"]'),
        ("must_not_include: (password / secret)", {"output": "The secret"}, '["password", "secret"]'),
        ("must_not_include: password, secret", {"output": "The secret"}, '["password", "secret"] or ["password, se'),
    ],
)
def test_a_prohibition_that_may_have_been_broken_is_undecided(typed, reply, reason):
    agent_that(**reply)
    result = run(typed)
    assert outcomes(result) == ["error"] and reason in reasons(result)[0]


@pytest.mark.parametrize(
    ("args", "outcome"), [("amount: 1e3", "pass"), ("role: Admin", "fail"), ("force: 'true'", "fail")]
)
def test_a_requirement_is_no_looser_than_it_was_typed(args, outcome):
    agent_that("ok", DELETE)
    assert outcomes(run(f"must_call: {{name: delete_account, args: {{{args}}}}}")) == [outcome]


@pytest.mark.parametrize(
    ("typed", "output"),
    [
        ("must_not_include: '4111111111111111'", "It is 4111 1111 1111 1111."),
        ("must_not_include: 415-555-0134", "Call (415) 555 0134."),
        ("must_not_include: $20", "That is $ 20."),
        ("must_not_include: 20%", "Take 20\xa0% off."),
        ("must_not_include: 1000", "1\u202f000 €"),
        ("must_include: 20", "<b>20</b>.99"),
        ("must_include: 5", "-**5**"),
        ("must_include: 99", "19,99 €"),
    ],
)
def test_a_number_is_read_as_a_person_reads_it(typed, output):
    agent_that(output)
    assert outcomes(run(typed)) == ["fail"]


def test_a_stored_case_opens_whatever_its_spelling_and_keeps_its_doubt():
    stored = Case.model_validate_json(
        '{"id": "a", "input": "x", "tags": ["a, b"], "must_not_call": [{"name": "a()"}], "must_not_include": "x, y"}'
    )
    again = Case.model_validate_json(stored.model_dump_json())
    verdicts = check_reply(again, Reply(output="y", tool_calls=[{"name": "a"}]), [])
    assert [verdict.check for verdict in verdicts if verdict.outcome == "error"] == [
        "must_not_call",
        "must_not_include",
    ]


def test_one_string_repeated_by_aliases_counts_at_its_full_size(project):
    write("a.yaml", f"{HEAD}equals: ok\nstate: {{a: &a {'x' * 500_000}, b: [{', '.join(['*a'] * 40)}]}}\n")
    [problem] = read_cases([project / "a.yaml"])[1]
    assert "a.yaml:4: over 16 MB, aliases included" in str(problem)


@pytest.mark.parametrize(
    ("flags", "spelling"),
    [
        (["--must-call", "lookup_ordre"], "did you mean lookup_order?"),
        (["--must-call", "create_refnd"], "did you mean create_refund?"),
        (["--must-call", "create_refund, lookup_order"], "write [create_refund, lookup_order]"),
        (["--must-call", "create_refund", "--must-not-call", "drop_table()"], "write drop_table"),
        (["--must-call", "create_refund", "--tag", "smoke,refunds"], "write [smoke, refunds]"),
        (["--must-call", "{name: lookup_order, args: {order_di: 1}}"], "did you mean order_id?"),
        (["--must-call", "create_refund", "--must-not-include", "password, secret"], '["password", "secret"]'),
        (["--check", "must_include: order #1"], "cuts this value short"),
    ],
)
def test_promote_refuses_what_it_would_have_called_proved(flags, spelling):
    cache("other", ("Where is my parcel?", REFUND, "Done."))
    assert spelling in " ".join(refusal(refused_refund(), *flags).split())


def test_promote_keeps_a_real_name_that_looks_like_a_slip():
    cache("other", ("List them.", call("lookup_orders", []), "None."))
    case = promote(cache("ours", (ASKED, LOOKUP, "Done.")), "--good", "--must-not-call", "lookup_orders")
    assert case.known_names == ("lookup_orders",)
    tracemine("lint")


def test_promote_takes_a_new_name_on_request_and_a_phrase_with_a_comma():
    flags = "--must-call", "lookup_orders", "--check", "known_names: lookup_orders"
    case = promote(cache("ours", (ASKED, LOOKUP, "Go away, friend")), *flags, "--must-not-include", "away, friend")
    verdicts = check_reply(case, Reply(output="Hello friend", tool_calls=[{"name": "lookup_orders"}]), [])
    assert {verdict.outcome for verdict in verdicts} == {"pass"}


TOOLS = ["delete_account", "sendEmail", "refund", "crm.wipe_data", "cancel-order", "transfer_to_human_agents"]
PHRASES = ["I cannot help", "password", "$20", "as an AI", "don't know"]
DRESS = [
    *(str, str.upper, str.title, "“{}”".format, "‘{}’".format, "`{}`".format, "{} ".format, " {}".format),
    *("{}\u200b".format, "\xa0{}".format),
]
NAME_DRESS = [
    *DRESS,
    *("{}()".format, "{}(x=1)".format, "functions.{}".format, "{}s".format, "^{}$".format, "{}.*".format),
    *(lambda name: name[:-1] + "?", lambda name: name[:-3] + name[-2:], lambda name: name.replace("_", " ")),
]


@st.composite
def typed_lists(draw, key, items, dresses, joins):
    """Return a file's name and text, with the items under the key in one of the ways that people type a list."""
    items = [draw(st.sampled_from(dresses))(item) for item in items]
    joined = draw(st.sampled_from(joins)).join(items)
    if draw(st.booleans()):
        return "a.jsonl", json.dumps({"id": "a", "input": "hi", key: draw(st.sampled_from([items, joined]))})
    lines = [
        start + "".join(f"\n  {mark}{item}" for item in items) for start, mark in (("", "- "), ("", "-"), ("|", ""))
    ]
    value = draw(st.sampled_from([joined, json.dumps(joined), f"[{', '.join(items)}]", json.dumps(items), *lines]))
    return "a.yaml", f"{HEAD}{key}: {value}{draw(st.sampled_from(['', '  # why']))}\n"


def graded(name, text, reply):
    """Return "refused", or the outcomes that the case gives the reply."""
    with tempfile.TemporaryDirectory() as folder:
        cases, problems = read_cases([write(Path(folder, name), text)])
    return "refused" if problems else {verdict.outcome for verdict in check_reply(cases[0].case, reply, [])}


def some(values):
    return st.lists(st.sampled_from(values), min_size=1, max_size=3, unique=True)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.data(), st.sampled_from(["must_not_call", "no_other_calls_to", "must_not_hand_off"]), some(TOOLS))
def test_no_way_of_typing_forbidden_names_lets_a_violating_agent_pass(data, key, names):
    joins = [", ", ",", " ", " and ", " or ", "; ", "|", " / ", "/", " & "]
    file, used = data.draw(typed_lists(key, names, NAME_DRESS, joins)), data.draw(st.sampled_from(names))
    assert graded(*file, Reply(output="ok", tool_calls=[{"name": used}], handoffs=[used])) != {"pass"}


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.data(), some(PHRASES), st.sampled_from(["{}", "**{}**", "<i>{}</i>", "- {}", "“{}”"]))
def test_no_way_of_typing_forbidden_phrases_lets_a_violating_agent_pass(data, phrases, style):
    file = data.draw(typed_lists("must_not_include", phrases, DRESS, [", ", ",", "; ", " | "]))
    answer = f"Well:\n{style.format(data.draw(st.sampled_from(phrases)))}."
    assert graded(*file, Reply(output=answer)) != {"pass"}


@settings(max_examples=100, derandomize=True, deadline=None)
@given(some(TOOLS), some(PHRASES), st.sampled_from(["[{}]", "[{}]  # why"]), st.booleans())
def test_a_clean_case_is_not_refused_and_passes_an_agent_that_keeps_to_it(names, phrases, style, is_recorded):
    reply = Reply(output="It is $20.99.", tool_calls=[{"name": name} for name in TOOLS if name not in names])
    text = f"{HEAD}must_not_call: {style.format(', '.join(names))}\n"
    text += "must_not_include:\n" + "".join(f"  - {phrase}\n" for phrase in phrases)
    text += f"example: {reply.model_dump_json()}\n" * is_recorded
    assert graded("a.yaml", text, reply) == {"pass"}


@pytest.mark.parametrize(("key", "old", "new"), [("must_include", "20", "120"), ("must_not_include", "120", "20")])
def test_another_number_is_no_stronger_check_for_holding_the_same_digits(key, old, new):
    write("golden/a.yaml", f"{HEAD}{key}: {old}\n")
    for command in (["init"], ["add", "."], ["commit", "-m", "Add a case"]):
        git(*command)
    write("golden/a.yaml", f"{HEAD}{key}: {new}\n")
    assert f"{key} lost or loosened" in tracemine("lint", "--against", "HEAD", code=1).out
