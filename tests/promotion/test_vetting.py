"""The list of values that may be personal: what is on it, what waits for it, and how it is settled."""

import tomllib
from pathlib import Path

import pytest

from tests.support import git, tracemine, write
from tests.support.fake_anthropic import Message, verdict
from tests.support.promoting import cache, judge, promote, refused_refund, saved, text_of
from tests.support.prompting import model, promoted
from tracemine.cases.case import Recording
from tracemine.cases.files import load_cases
from tracemine.cases.writing import update_case
from tracemine.config import load_project
from tracemine.results.redacting import extended

ASKED = "Is Zorblax down? See Okonjo, or see QX-48117."
CHECK = ("--must-include", "outage")
LISTED = ("Zorblax", "Okonjo", "QX-48117")


def doubtful(name="doubtful", said=ASKED, **fields):
    return cache(name, (said, "No."), **fields)


def staged():
    git("add", "-A")
    return git("diff", "--cached", "--", ".", ":!rows.jsonl")


def test_an_open_list_keeps_the_case_and_its_twin_from_git_and_fails_lint():
    flags = ("--id", "refund", "--must-call", "check_status", "--twin", "--yes", "--json")
    assert tracemine("promote", doubtful(), *flags).json["review"] == list(LISTED)
    git("init")
    assert staged() == ""
    assert "3 values may be personal" in tracemine("lint", code=1).out
    assert "See [Okonjo], or see" in tracemine("vet").out

    left = tracemine("vet", "refund", "--mark", "Okonjo", "--keep", "zorblax", "--json").json
    assert [case["review"] for case in left] == [["QX-48117"]] * 2
    assert staged() == ""
    tracemine("vet", "golden/refund.yaml", "refund-twin", "--replace", "QX-48117=AB-1")
    assert ("Zorblax" in staged(), "AB-1" in staged(), "Okonjo" in staged(), "48117" in staged()) == (1, 1, 0, 0)
    assert not Path("golden/.gitignore").exists()
    tracemine("lint")


def test_a_plain_support_chat_has_no_list():
    assert promote(refused_refund(), "--must-call", "create_refund").review == ()


def test_promote_settles_the_list_by_flags_and_remembers_what_is_allowed():
    case = promote(doubtful(), *CHECK, "--mark", "Okonjo", "--allow", "Zorblax", "--keep-rest")
    assert (case.review, "Okonjo" in text_of(), "Zorblax" in case.input) == ((), False, True)
    assert promote(doubtful("again"), *CHECK, case_id="again").review == LISTED[1:]


@pytest.mark.parametrize(
    "settings",
    [
        "",
        "[redact] # ours\nkeys = ['pet']\n",
        "[redact]\n# allow = ['x']\nallow = [\n 'Acme',\n]",
        "redact.allow = 'Acme'",
    ],
)
def test_allowing_keeps_the_rest_of_the_settings(settings):
    write("tracemine.toml", f"# Mine\n{settings}")
    promote(doubtful(), *CHECK)
    tracemine("vet", "--allow", "Zorblax")
    text = Path("tracemine.toml").read_text()
    assert tomllib.loads(text)["redact"]["allow"] == ["Zorblax", *["Acme"] * ("Acme" in settings)]
    assert (text.startswith("# Mine"), saved().review) == (True, LISTED[1:])


@pytest.mark.parametrize(
    ("users", "is_listed"), [("abcde", False), ("abcdd", True), ([*"abcd", "me"], True), ([None] * 5, True)]
)
def test_only_five_other_users_take_a_value_off_the_list_and_never_a_given_name(users, is_listed):
    said = "Is Zorblax down? It broke for Siddharth Zorbanek."
    for number, user in enumerate(users):
        doubtful(f"other{number}", said, userId=user)
    assert promote(doubtful(said=said, userId="me"), *CHECK).review == (*["Zorblax"] * is_listed, "Siddharth Zorbanek")


def test_what_is_added_to_a_committed_case_waits_too():
    git("init")
    write("golden/.gitignore", "*.bak")
    promote(doubtful(), *CHECK, "--keep-rest")
    git("add", "-A")
    git("commit", "-m", "case")
    [stored] = load_cases([Path("golden")])
    found = Recording(name="find", result={"email": "ife@fastmail.net", "note": "Zorblax was fixed by Adeyinka"})
    update_case(stored, extended(load_project(), stored.case, {"tools": (found,)}))

    assert (saved().review, "fastmail" in text_of(), "Adeyinka" in staged()) == (("Adeyinka",), False, False)
    tracemine("lint", code=1)
    Path("golden/refund.yaml").write_text(text_of().replace("review: [Adeyinka]\n", ""))
    tracemine("lint")
    assert "Adeyinka" in staged()
    assert Path("golden/.gitignore").read_text() == "*.bak\n"


def test_the_judge_is_not_shown_a_listed_name_and_its_proof_outlasts_a_replacement():
    with judge(lambda asked: verdict("fail")) as api:
        case = promote(doubtful(said="It broke for Siddharth Zorbanek."), "--rubric", "It says what broke.")
    assert (case.review, bool(api.asked), "Siddharth" in str(api.asked)) == (("Siddharth Zorbanek",), True, False)
    tracemine("vet", "--mark", "Siddharth Zorbanek")
    assert "Siddharth" not in text_of()
    tracemine("lint")


@pytest.mark.parametrize(
    "value", ["Little, Joy", "2011-03-04", "3rd of March '98", "不在家就给我老公", "k, 7 [x]", "one oh nine"]
)
def test_any_value_can_be_marked(value):
    promote(doubtful(said=f"See to it: {value}."), *CHECK, "--keep", value)
    tracemine("vet", "refund", "--mark", value)
    assert value not in text_of()


