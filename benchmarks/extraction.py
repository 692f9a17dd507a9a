"""How many third-party traces are read as their labels say: `python -m benchmarks.extraction [FILE...]`."""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from tracemine.checks.matching import is_subset
from tracemine.config import PullSettings
from tracemine.langfuse_api.export_files import read_file
from tracemine.models.trace import Observation, Trace
from tracemine.text import as_text, decoded
from tracemine.traces.extraction import extract

SAMPLES = Path(__file__).parents[2] / "shared" / "traces"


def traces_in(path: Path) -> dict[str, Trace]:
    rows = defaultdict(list)
    for row in read_file(path):
        if isinstance(row, Observation):
            rows[row.trace_id].append(row)
    return {trace_id: extract(observations, PullSettings()) for trace_id, observations in rows.items()}


def misses(path: Path) -> dict[str, list[str]]:
    """Return, for each labelled trace in a sample file, the ways in which it was misread."""
    labels = json.loads(path.with_name("expected.json").read_text(encoding="utf-8"))[path.name]
    traces = traces_in(path)
    if "input_contains" in labels:
        labels = {next(iter(traces)): labels}
    return {key: _faults(traces[key], label) if key in traces else ["not read"] for key, label in labels.items()}


def _faults(trace: Trace, label: dict[str, Any]) -> list[str]:
    request, answer, wanted = trace.request or "", trace.answer, label["output_contains"]
    held = {
        "request": label["input_contains"] in request and label.get("input_equals", request) == request,
        "request has too much": "input_excludes" not in label or label["input_excludes"] not in request,
        "request is JSON": label.get("input_is_json") or isinstance(decoded(request), str),
        "answer": (wanted is None or label.get("output_may_be_null"))
        if answer is None
        else wanted and wanted in answer,
        "answer is JSON": label.get("output_is_json") or not isinstance(decoded(answer), dict | list),
        "tool calls": _calls_match(trace, label),
    }
    return [name for name, holds in held.items() if not holds]


def _calls_match(trace: Trace, label: dict[str, Any]) -> bool:
    calls = [call for call in trace.tool_calls if call.name not in label.get("optional_tool_calls", ())]
    free = set(range(len(calls)))
    for index, wanted in enumerate(label["tool_calls"]):
        places = next((group for group in label.get("parallel", ()) if index in group), [index])
        for place in free.intersection(places):
            call = calls[place]
            same_args = is_subset(wanted["arguments"], call.args) and is_subset(call.args, wanted["arguments"])
            outcome = call.error or as_text(call.result)
            if call.name == wanted["name"] and same_args and (wanted["result_contains"] or "") in outcome:
                free.remove(place)
                break
        else:
            return False
    return not free


def sample_files() -> list[Path]:
    found = [*SAMPLES.glob("frameworks/*"), *SAMPLES.glob("exports/*")]
    return sorted(path for path in found if path.name not in ("README.md", "expected.json"))


if __name__ == "__main__":
    for file in [Path(name) for name in sys.argv[1:]] or sample_files():
        found = misses(file)
        faults = sorted({fault for each in found.values() for fault in each})
        print(f"{file.name:44}{sum(not each for each in found.values())}/{len(found)}  {', '.join(faults)}")
