"""How much of what `scan` counts is true: python -m benchmarks.scan [FOLDER]

FOLDER is that of benchmarks.ranking, where NAME.tasks.json gives the calls that each task needed. Every run that failed
and lacks a change that it needed is promoted with --must-call, and the case is scanned for.
"""

import json
import sys
from collections import Counter
from pathlib import Path

from benchmarks.ranking import DATA, imported
from tracemine.checks import Checks
from tracemine.promote import Promotion
from tracemine.promotion.subject import Options
from tracemine.store import ranking
from tracemine.traces.phrases import is_write
from tracemine.triage.scan import scan


def measure(name, triage, runs, tasks):
    needs = {key: {action["name"] for action in tasks[run["taskId"]]["actions"]} for key, run in runs.items()}
    traces = {trace.id: trace for _, trace, _ in ranking.read_traces(triage.cache)}
    lacks = {key: needs[key] - {call.name for call in traces[key].tool_calls if not call.error} for key in runs}
    n = Counter()
    bugs = [(key, tool) for key in runs if not runs[key]["passed"] for tool in filter(is_write, sorted(lacks[key]))]
    for key, tool in bugs:
        options = Options(checks=Checks.model_validate({"must_call": [tool]}))
        proposal = Promotion(triage.project, traces[key], options).propose(options)
        if proposal.refusal:
            n["refused"] += 1
            continue
        found = {one.id: one.outcome for one in scan(triage.project, proposal.case).instances if one.id != key}
        n["cases"] += 1
        for other in runs.keys() - {key}:
            group = "own" if runs[other]["taskId"] == runs[key]["taskId"] else "other"
            n[found.get(other)] += 1
            n[found.get(other), "needed"] += tool in needs[other]
            n[group] += tool in lacks[other]
            n[group, found.get(other)] += tool in lacks[other]
    print(f"{name}: {n['cases']} cases ({n['refused']} more were refused)")
    for outcome in ("fail", "pass", "undecided"):
        print(f"  {outcome}: {n[outcome]}, of which {n[outcome, 'needed']} needed the call")
    for group, words in (("own", "the source's own task"), ("other", "other tasks")):
        print(f"  runs of {words} that lack it: {n[group]}; {n[group, 'fail']} fail, {n[group, 'undecided']} undecided")


if __name__ == "__main__":
    data = Path(sys.argv[1] if len(sys.argv) > 1 else DATA).resolve()
    for path in sorted(data.glob("*.tasks.json")):
        name = path.name.removesuffix(".tasks.json")
        with imported(data, name) as (triage, runs):
            measure(name, triage, runs, json.loads(path.read_text(encoding="utf-8")))
