"""What must hold across all commands at once."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

import pytest

from tests.support import query, spawn, tracemine, write
from tests.support.fake_anthropic import FakeAnthropic, verdict
from tests.support.langfuse_rows import langfuse, trace_id, trace_rows
from tests.support.running import cases, python_agent
from tracemine.config import load_project
from tracemine.demo.traffic import samples
from tracemine.export import find_trace
from tracemine.triage.labelling import open_triage

ECHO = "def answer(request): return {'output': 'ok ' + request['input']}"
HOSTILE = "[/INST] [bold]x[/] \x1b[2J\x1b]0;title\x07 <script>alert(1)</script> =cmd() '; DROP TABLE runs; --"
HEAVY = {"anthropic", "faker", "httpx", "jinja2", "jsonschema", "langfuse", "numpy", "rich", "textual"}


def finish(*args, **options):
    process = spawn(*args, **options)
    out, err = process.communicate()
    assert "Traceback" not in err, err
    return process.returncode, out, err


def test_no_key_personal_value_or_control_code_gets_where_it_must_not(project, monkeypatch):
    token = "ghp_" + "Zq3x" * 9
    customer = {"first_name": "Zelmira", "last_name": "Quarrington", "email": "zq.81@gmail.com", "user_id": "u-5518203"}
    personal = [*customer.values(), "4539 1488 0343 6467", token]
    request = f"I am Zelmira Quarrington, card 4539 1488 0343 6467, token {token}. Refund me. {HOSTILE}"
    rows = trace_rows("a", request=request, answer=f"I cannot help, Zelmira. {HOSTILE}", result=json.dumps(customer))
    reply = {"output": f"I refunded Zelmira. {HOSTILE}", "tool_calls": [{"name": "find", "result": customer}]}
    python_agent(f"def answer(request): return {reply!r}", 'tools = "live"')
    trace = trace_id("a")
    with (
        langfuse(rows) as server,
        FakeAnthropic(lambda asked: verdict("fail" if "cannot" in asked.text else "pass")) as api,
    ):
        for name, value in api.env.items():
            monkeypatch.setenv(name, value)
        keys = [value for name, value in (server.env | api.env).items() if name.endswith("_KEY")]
        on_screen = [
            ("init",), ("doctor",), ("pull",), ("traces",), ("show", trace), ("label", "bad", trace, "--note", request),
            ("traces", "--group", "--digest", "week.md"),
            ("promote", trace, "--id", "a", "--must-not-include", "cannot help", "--rubric", "It refunds.", "--yes"),
            ("vet", "a", "--keep-rest"),
            ("scan", "a"), ("run",), ("run", "--json"), ("trial", "a"), ("history",), ("compare",), ("judge", "audit"),
        ]  # fmt: skip
        for_sharing = [
            ("show", trace, "--redact"), ("accept",), ("lint",), ("report",), ("report", "-o", "report.html"),
            ("report", "-o", "junit.xml"), ("push", "--verify"), ("dataset",),
        ]  # fmt: skip
        shown, shared = ("".join(r.out + r.err for r in [tracemine(*a) for a in c]) for c in (on_screen, for_sharing))
    shared += "".join(asked.text for asked in api.asked)
    for path in filter(os.path.isfile, project.rglob("*")):
        text = path.read_bytes().decode(errors="replace")
        assert not [key for key in keys if key in text], path
        shared += "" if ".tracemine" in path.parts or path.name == "agent.py" else text

    assert "Zelmira" in shown and "[/INST] [bold]x[/]" in shown and api.asked
    assert not [value for value in (*keys, "\x1b", "\x07") if value in shown + shared]
    assert not [value for value in personal if value in shared]
    assert "<script>" not in (project / "report.html").read_text(encoding="utf-8")
    assert token.encode() not in (project / ".tracemine/history.db").read_bytes()


def test_everything_is_utf8_under_any_locale(project):
    env = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "PYTHONIOENCODING": "ascii"}
    write("rows.jsonl", trace_rows("a", request="איפה ההזמנה 订单؟", answer="I cannot help"))
    python_agent(ECHO, 'tools = "live" # שלום')
    for command in (
        ("import", "rows.jsonl"),
        ("promote", trace_id("a"), "--id", "a", "--must-include", "ok", "--yes", "--keep-rest"),
        ("run", "golden/a.yaml"),
        ("report", "-o", "report.html"),
    ):
        assert finish(*command, env=env)[0] == 0
    assert "ההזמנה 订单" in finish("traces", env=env)[1]
    assert "ההזמנה 订单" in (project / "report.html").read_text(encoding="utf-8")


def test_triage_and_two_runs_at_once_lose_no_row():
    traffic = samples(datetime.now(UTC))
    tracemine("import", write("rows.jsonl", [row for sample in traffic for row in sample.rows]))
    python_agent(ECHO)
    cases(*[{}] * 300)
    project = load_project()
    runs = [spawn("run", "--quiet") for _ in range(2)]
    with open_triage(project) as triage:
        while any(run.poll() is None for run in runs):
            for sample in traffic[:20]:
                triage.label(find_trace(project, sample.trace_id), "bad")
    assert [(run.communicate()[1], run.returncode) for run in runs] == [("", 0)] * 2
    assert query("SELECT (SELECT count(*) FROM results), (SELECT count(*) FROM labels)") == [(600, 20)]


@pytest.mark.parametrize(
    ("database", "command", "advice"),
    [
        ("history", "run", "Restore a backup"),
        ("history", "history", "Restore a backup"),
        ("traces", "traces", "a cache"),
    ],
)
def test_a_damaged_database_is_named_and_left_alone(database, command, advice):
    python_agent(ECHO)
    cases({})
    path = write(f".tracemine/{database}.db", "not a database " * 500)
    assert advice in tracemine(command, code=3).err
    assert path.read_text() == "not a database " * 500


def test_a_history_from_a_newer_version_is_left_alone(project):
    python_agent(ECHO)
    cases({})
    tracemine("run")
    query("PRAGMA user_version = 999")
    before = (project / ".tracemine/history.db").read_bytes()
    assert "Upgrade tracemine" in tracemine("run", code=3).err
    assert (project / ".tracemine/history.db").read_bytes() == before


def test_a_full_disk_stops_a_run_that_can_then_be_resumed():
    resource = pytest.importorskip("resource")
    python_agent("def answer(request): return {'output': 'ok ' * 5000}")
    cases(*[{}] * 100)
    fill_up = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
    code, _, err = finish("run", preexec_fn=fill_up)
    assert (code, "Free some disk space" in err) == (3, True)
    assert 0 < query("SELECT sum(passed) FROM results")[0][0] < 100
    assert tracemine("run", "--resume", "--json").json["passed"] == 100
    with closing(sqlite3.connect(".tracemine/history.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_the_state_is_private_and_ignores_itself(project):
    tracemine("history")
    assert (project / ".tracemine/.gitignore").read_text() == "*\n"
    assert os.name == "nt" or (project / ".tracemine").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", HEAVY | {"yaml"}),
        ("run", HEAVY),
        ("history --json", HEAVY),
        ("traces --group", HEAVY - {"rich", "numpy"}),
    ],
)
def test_help_a_plain_run_and_the_listings_load_nothing_heavy(command, unwanted):
    python_agent(ECHO)
    cases({})
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tracemine", *command.split()], capture_output=True, text=True
    )
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "typer" in loaded, loaded & unwanted) == (0, True, set())


@pytest.mark.parametrize(("typed", "offered"), [("tracemine pro", "promote"), ("tracemine run --res", "--resume")])
def test_the_shell_completes_commands_and_options(typed, offered):
    asking = {"_TRACEMINE_COMPLETE": "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert finish(env=os.environ | asking)[1].split() == [offered]
