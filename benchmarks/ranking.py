"""How well the ranking puts failed agent runs first: python -m benchmarks.ranking [FOLDER]

FOLDER holds NAME.jsonl.gz (observation rows) beside NAME.labels.jsonl (traceId and passed). Each set is imported into
an empty project and ranked by the code behind `tracemine traces`, which never sees the outcomes except as labels.
"""

import json
import subprocess
import sys
from pathlib import Path
from random import Random
from statistics import mean, quantiles, stdev
from tempfile import TemporaryDirectory

from tracemine.config import load_project
from tracemine.store import cache, ranking
from tracemine.triage.labelling import open_triage
from tracemine.triage.worklist import Ranking, Worklist

LABELS = 50
DRAWS = 20


def auc(scored):
    """Return the chance that a failed run outranks a passed one, from (suspicion, failed) pairs."""
    bad, good = ([score for score, failed in scored if failed == side] for side in (True, False))
    return mean((b > g) + (b == g) / 2 for b in bad for g in good)


def precision(scored):
    return mean(failed for _, failed in sorted(scored, key=lambda pair: -pair[0])[:20])


def suspicions(triage):
    triage.refresh()
    return {entry.id: entry.suspicion for entry in ranking.entries(triage.cache, ranking.in_order(triage.cache))}


def after_labelling(triage, runs, chosen):
    """Return the scored runs that are left once the chosen ones have their true labels."""
    triage.history.execute("DELETE FROM labels")
    for trace_id in chosen:
        triage.label(cache.get_trace(triage.cache, trace_id), "good" if runs[trace_id]["passed"] else "bad")
    return [(score, not runs[key]["passed"]) for key, score in suspicions(triage).items() if key not in chosen]


def after_a_sitting(triage, runs):
    """Return the scored runs that are left after reading down the screen's queue, which relearns from each label."""
    triage.history.execute("DELETE FROM labels")
    worklist = Worklist(triage)
    for row in range(LABELS):
        (entry,) = ranking.entries(triage.cache, [worklist.rows[row]])
        worklist.label([entry.number], "good" if runs[entry.id]["passed"] else "bad")
        worklist.ranking = Ranking.of(triage)
        worklist.arrange(keep=row + 1)
    return after_labelling(triage, runs, list(worklist.labels))


def task_interval(runs, before):
    """Return a 95% interval for the AUC by resampling whole tasks, since a task's trials are not independent."""
    tasks, random = {}, Random(0)
    for trace_id, run in runs.items():
        tasks.setdefault(run.get("taskId", trace_id), []).append((before[trace_id], not run["passed"]))
    draws = ([pair for task in random.choices(list(tasks.values()), k=len(tasks)) for pair in task] for _ in range(200))
    cuts = quantiles([auc(draw) for draw in draws if len({failed for _, failed in draw}) == 2], n=40)
    return f"{cuts[0]:.2f} to {cuts[-1]:.2f}"


def measure(rows, outcomes):
    runs = {run["traceId"]: run for run in map(json.loads, outcomes.read_text(encoding="utf-8").splitlines())}
    with TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "tracemine", "import", rows], cwd=folder, check=True, capture_output=True)
        with open_triage(load_project(Path(folder), env={})) as triage:
            before = suspicions(triage)
            scored = after_labelling(triage, runs, [])
            print(f"{rows.name}: {len(runs)} runs, {mean(failed for _, failed in scored):.0%} failed")
            print(f"  no labels: AUC {auc(scored):.3f} ({task_interval(runs, before)}), top 20 {precision(scored):.2f}")
            if len(runs) < 2 * LABELS:
                return
            draws = [after_labelling(triage, runs, Random(seed).sample(sorted(runs), LABELS)) for seed in range(DRAWS)]
            areas, top = list(map(auc, draws)), mean(map(precision, draws))
            print(f"  {LABELS} random labels: AUC {mean(areas):.3f} (sd {stdev(areas):.3f}), top 20 {top:.2f}")
            rest = after_labelling(triage, runs, list(before)[:LABELS])
            unlearned = auc([(before[key], not runs[key]["passed"]) for key in list(before)[LABELS:]])
            print(f"  top {LABELS} labelled: AUC {auc(rest):.3f} (was {unlearned:.3f}), top 20 {precision(rest):.2f}")
            rest = after_a_sitting(triage, runs)
            print(f"  first {LABELS} of the queue labelled: AUC {auc(rest):.3f}, top 20 {precision(rest):.2f}")


if __name__ == "__main__":
    data = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[2] / "shared/traces/agent-runs").resolve()
    for labels in sorted(data.glob("*.labels.jsonl")):
        measure(labels.with_name(labels.name.replace(".labels.jsonl", ".jsonl.gz")), labels)
