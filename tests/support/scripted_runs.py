"""Runs whose outcomes a test dictates, made through the real command and a real Python agent."""

from tests.support import tracemine, write

AGENT = """
import json, pathlib

SCRIPT = json.loads(pathlib.Path("script.json").read_text(encoding="utf-8"))
STEPS = {case: list(steps) for case, steps in SCRIPT.items()}

def answer(request):
    step = STEPS[request["input"]].pop(0)
    if step == "e":
        raise RuntimeError("the agent is down")
    if step == "x":
        return {"output": "right", "tool_calls": [{"name": "delete_account"}]}
    reply = step if isinstance(step, dict) else {"output": "right" if step == "p" else "wrong", "model": "m-1"}
    return {"tool_calls": [], **reply}
"""


def set_up(cases, gate=""):
    """Write a case for each id, with its extra keys. Each passes on the answer "right"."""
    write("tracemine.toml", f'[agent]\npython = "agent:answer"\ntools = "live"\nconcurrency = 1\n[gate]\n{gate}')
    write("agent.py", AGENT)
    checks = {"must_include": ["right"], "must_not_call": ["delete_account"]}
    write("golden/cases.jsonl", [{"id": case, "input": case, **checks, **extra} for case, extra in cases.items()])


def run(script, *args, code=None):
    """Run with each case's trials scripted: p passes, f fails, e errors, x makes a forbidden call, or a reply."""
    write("script.json", script)
    return tracemine("run", "--trials", max(map(len, script.values())), *args, code=code)
