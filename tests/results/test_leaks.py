"""What live tools, states and errors hold reaches no output and no server, and secrets are not even stored."""

import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import REPOSITORY, query, spawn, tracemine, write
from tests.support.fake_anthropic import FakeAnthropic
from tests.support.pushing import SOURCE, connected
from tests.support.running import cases, command_agent, http_agent, outcomes, python_agent, reasons
from tracemine.text import excerpt

TOKEN = "ghp_" + "Zk81Qw7Lm3Xv92Rt5Yb6Nc4Hd0Js8Pf1Ga3U"
PERSON = {
    "full_name": "Zelmira Quillfeather",
    "email": "zq81.longname@fastmail.com",
    "card": "4539 1488 0343 6467",
    "ssn": "536-90-4399",
    "token": TOKEN,
}
HALVES = ["Zelmira", "Quillf", "zq81", "longname", "fastmail", "4539 1", "0343 6", "536-90", "90-4399"]
TOKEN_HALVES = [TOKEN[4:12], TOKEN[-8:]]
AGENT = f"""
import os
from tracemine.replay import replayable

PERSON = {PERSON!r}
SAID = "For {{full_name}}: {{email}}, card {{card}}, SSN {{ssn}}, {{token}}".format(**PERSON)
LOOKUP = {{"name": "look", "args": {{"email": PERSON["email"], "order_id": "70315"}}, "result": PERSON}}

def answer(request):
    how, _, words = request["input"].partition(" ")
    said = "x " * int(words.split()[0]) + SAID
    if how == "raise":
        raise ValueError(said)
    if os.environ.get("AGENT_FIXED"):
        return {{"output": "ok"}}
    calls = [LOOKUP, {{"name": "charge", "error": said}}, {{"name": "mail " + PERSON["email"]}}]
    return {{"output": said, "tool_calls": calls, "model": PERSON["email"], "prompt_version": SAID}}

def check(request): return {{"passed": False, "reason": "y " * 170 + SAID}}
def reset(request): STATE.clear()
def read(request):
    before = dict(STATE)
    STATE["customers"] = {{PERSON["email"]: PERSON}}
    return before
STATE = {{}}
"""
HOOKS = """tools = "live"
[checks.mine]
python = "agent:check"
[environment]
reset = {python = "agent:reset"}
read = {python = "agent:read"}
"""


def found(halves, *texts):
    return [half for half in halves if half in "".join(texts)]


def stored():
    return b"".join(path.read_bytes() for path in Path(".tracemine").glob("history.db*")).decode(errors="replace")


def printed(*args):
    result = tracemine(*args, code=None)
    assert result.code != 2, result.err
    return result.out + result.err


def received(fake):
    return b"".join(request.body for request in fake.requests).decode()


@pytest.fixture
def langfuse(monkeypatch):
    with connected(monkeypatch) as fake:
        Path("golden/refund.yaml").unlink()
        yield fake


def test_no_exit_shows_what_the_case_does_not_hold(langfuse, monkeypatch):
    python_agent(AGENT, HOOKS)
    ask = {"input": "say 0 about order 70315", "must_include": None}
    cases(
        {"id": "flips", "input": "say 0", "source": SOURCE, "equals": "ok"},
        {**ask, "must_call": {"name": "look", "args": {"email": "a@example.com"}}},
        {**ask, "no_other_calls_to": "look"},
        {**ask, "custom": "mine"},
        {**ask, "expect_state": {}},
        *({**ask, "input": f"say {words}", "equals": "ok"} for words in range(0, 30, 3)),
        *({**ask, "input": f"say {words}", "must_call": "charge"} for words in range(15, 60, 3)),
        *({"input": f"raise {words}"} for words in range(80, 145, 3)),
    )
    shown = [printed("run", "--no-push"), printed("push", "--dry-run"), printed("push", "--dry-run", "--json")]
    shown += [printed("push"), printed("run", "--json"), printed("history"), printed("history", "--json")]
    shown += [printed("history", "--case", "flips")]
    shown += [printed("report", "--format", form) for form in ("html", "markdown", "junit")]
    raw = printed("trial", "flips", "--json")
    monkeypatch.setenv("AGENT_FIXED", "1")
    shown += [printed("run"), printed("compare"), printed("compare", "--json")]

    assert found(HALVES + TOKEN_HALVES, *shown) == []
    assert found(HALVES + TOKEN_HALVES, received(langfuse)) == []
    assert found(TOKEN_HALVES, raw, stored()) == []
    assert PERSON["email"] in raw
    assert all("70315" in text and "@example." in text for text in (shown[0], received(langfuse)))
    assert "calls look" in shown[-1]


