"""Agents, hooks and checks that are commands: what they print, and that nothing of theirs outlives the run."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import query, spawn, tracemine, write
from tests.support.running import cases, command_agent, outcomes, python_agent
from tracemine.agents.printed import reply_in

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows ends only the command itself")
linux = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux lists a command's descendants")

OK = "def answer(request): return {'output': 'ok'}"
# It ends by itself once the test's folder is gone, or after half a minute.
BEATING = "for n in $(seq 1500); do echo >> beats || exit; sleep 0.02; done"


def toml(script):
    return f"command = {json.dumps(['sh', '-c', script])}"


def wait_for(name):
    for _ in range(3000):
        if Path(name).exists():
            return
        time.sleep(0.01)
    raise AssertionError(f"{name} never appeared")


def is_beating():
    time.sleep(0.05)
    before = Path("beats").read_text()
    time.sleep(0.15)
    return Path("beats").read_text() != before


def start(*ignored, **options):
    def as_a_shell_would():
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)

    return spawn("run", "--concurrency", 1, preexec_fn=as_a_shell_would, **options)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGQUIT", "SIGINT", "SIGUSR1"])
def test_a_signal_ends_the_agent_with_its_children_and_keeps_what_finished(name):
    write("tracemine.toml", "[agent]\n" + toml(f"""grep -q slow && sh -c '{BEATING}'; echo '{{"output": "ok"}}'"""))
    cases({}, {"input": "slow"})
    process = start()
    wait_for("beats")

    process.send_signal(getattr(signal, name))
    process.send_signal(getattr(signal, name))
    process.communicate(timeout=60)

    assert not is_beating()
    assert process.returncode in (130, -getattr(signal, name))
    assert query("SELECT case_id, outcome FROM trials") == [("c0", "pass")]


@pytest.mark.parametrize(
    ("table", "case"),
    [("[checks.slow]", {"custom": "slow"}), ("[environment.reset]", {"state": {}})],
    ids=["check", "hook"],
)
def test_a_hang_up_ends_checks_and_hooks_though_nothing_can_be_printed(table, case):
    python_agent(OK, f"{table}\n{toml(BEATING)}")
    cases(case)
    process = start()
    wait_for("beats")

    process.stdout.close()
    process.stderr.close()
    process.send_signal(signal.SIGHUP)

    assert process.wait(60) > 0
    assert not is_beating()


def test_an_agents_own_handler_cannot_turn_a_signal_into_success():
    python_agent("""
        import signal, sys, time
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        def answer(request):
            open("began", "w").close()
            time.sleep(60)
    """)
    cases({})
    process = start()
    wait_for("began")

    process.terminate()
    process.communicate(timeout=60)

    assert process.returncode == 130


def test_a_run_under_nohup_outlives_its_terminal():
    script = """touch began; until [ -e go ]; do sleep 0.02; done; echo '{"output": "ok"}'"""
    write("tracemine.toml", f"[agent]\n{toml(script)}")
    cases({})
    process = start(signal.SIGHUP)
    wait_for("began")

    process.send_signal(signal.SIGHUP)
    write("go", "")
    process.communicate(timeout=60)

    assert process.returncode == 0


@pytest.mark.parametrize(
    "options",
    ["", "stdout=-3, stderr=-3", pytest.param("stdout=-3, stderr=-3, process_group=0", marks=linux)],
    ids=["holding stdout", "quiet", "in a group of its own"],
)
def test_a_child_that_is_left_behind_spoils_no_reply_and_ends_with_the_run(options):
    command_agent(f'subprocess.Popen(["sh", "-c", "{BEATING}"], {options}); print(\'{{"output": "ok"}}\')', "timeout=9")
    cases({})
    write("beats", "")

    assert outcomes(tracemine("run", "--json")) == ["pass"]
    assert not is_beating()


@linux
def test_a_child_in_a_session_of_its_own_is_ended_at_the_deadline():
    command_agent(f'subprocess.run(["sh", "-c", "{BEATING}"], start_new_session=True)', "timeout = 0.5")
    cases({})
    write("beats", "")

    assert outcomes(tracemine("run", "--json", code=3)) == ["error"]
    assert not is_beating()


def test_what_a_hook_starts_serves_the_trial():
    hook = toml(f"sh -c '{BEATING}; echo log' &")
    agent = toml("""rm beats; until [ -e beats ]; do sleep 0.02; done; echo '{"output": "ok"}'""")
    write("tracemine.toml", f"[agent]\n{agent}\ntimeout = 9\n[environment.reset]\n{hook}\ntimeout = 9")
    cases({"state": {}})

    assert outcomes(tracemine("run", "--json")) == ["pass"]
    assert not is_beating()


def test_endless_output_is_cut_off_and_no_file_stays_open():
    write("tracemine.toml", f"[agent]\n{toml('yes')}")
    cases({})
    tracemine("run", code=3)
    files = len(os.listdir("/dev/fd"))  # noqa: PTH208

    assert "sent more than 16 MB" in tracemine("run", code=3).out
    assert len(os.listdir("/dev/fd")) <= files  # noqa: PTH208


@pytest.mark.parametrize(
    ("printed", "outcome"),
    [
        ('{"output": "ok"}\nflushed 3 spans\n', "pass"),
        ('{"output": "ok"}\n{"level": "info", "msg": "done"}\n{"took": 3}\n', "pass"),
        ('{"output": "ok"}\n{"level": "debug", "msg": "tool ran", "output": "no"}\n', "pass"),
        ('{"output": "ok"}\n{"level": "warn", "msg": "no telemetry", "error": "refused"}\n', "pass"),
        ('\ufeff{\r\n"output": "ok",\r\n"tool_calls": [\r\n{"name": "a", "output": "no"}\r\n]\r\n}\r\nbye', "pass"),
        ('{"output": "ok", "timestamp": 1, "message": "hi"}', "pass"),
        ('{"output": "ok"}\n{"output": "no"}\n', "fail"),
        ('{"output": "ok"}\n{"output": "n', "error"),
        ('{"output": "ok"}\n{"error": "the model refused"}\n', "error"),
        ('{"level": "debug", "msg": "tool ran", "output": "ok"}\n', "error"),
    ],
)
def test_the_reply_is_told_from_the_logging_around_it(printed, outcome):
    write("printed", printed)
    write("tracemine.toml", '[agent]\ncommand = ["cat", "printed"]')
    cases({})

    assert outcomes(tracemine("run", "--json", code=None)) == [outcome]


_LOGS = st.lists(
    st.text().map(lambda text: "INFO " + " ".join(text.split()))
    | st.fixed_dictionaries({"level": st.just("info"), "msg": st.text()}, optional={"output": st.text()}).map(
        json.dumps
    )
)


@given(_LOGS, st.text(), st.sampled_from([None, 0, 2]), _LOGS)
def test_no_logging_changes_the_reply(before, output, indent, after):
    reply = {"output": output, "tool_calls": [{"name": "a", "result": {"output": 1}}, {"name": "b"}]}
    printed = "\n".join([*before, json.dumps(reply, indent=indent, ensure_ascii=False), *after])

    assert json.loads(reply_in(printed.encode())) == reply


def test_a_read_hook_may_log_after_the_state():
    hook = toml("""echo '{"level": 3}'; echo '{"level": "info", "msg": "read"}'; echo done""")
    python_agent(OK, f"[environment.reset]\n{toml('true')}\n[environment.read]\n{hook}")
    cases({"expect_state": {"level": 3}})

    assert outcomes(tracemine("run", "--json")) == ["pass"]


def checked(script):
    python_agent(OK, f"[checks.mine]\n{toml(script)}")
    cases({"custom": "mine"})
    return outcomes(tracemine("run", "--json", code=None))[0]


@pytest.mark.parametrize(
    ("printed", "outcome"),
    [
        ("", "pass"),
        ("....  [100%]\n4 passed, 0 failed in 0.02s\n", "pass"),
        ("Passed!  - Failed: 0, Passed: 12\n", "pass"),
        ('{"level": "warn", "msg": "retrying", "ok": false}\n{"level": "info", "msg": "done", "passed": 4}\n', "pass"),
        ('{"status": "ok", "failed": 0, "error": null}', "pass"),
        ('{"passed": true, "details": [{"ok": false}]}\nbye\n', "pass"),
        ('{"passed": false}\nclosing the database\n', "fail"),
        ('{\n  "passed": false\n}\n{"level": "info", "msg": "bye"}\n', "fail"),
        ('{"passed": false}\n{"passed": true}\n', "fail"),
        ("false\n", "fail"),
        ("checking\nFalse\n", "error"),
        ('{"passed": 0}', "error"),
        ('{"passed": "false"}', "error"),
        ('{"passed": null}', "error"),
        ('{"pass": false}', "error"),
        ('{"Passed": false}', "error"),
        ('{"success": false, "message": "no refund", "timestamp": 1}', "error"),
        ('{"status": "failed"}', "error"),
        ('{"error": "no database"}', "error"),
        ('{"passed": fal', "error"),
        ('{"result": {"passed": false}}', "error"),
        ('[{"passed": true}, {"passed": false}]', "error"),
        ("{'passed': False}", "error"),
        ("{ passed: false, reason: 'no' }", "error"),
        ('INFO verdict {"passed": false}', "error"),
    ],
)
def test_a_check_that_exits_well_passes_only_if_it_printed_nothing_to_the_contrary(printed, outcome):
    write("printed", printed)

    assert checked("cat printed") == outcome


@pytest.mark.parametrize(
    "script", ["no-such-program", "./tracemine.toml", "kill -KILL $$", "sh -c 'kill -KILL $$'; exit"]
)
def test_a_check_that_could_not_run_is_an_error(script):
    assert checked(script) == "error"


def test_a_deadline_holds_while_the_process_is_traced_as_coverage_does():
    agent = """
        import sys, threading, time
        trace = lambda *_: trace
        sys.settrace(trace), threading.settrace(trace)
        def answer(request):
            time.sleep(600 * (request["input"] == "hang"))
            return {"output": "ok"}
    """
    python_agent(agent, "timeout = 0.5")
    cases({"input": "hang"}, {})
    process = start()
    try:
        process.communicate(timeout=30)
    finally:
        process.kill()

    assert query("SELECT graded_by FROM results ORDER BY case_id") == [("error",), ("deterministic",)]
