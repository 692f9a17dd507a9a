"""How many sample traces are read as their labels say: `python -m benchmarks.extraction [FILE...]`."""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from tracemine.checks.matching import is_subset
from tracemine.config import PullSettings
from tracemine.langfuse_api.export_files import read_file
from tracemine.models.conversation import to_chat
from tracemine.models.trace import Observation, Trace
from tracemine.text import as_text, decoded
from tracemine.traces.extraction import extract
from tracemine.traces.extraction.dialects.parts import Definition

SAMPLES = Path(__file__).parents[2] / "shared" / "traces"
_FREE_TEXT = {"handoff": "reason", "ask_billing": "task"}
"""The two arguments that the labels leave out."""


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
    defined = sorted(Definition(tool).name for tool in trace.tool_definitions)
    held = {
        "request": label["input_contains"] in request and label.get("input_equals", request) == request,
        "request has too much": "input_excludes" not in label or label["input_excludes"] not in request,
        "request is JSON": label.get("input_is_json") or isinstance(decoded(request), str),
        "answer": (wanted is None or label.get("output_may_be_null"))
        if answer is None
        else wanted and wanted in answer,
        "answer is JSON": label.get("output_is_json") or not isinstance(decoded(answer), dict | list),
        "tool calls": _calls_match(trace, label),
        "system prompt": label.get("system_contains", "") in (trace.system or ""),
        "model": label.get("model", trace.model) == trace.model,
        "history": all(text in as_text(to_chat(trace.history)) for text in label.get("history_contains", ())),
        "handoffs": label.get("handoffs", list(trace.handoffs)) == list(trace.handoffs),
        "tool definitions": sorted(label.get("tool_definition_names", defined)) == defined,
    }
    return [name for name, holds in held.items() if not holds]


def _calls_match(trace: Trace, label: dict[str, Any]) -> bool:
    calls = [call for call in trace.tool_calls if call.name not in label.get("optional_tool_calls", ())]
    free = set(range(len(calls)))
    for index, wanted in enumerate(label["tool_calls"]):
        places = next((group for group in label.get("parallel", ()) if index in group), [index])
        for place in free.intersection(places):
            call = calls[place]
            args = call.args
            if unlabelled := _FREE_TEXT.get(call.name):
                args = {key: value for key, value in args.items() if key != unlabelled}
            same_args = is_subset(wanted["arguments"], args) and is_subset(args, wanted["arguments"])
            outcome = call.error or as_text(call.result)
            ended = (wanted["result_contains"] or "") in outcome and wanted.get("error_contains", "") in (
                call.error or ""
            )
            if call.name == wanted["name"] and same_args and ended:
                free.remove(place)
                break
        else:
            return False
    return not free


def sample_files() -> list[Path]:
    found = [*SAMPLES.glob("frameworks/*"), *SAMPLES.glob("exports/*"), *SAMPLES.glob("live-frameworks/*.jsonl")]
    return sorted(path for path in found if path.name not in ("README.md", "expected.json"))


def _report(title: str, readings: list[tuple[object, Trace | None]]) -> None:
    """Print how many readings had no fault, and how many of the right and of the wrong ones were called a guess."""
    right, wrong = ([bool(t and t.guesses) for fault, t in readings if bool(fault) == bad] for bad in (False, True))
    print(f"{title:44}{len(right)}/{len(readings)}  guesses: {sum(right)} of the right, {sum(wrong)} of the wrong")


if __name__ == "__main__":
    everything: list[tuple[object, Trace | None]] = []
    for file in [Path(name) for name in sys.argv[1:]] or sample_files():
        found, traces = misses(file), traces_in(file)
        faults = sorted({fault for each in found.values() for fault in each})
        print(f"{file.name:44}{sum(not each for each in found.values())}/{len(found)}  {', '.join(faults)}")
        everything += [(each, traces.get(key)) for key, each in found.items()]
    _report("all files", everything)
    if not sys.argv[1:]:
        from tests.support.applications import APPLICATIONS, SECOND_LOT
        from tests.support.handmade import SAMPLES as HANDMADE
        from tests.support.trees import read

        samples = (HANDMADE | APPLICATIONS | SECOND_LOT).values()
        _report("hand-made", [(sample.faults(), read(*sample.roots)) for sample in samples])