def test_a_prompt_waits_with_its_case_and_is_asked_about_once():
    system = "You work for Zorblax. The caller has QX-48117."
    assert promoted(system=system).review == ("Zorblax", "QX-48117")
    git("init")
    assert staged() == ""
    tracemine("vet", "--mark", "QX-48117", "--keep-rest")
    assert ("Zorblax" in staged(), "48117" in staged(), len(list(Path("golden/prompts").iterdir()))) == (True, False, 1)
    tracemine("lint")

    assert promoted("second", system="You work for Zorblax.").review == ("Zorblax",)
    tracemine("vet", "--keep-rest")
    assert promoted("third", system="You work for Zorblax.").review == ()


def test_a_mark_that_reorders_text_is_written_as_an_escape():
    said = "Open it\nat \u202efdp.exe"
    assert (promote(doubtful(said=said), *CHECK).input, "\u202e" in text_of()) == (said, False)


def test_a_slip_changes_nothing():
    promote(doubtful(), *CHECK, case_id="okonjo-outage")
    before = text_of("okonjo-outage")
    assert "Okonjoo" in tracemine("vet", "--mark", "Okonjoo", "--keep-rest", code=2).err
    assert "id or tag" in tracemine("vet", "--mark", "Okonjo", "--keep-rest", code=2).err
    assert "No readable case" in tracemine("vet", "other", code=2).err
    assert text_of("okonjo-outage") == before


def test_the_judge_gets_no_listed_value_but_those_in_its_criteria_and_whole_sentences():
    with judge(lambda asked: verdict("fail")) as api:
        promote(doubtful(said=f"{ASKED} 订单扣了两次。"), "--rubric", "It says whether Zorblax is down.")
    asked = str(api.asked)
    assert [text in asked for text in ("Okonjo", "48117", "Is Zorblax down", "订单扣了两次")] == [0, 0, 1, 1]


def test_a_run_shows_no_listed_value_until_it_is_kept():
    write("tracemine.toml", '[agent]\npython = "echo:answer"\ntools = "live"\n')
    write("echo.py", f"def answer(messages):\n    return {f'{ASKED} 请转告赵磊。'!r}\n")
    promote(doubtful(said=f"{ASKED} 请转告赵磊。"), *CHECK)

    def shown():
        printed = tracemine("run", "--json", code=None).out
        tracemine("report", "--output", "report.html")
        return [value in printed + Path("report.html").read_text() for value in (*LISTED, "赵磊")]

    assert shown() == [False] * 4
    tracemine("vet", "--keep-rest")
    assert shown() == [True] * 4


def test_marking_a_name_that_is_a_word_leaves_the_word():
    promote(doubtful(said="I hope that Hope and Will will come."), *CHECK)
    tracemine("vet", "--mark", "Hope", "--mark", "Will")
    words = saved().input.split()
    assert (words[1], words[6], "Hope" in words, "Will" in words) == ("hope", "will", False, False)


def test_lint_holds_a_renamed_case_back_again():
    promote(doubtful(), *CHECK)
    git("init")
    Path("golden/refund.yaml").rename("golden/outage.yaml")
    tracemine("lint", code=1)
    assert staged() == ""


def test_a_business_phone_waits_for_a_person_and_once_kept_is_no_alarm():
    case = promote(doubtful(said='{"hotel": "Grand", "phone": "212-664-7665"}'), *CHECK)
    assert "212-664-7665" in case.review
    tracemine("vet", "--keep-rest")
    assert ("212-664-7665" in saved().input, "phone" in tracemine("lint").out) == (True, False)


def test_a_stand_in_with_no_space_around_it_is_no_alarm():
    case = promote(doubtful(said="你好，我叫欧阳明慧，请退款。"), *CHECK, "--keep-rest")
    assert (case.input[5:-5] in case.stand_ins, "real name" in tracemine("lint").out) == (True, False)


def test_a_waiting_twin_stays_from_git_under_the_name_that_it_is_to_be_given():
    promote(doubtful(), "--must-call", "check_status", "--twin")
    git("init")
    tracemine("lint", code=1)
    [draft] = Path("golden").glob("refund-twin*")
    draft.rename("golden/refund-twin.yaml")
    assert staged() == ""


def test_a_listed_word_leaves_the_list_with_the_longer_value_that_held_it():
    promote(doubtful(said="See the Zorblax file."), *CHECK)
    tracemine("vet", "--replace", "the Zorblax file=the file")
    assert (saved().input, saved().review) == ("See the file.", ())


def test_only_productions_model_is_shown_an_open_list():
    promoted(system="You work for Zorblax.")
    with model(lambda asked: Message("No.")) as api:
        refused = tracemine("run", "--prompt", "recorded", "--model", "openai:other", code=None)
        assert (api.asked, "tracemine vet" in refused.out + refused.err) == ([], True)
        tracemine("run", "--prompt", "recorded", code=None)
        assert "Zorblax" in api.asked[0].system


def test_a_listed_word_that_a_mark_did_not_reach_stays_listed():
    promote(doubtful(said="my ex chad texts. Ask Chad."), *CHECK)
    tracemine("vet", "--mark", "Chad")
    assert ("chad" in saved().input, saved().review) == (True, ("chad",))
    tracemine("vet", "--mark", "chad")
    assert ("chad" in text_of().lower(), saved().review) == (False, ())


def test_marking_in_another_letter_case_settles_what_it_replaces():
    promote(doubtful(), *CHECK)
    tracemine("vet", "--mark", "okonjo", "--mark", "qx-48117", "--replace", "ZORBLAX=acme")
    assert saved().review == ()


def test_a_stand_in_that_is_glued_to_another_script_is_recorded():
    case = promote(doubtful(said="请加微信lina_0312"), *CHECK)
    assert case.input.removeprefix("请加微信") in case.stand_ins
