"""Each connection is tested, each fault comes with its fix, and nothing is set off."""

import json
import sys
from pathlib import Path

import pytest

from tests.conftest import CLOSED_PORT
from tests.support import tracemine, write
from tests.support.fake_langfuse.server import PUBLIC_KEY, SECRET_KEY
from tests.support.judged import judged_project
from tests.support.pushing import CASE, SOURCE, connected, http_agent


@pytest.fixture
def langfuse(monkeypatch):
    with connected(monkeypatch) as fake:
        yield fake


def findings(code):
    result = tracemine("doctor", "--json", code=code)
    assert SECRET_KEY not in result.out + result.err
    return {found["subject"]: f"{found['status']}: {found['detail']}" for found in result.json["findings"]}


def test_a_healthy_project_passes_and_nothing_is_called_or_written(langfuse, monkeypatch):
    with judged_project(monkeypatch) as anthropic, http_agent(monkeypatch) as agent:
        write("golden/refund.yaml", CASE | {"source": None})
        found = findings(0)

    assert list(found) == ["cases", "keys", "server", "AGENT_URL", "agent", "cheap judge", "strict judge"]
    assert all(detail.startswith("ok") for detail in found.values())
    assert "support-agent" in found["keys"]
    assert "4.16.0, with the v4 API" in found["server"]
    assert not agent.headers
    assert not anthropic.asked
    assert {request.method for request in langfuse.requests} == {"GET"}


def test_functions_commands_and_hooks_are_found_and_not_run(langfuse):
    write("doctored.py", "print('loading')\ndef act(request):\n    open('acted', 'w').close()\n")
    command = [sys.executable, "-c", "open('acted', 'w').close()"]
    hooks = '[environment]\nreset = {python = "doctored:act"}\nread = {python = "doctored:absent"}'
    write("tracemine.toml", f"[agent]\ncommand = {json.dumps(command)}\n{hooks}\n")

    found = findings(3)

    assert [found[subject].split(":")[0] for subject in ("agent", "reset hook", "read hook")] == ["ok", "ok", "fail"]
    assert not Path("acted").exists()


@pytest.mark.parametrize(
    ("env", "subject", "advice"),
    [
        ({"LANGFUSE_SECRET_KEY": ""}, "keys", "Settings, API Keys"),
        ({"LANGFUSE_SECRET_KEY": "sk-lf-wrong"}, "keys", "region"),
        ({"LANGFUSE_SECRET_KEY": PUBLIC_KEY, "LANGFUSE_PUBLIC_KEY": SECRET_KEY}, "keys", "swapped"),
        ({"LANGFUSE_BASE_URL": CLOSED_PORT}, "keys", "Check LANGFUSE_BASE_URL"),
        ({"AGENT_URL": CLOSED_PORT}, "agent", "Start the agent"),
        ({}, "agent", "tracemine.toml"),
    ],
)
def test_a_fault_comes_with_its_fix(langfuse, monkeypatch, env, subject, advice):
    for name, value in env.items():
        monkeypatch.setenv(name, value)

    found = findings(3)[subject]

    assert found.startswith("fail")
    assert advice in found


def test_keys_that_one_region_refuses_are_tried_nowhere_else(langfuse, monkeypatch):
    monkeypatch.setattr("tracemine.setup.doctor._REGIONS", {langfuse.url: "EU", CLOSED_PORT: "US"})
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", "sk-lf-of-another-region")

    assert findings(3)["keys"].endswith(f"That is the EU region. The others are: US {CLOSED_PORT}.")


def test_the_cases_decide_what_is_needed(monkeypatch):
    with connected(monkeypatch, legacy=True), http_agent(monkeypatch):
        assert findings(0)["judge"].startswith("note")
        more = {"rubric": "It refunds.", "tools": [{"name": "create_refund"}], "source": SOURCE | {"project": "acme"}}
        write("golden/refund.yaml", CASE | more)
        write("tracemine.toml", "")
        found = findings(3)

    assert "v3 API" in found["server"]
    assert found["judge"].startswith("fail")
    assert "ANTHROPIC_API_KEY" in found["judge"]
    assert 'tools = "replay"' in found["tools"]
    assert "came from acme" in found["project"]