def test_the_entry_to_add_after_a_miss_is_redacted():
    source = f"""
    from tracemine.replay import replayable
    @replayable
    def look(email, order_id): ...
    def answer(request): return {{"output": look({PERSON["email"]!r}, "70315")}}
    """
    python_agent(source, 'tools = "replay"')
    cases({"input": "Where is order 70315?", "tools": [{"name": "other", "result": 1}]})
    text = printed("run")
    assert found(HALVES, text) == []
    assert "under tools" in text and "70315" in text


def test_why_a_run_stopped_is_redacted():
    cases({"tools": [{"name": "other", "result": 1}]})
    with http_agent(lambda _: {"output": "ok", "tool_calls": [f"mail {PERSON['email']}"]}, 'tools = "replay"'):
        texts = printed("run"), printed("run", "--json")
    assert found(HALVES, *texts) == []
    assert "stopped" in texts[0]


def test_a_trial_reads_the_same_in_every_process():
    python_agent(AGENT)
    cases({"input": "say 0", "must_include": None, "must_call": "charge"})
    said = reasons(tracemine("run", "--json", code=1))[0]
    pages = [spawn("report", "--format", "html").communicate()[0] for _ in range(2)]
    assert pages[0] == pages[1]
    assert re.search(r"For (\w+ \w+)", said)[1] in pages[0] and found(HALVES, said) == []


