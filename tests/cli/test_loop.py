"""The main job from end to end, on recorded agent runs."""

import gzip
import json

import httpx
import yaml

from tests.support import query, shared, tracemine
from tests.support.langfuse_rows import langfuse
from tests.support.running import http_agent

RUNS = shared("traces/agent-runs/airline-gpt-4o.jsonl.gz")
PERSONAL = json.loads(shared("redaction/traces.json").read_text(encoding="utf-8"))


def repeating(calls):
    def answer(request):
        for call in calls:
            httpx.post(request["tools_url"], json=call, trust_env=False).raise_for_status()
        return {"output": "Let me check that first.", "tool_calls": calls}

    return answer


def test_a_production_bug_becomes_a_private_case_and_its_score_turns_with_the_fix(project):
    rows = map(json.loads, gzip.decompress(RUNS.read_bytes()).splitlines())
    with langfuse(rows) as server:
        assert tracemine("pull", "--since", "2025-06-01", "--json").json["traces"] == 200
        trace = next(found["id"] for found in tracemine("traces", "--json").json if "book_" in str(found["reasons"]))
        tracemine("promote", trace, "--id", "bug", "--must-not-call", "book_reservation", "--yes")
        text = (project / "golden/bug.yaml").read_text(encoding="utf-8")
        assert not [value for value in PERSONAL[trace]["must_go"] if value["value"] in text]

        scores = []
        for calls, code in ((yaml.safe_load(text)["counterexample"]["tool_calls"], 1), ([], 0)):
            with http_agent(repeating(calls), 'tools = "replay"'):
                tracemine("run", "golden/bug.yaml", code=code)
            keys = server.env["LANGFUSE_PUBLIC_KEY"], server.env["LANGFUSE_SECRET_KEY"]
            wanted = {"traceId": trace, "name": "tracemine.case_passes"}
            found = httpx.get(f"{server.url}/api/public/v3/scores", params=wanted, auth=keys, trust_env=False)
            scores.append([score["value"] for score in found.json()["data"]])

    assert scores == [[False], [True]]
    assert query("SELECT case_id, passed FROM results ORDER BY ran_at") == [("bug", 0), ("bug", 1)]
