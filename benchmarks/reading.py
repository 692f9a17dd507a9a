"""How well `tracemine read` tells failed agent runs from passed ones, with a model that is reached by hand.

    python -m benchmarks.reading prompts FOLDER    writes FOLDER/prompts/NN.txt and FOLDER/schema.json
    python -m benchmarks.reading score FOLDER      serves FOLDER/answers/NN.json to the command

Each prompt is what a loopback server got from the real command. Whoever answers sees no label and no id.
"""

import json
import os
import sys
from contextlib import chdir
from hashlib import sha256
from pathlib import Path
from random import Random
from statistics import mean, quantiles
from tempfile import TemporaryDirectory
from unittest.mock import patch

from tests.support import tracemine
from tests.support.fake_anthropic import FakeAnthropic, Message
from tracemine.results.statistics import wilson

DATA = Path(__file__).parents[2] / "shared/traces/agent-runs"
SETS = ("office-gpt-4", "shopping-davinci-002", "rag-gpt-4o")
EACH_SIDE = 10
BLANK = {"sentence": "", "step": 0, "rubric": "", "served": "unclear"}


def by_hash(trace_ids, salt):
    return sorted(trace_ids, key=lambda trace_id: sha256(f"{salt} {trace_id}".encode()).digest())


def chosen(name):
    """Return whether each chosen run failed."""
    runs = [json.loads(line) for line in (DATA / f"{name}.labels.jsonl").read_text(encoding="utf-8").splitlines()]
    sides = {failed: [run["traceId"] for run in runs if run["passed"] != failed] for failed in (True, False)}
    return {trace_id: failed for failed, ids in sides.items() for trace_id in by_hash(ids, "choose")[:EACH_SIDE]}


def suspicions():
    return {trace["id"]: trace["suspicion"] for trace in tracemine("traces", "--json", "--limit", 0).json}


def sitting(name, trace_ids, answer):
    """Import a whole set and read these of it. Return each request, and the suspicions before and after."""
    with TemporaryDirectory() as folder, chdir(folder), FakeAnthropic() as api, patch.dict(os.environ, api.env, True):
        tracemine("import", DATA / f"{name}.jsonl.gz")
        before = suspicions()
        for trace_id in trace_ids:
            api.script(Message(answer(trace_id), usage={"input_tokens": 0, "output_tokens": 0}))
            tracemine("read", "--search", f"id:{trace_id}")
        return dict(zip(trace_ids, api.asked, strict=True)), before, suspicions()


def auc(pairs):
    bad, good = ([score for score, failed in pairs if failed == side] for side in (True, False))
    return mean((b > g) + (b == g) / 2 for b in bad for g in good)


def with_interval(sets):
    """Return the mean AUC of the sets, resampling the failed and the passed runs of each."""
    random, sides = Random(0), [[[pair for pair in one if pair[1] == side] for side in (True, False)] for one in sets]
    draws = [
        mean(auc([pair for side in both for pair in random.choices(side, k=len(side))]) for both in sides)
        for _ in range(400)
    ]
    cuts = quantiles(draws, n=40)
    return f"{mean(map(auc, sets)):.2f} ({cuts[0]:.2f} to {cuts[-1]:.2f})"


def report(title, sets):
    rows = [row for one in sets for row in one]
    agreed = sum(served == ("no" if failed else "yes") for failed, served, *_ in rows)
    caught, alarms = (sum(row[:2] == (side, "no") for row in rows) for side in (True, False))
    unclear, (low, high) = sum(row[1] == "unclear" for row in rows), wilson(agreed, len(rows))
    without, read = (with_interval([[(row[column], row[0]) for row in one] for one in sets]) for column in (2, 3))
    print(f"{title}: agrees on {agreed} of {len(rows)} ({low:.0%} to {high:.0%}), {unclear} unclear")
    print(f"  faults {caught} of {len(rows) // 2} failed and {alarms} of {len(rows) // 2} passed runs")
    print(f"  AUC {without} without the readings, {read} with them")


def main(action, folder):
    outcomes = {name: chosen(name) for name in SETS}
    shuffled = by_hash([trace_id for runs in outcomes.values() for trace_id in runs], "shuffle")
    names = {trace_id: f"{place:02}" for place, trace_id in enumerate(shuffled, 1)}

    def answer(trace_id):
        path = folder / "answers" / f"{names[trace_id]}.json"
        return json.loads(path.read_text(encoding="utf-8")) if action == "score" else BLANK

    results = {}
    for name, runs in outcomes.items():
        asked, before, after = sitting(name, list(runs), answer)
        results[name] = [
            (failed, answer(id_)["served"].lower(), before[id_], after[id_]) for id_, failed in runs.items()
        ]
        if action == "score":
            report(name, [results[name]])
            continue
        (folder / "prompts").mkdir(parents=True, exist_ok=True)
        for trace_id, request in asked.items():
            text = f"SYSTEM\n{request.system}\n\nUSER\n{request.text}\n"
            (folder / "prompts" / f"{names[trace_id]}.txt").write_text(text, encoding="utf-8")
            schema = json.dumps(request.body["output_config"]["format"]["schema"], indent=2)
            (folder / "schema.json").write_text(schema, encoding="utf-8")
    if action == "score":
        report("all", list(results.values()))


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in ("prompts", "score"):
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]).resolve())