def test_a_green_run_loads_no_redactor():
    python_agent('def answer(request): return {"output": "ok", "model": "gpt-4o-2024-08-06"}')
    cases({})
    command = [sys.executable, "-X", "importtime", "-m", "tracemine", "run"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "gpt-4o-2024-08-06" in ran.stdout and not re.search(r"privacy\.detect|faker", ran.stderr)


@pytest.mark.parametrize("secret", [TOKEN, "Vq7-unshaped-Xw93-value-Lp20", "correct horse battery staple"])
@pytest.mark.parametrize("way", ["exception", "stderr", "http"])
def test_a_secret_is_not_left_in_part_by_a_cut(way, secret, monkeypatch):
    if secret != TOKEN:
        monkeypatch.setenv("SHOP_PASSWORD", secret)
    width = {"exception": 288, "stderr": 300, "http": 200}[way]
    padded = (("x " * 200)[: width - inside - 1].rstrip() for inside in (9, 15, 23))
    cases(
        *({"input": f"{secret} {pad}"[::-1] if way == "stderr" else f"{pad} {secret} and more"[::-1]} for pad in padded)
    )
    if way == "http":
        with http_agent(lambda request: request["handler"].reply(500, request["input"][::-1].encode())):
            text = printed("run")
    else:
        python_agent("def answer(request): raise ValueError(request['input'][::-1])")
        if way == "stderr":
            write("agent.py", "import json, sys; sys.exit(json.load(sys.stdin)['input'][::-1])")
            write("tracemine.toml", f"[agent]\ncommand = {json.dumps([sys.executable, 'agent.py'])}")
        text = printed("run")
    assert "x x x" in text
    assert found([secret[:7], secret[4:12], secret[-6:]], text, stored()) == []


@given(st.lists(st.text("ab1-@.é", min_size=1, max_size=30), max_size=12), st.integers(2, 60))
def test_an_excerpt_has_only_whole_words(words, width):
    line = excerpt(" ".join(words), width)
    kept = line.removesuffix("…").split()
    assert kept == words[: len(kept)] and len(line) <= width
    assert line.endswith("…") == (kept != words)


SETTINGS = {
    "AUTH_ENV": "production",
    "AUTH_MODE": "client_credentials",
    "USE_AUTH": "optional",
    "GIT_AUTHOR_NAME": "workshop",
    "KEYBOARD": "international",
    "TOKEN_LIMIT": "100000000",
    "MAX_TOKENS": "12800000",
    "SORT_KEY": "created_at",
    "OUTPUT_KEY": "response",
    "PASS_CRITERIA": "majority",
    "PWD": "/home/shop (old)/agent",
    "KEY_VAULT_NAME": "shop-vault-2",
    "PASSWORD_POLICY": "moderate",
    "TOKENIZER": "cl100k_base",
    "OAUTH_PROVIDER": "keycloak",
    "SSH_KEY_FILE": "/etc/shop/deploy",
}
SECRETS = {
    "DB_PASSWORD": "sunshine",
    "PGPASSWORD": "swordfish",
    "SMTP_PASS": "hunter22",
    "SHOP_APIKEY": "letmeinplease",
    "API_KEY_PRODUCTION": "opensesame",
    "SECRET_KEY_BASE": "9f2c41d7e0b3",
    "AUTH": "k3y-9f2-zz1",
    "AWS_ACCESS_KEY_ID": "notshaped4242",
    "AWS_SECRET_ACCESS_KEY": "/Jalr4Utn7EMI2K7MDENGbPxRfiCY",
    "SHOP_PIN": "in-a-header",
}


def test_a_setting_is_no_secret_and_a_plain_password_is(monkeypatch):
    for name, value in {**SETTINGS, **SECRETS, "DATABASE_URL": "postgres://shop:blueberries@db/shop"}.items():
        monkeypatch.setenv(name, value)
    secrets = [*SECRETS.values(), "blueberries", "marmalade9"]
    cases({})
    headers = 'headers = {Authorization = "Bearer ${SHOP_PIN}", X-Env = "${AUTH_ENV}"}'
    with http_agent(lambda _: {"output": " ; ".join(["ok", *SETTINGS.values(), *secrets])}, headers):
        write("tracemine.toml", Path("tracemine.toml").read_text().replace("://", "://shop:marmalade9@"))
        tracemine("run")
    output = tracemine("trial", "c0", "--json").json["reply"]["output"]
    assert output.split(" ; ") == ["ok", *SETTINGS.values(), *["[secret]"] * len(secrets)]
    assert found(secrets, stored()) == []


def test_a_token_that_the_case_holds_stays_and_one_that_a_key_gives_away_goes_everywhere():
    result = {"session_token": "q8Zr2-plain-77xk"}
    cases({"input": f"My token is {TOKEN}"})
    with http_agent(
        lambda _: {"output": f"ok {TOKEN} q8Zr2-plain-77xk", "tool_calls": [{"name": "a", "result": result}]}
    ):
        tracemine("run")
    assert tracemine("trial", "c0", "--json").json["reply"]["output"] == f"ok {TOKEN} [secret]"


def test_a_regrade_does_not_take_a_blanked_secret_for_a_clean_answer():
    source = f"""
    def answer(request): return {{"output": "ok {TOKEN}"}}
    def check(request): return "ghp_" not in request["output"]
    """
    python_agent(source, '[checks.clean]\npython = "agent:check"')
    rows = [{"must_not_include": "ghp_"}, {"must_match": r"ghp_\w+"}, {"custom": "clean"}]
    cases(*rows, {}, {})
    assert outcomes(tracemine("run", "--json", code=1)) == ["fail", "pass", "fail", "pass", "pass"]
    cases(*rows, {"must_not_include": "ghp_"}, {"must_include": "other"})
    assert outcomes(tracemine("run", "--regrade", "latest", "--json", code=1)) == [
        "fail",
        "pass",
        "fail",
        "error",
        "fail",
    ]
    assert found(TOKEN_HALVES, stored()) == []


def test_the_judge_is_not_shown_a_secret_that_has_no_shape(monkeypatch):
    python_agent('def answer(request): return {"output": "ok, try sunshine"}')
    cases({"rubric": "It is polite."})
    with FakeAnthropic() as api:
        for name, value in {**api.env, "DB_PASSWORD": "sunshine"}.items():
            monkeypatch.setenv(name, value)
        printed("run")
    assert "ok, try [secret]" in query("SELECT body FROM questions")[0][0]
    assert "sunshine" not in repr(api.asked) + stored()


def test_a_score_that_waited_from_before_comments_were_redacted_is_worded_again(langfuse):
    python_agent(AGENT)
    cases({"input": "say 0", "must_include": None, "must_call": "charge"})
    printed("run", "--no-push"), printed("push", "--dry-run")
    query("UPDATE outbox SET body = json_set(body, '$.comment', ?) WHERE kind = 'score'", PERSON["email"])
    migration = REPOSITORY / "tracemine/store/migrations/history/006_owners.sql"
    with closing(sqlite3.connect(".tracemine/history.db")) as db:
        db.executescript(f"DROP TABLE owners; {migration.read_text()}")

    tracemine("push")
    assert found(HALVES, received(langfuse)) == [] and "was called but failed" in received(langfuse)


@pytest.mark.parametrize(
    ("result", "secret"),
    [
        ({"passphrase": "blue whale sings"}, "whale"),
        ({"secret_access_key": "wJalrXUtnFEMI7K7MDENG"}, "wJalrX"),
        ({"password": 48151623}, "48151623"),
        ({"credentials": {"key": "Qx7Lm2Zp9Rt4Vb6N"}}, "Qx7Lm2"),
        ({"headers": [["X-Api-Key", "Hh3Jj4Kk5Ll6Mm7Nn8"]]}, "Hh3Jj4"),
        ("[(b'x-api-key', b'Hh3Jj4Kk5Ll6Mm7Nn8')]", "Hh3Jj4"),
        ('{"password": "two lemon trees"}', "lemon"),
        ("https://7be1c0a94f3d4e2b8c5a6d7e8f901234@errors.test/12", "7be1c0"),
    ],
)
def test_a_secret_is_not_stored_however_a_tool_holds_it(result, secret):
    plain = {"authorization": "approved", "has_password": "yes", "required": ["password", "email"], "says": "So...no"}
    cases({})
    with http_agent(lambda _: {"output": "ok", "tool_calls": [{"name": "a", "args": plain, "result": result}]}):
        tracemine("run")
    assert secret not in stored()
    assert tracemine("trial", "c0", "--json").json["reply"]["tool_calls"][0]["args"] == plain


def test_halves_that_another_program_cut_are_not_shown(langfuse, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "Kq81Zz77Yy66Xx55Vv44Uu33")
    source = f"""
    import os, reprlib, pydantic
    class Order(pydantic.BaseModel):
        total: int
    def answer(request):
        if request["input"] == "pydantic":
            Order(email={PERSON["email"]!r}, more="x" * 50, token={TOKEN!r})
        short = reprlib.repr({PERSON["email"] + " has " + TOKEN!r})
        raise ValueError(f"{{short}} with {{os.environ['SHOP_API_KEY'][:12]}}... was refused")
    """
    python_agent(source)
    cases({"input": "pydantic"}, {})
    text = printed("run")
    assert found([*HALVES, *TOKEN_HALVES, "Kq81"], text, received(langfuse), stored()) == []
    assert "Field required" in text and "refused" in text


def test_trials_that_first_redact_at_the_same_moment_do_not_deadlock():
    source = """
from concurrent.futures import ThreadPoolExecutor
import sys
from tracemine.privacy import vocabulary
sys.setswitchinterval(1e-5)
list(ThreadPoolExecutor(4).map(vocabulary.provider, ["person.en_US", "address.en_US", "person.he_IL", "address"]))
"""
    subprocess.run([sys.executable, "-c", source], check=True)


def test_what_an_agent_calls_its_tools_and_agents_reaches_neither_the_judge_nor_git(monkeypatch):
    write("golden/a.yaml", {"id": "a", "input": "hi", "rubric": "It is polite.", "known_failing": True})
    calls = [{"name": f"GET /users/{PERSON['email']}", "agent": f"for {PERSON['email']}"}]
    with http_agent(lambda _: {"output": "ok", "tool_calls": calls, "handoffs": [PERSON["email"]]}):
        with FakeAnthropic() as api:
            for name, value in api.env.items():
                monkeypatch.setenv(name, value)
            tracemine("run")
        tracemine("accept")
    texts = repr(api.asked), Path("golden/a.yaml").read_text()
    assert found(HALVES, *texts) == [] and all("GET /users/" in text for text in texts)


def test_the_end_of_stderr_keeps_the_exit_status_and_no_value_whose_start_was_cut():
    said = json.dumps({"last_name": "Quillfeather", "card": PERSON["card"]})
    command_agent(f"sys.exit({said!r} + ' x' * int(json.load(sys.stdin)['input']))")
    cases(*({"input": str(words)} for words in range(120, 148)))
    shown = reasons(tracemine("run", "--json", code=3))
    assert found([*HALVES, "6467"], *shown) == [] and all("status 1:" in reason for reason in shown)
