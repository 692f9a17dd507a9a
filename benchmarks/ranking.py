"""How well the ranking puts failed agent runs first: python -m benchmarks.ranking [FOLDER] [--fit]

FOLDER holds NAME.jsonl.gz (observation rows) beside NAME.labels.jsonl (traceId and passed). Each set is imported into
an empty project and ranked by the code behind `tracemine traces`, with weights fitted to the other sources alone. A
set's source is the first word of its name. --fit writes the weights that tracemine ships, fitted to all of them.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from random import Random
from statistics import mean, quantiles, stdev
from tempfile import TemporaryDirectory

import numpy as np

from tracemine.config import load_project
from tracemine.store import cache, ranking
from tracemine.triage.labelling import open_triage
from tracemine.triage.ranking import measures
from tracemine.triage.ranking.rank import SIGNAL_SCALE, VECTOR
from tracemine.triage.worklist import Ranking, Worklist

DATA = Path(__file__).parents[2] / "shared/traces/agent-runs"
LABELS = 50
DRAWS = 20


def auc(scored):
    """Return the chance that a failed run outranks a passed one, from (suspicion, failed) pairs."""
    bad, good = ([score for score, failed in scored if failed == side] for side in (True, False))
    return float(np.sign(np.subtract.outer(bad, good)).mean() + 1) / 2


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
        tasks.setdefault(run.get("templateId") or run.get("taskId", trace_id), []).append(
            (before[trace_id], not run["passed"])
        )
    draws = ([pair for task in random.choices(list(tasks.values()), k=len(tasks)) for pair in task] for _ in range(200))
    cuts = quantiles([auc(draw) for draw in draws if len({failed for _, failed in draw}) == 2], n=40)
    return f"{cuts[0]:.2f} to {cuts[-1]:.2f}"


@contextmanager
def imported(data, name):
    """Yield a project that holds one set, and the outcomes of its runs."""
    lines = (data / f"{name}.labels.jsonl").read_text(encoding="utf-8").splitlines()
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "tracemine", "import", data / f"{name}.jsonl.gz"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        with open_triage(load_project(Path(folder), env={})) as triage:
            yield triage, {run["traceId"]: run for run in map(json.loads, lines)}


def table(triage, runs):
    """Return the standardised measures of each run, and whether it failed."""
    failed = {number: not runs[key]["passed"] for key, number in ranking.numbers_of(triage.cache, runs).items()}
    found = [row for batch in ranking.features(triage.cache) for row in batch]
    vectors = np.frombuffer(b"".join(row.vector for row in found), VECTOR)
    return vectors["measures"][:, : len(measures.NAMES)] / SIGNAL_SCALE, np.array([failed[row.number] for row in found])


def source(name):
    return re.match("[a-z]*", name)[0]


def fit(tables):
    """Return the weights of a logistic regression in which every source counts the same and no weight is negative.

    A handful of sources says little about the next, so the weights are pulled hard towards one common value. That
    leaves them too small beside the signals, and they are tripled.
    """
    sizes = Counter(source(name) for name, (_, failed) in tables.items() for _ in failed)
    weights, rates = np.zeros(len(measures.NAMES)), dict.fromkeys(tables, 0.0)
    for _ in range(300):
        slope = (weights - 0.03) / 2
        for name, (rows, failed) in tables.items():
            errors = 1 / (1 + np.exp(-rows @ weights - rates[name])) - failed
            slope += errors @ rows / sizes[source(name)] / len(sizes)
            rates[name] -= 2 * errors.mean()
        weights = (weights - slope / 2).clip(0)
    return dict(zip(measures.NAMES, (3 * weights).round(2).tolist(), strict=True))


def measure(name, triage, runs):
    triage.cache.execute("DELETE FROM ranking")
    before = suspicions(triage)
    scored = after_labelling(triage, runs, [])
    print(f"{name}: {len(runs)} runs, {mean(failed for _, failed in scored):.0%} failed")
    print(f"  no labels: AUC {auc(scored):.3f} ({task_interval(runs, before)}), top 20 {precision(scored):.2f}")
    if len(runs) < 2 * LABELS:
        return
    draws = [after_labelling(triage, runs, Random(seed).sample(sorted(runs), LABELS)) for seed in range(DRAWS)]
    areas, top = list(map(auc, draws)), mean(map(precision, draws))
    print(f"  {LABELS} random labels: AUC {mean(areas):.3f} (sd {stdev(areas):.3f}), top 20 {top:.2f}")
    rest = after_a_sitting(triage, runs)
    print(f"  first {LABELS} of the queue labelled: AUC {auc(rest):.3f}, top 20 {precision(rest):.2f}")


def main(arguments):
    data = Path(next((given for given in arguments if given != "--fit"), DATA)).resolve()
    names = sorted(path.name.removesuffix(".labels.jsonl") for path in data.glob("*.labels.jsonl"))
    with ExitStack() as stack:
        sets = {name: stack.enter_context(imported(data, name)) for name in names}
        tables = {name: table(*found) for name, found in sets.items()}
        if "--fit" in arguments:
            Path(measures.__file__).with_name("weights.json").write_text(json.dumps(fit(tables), indent=2) + "\n")
            return
        for name, found in sets.items():
            if others := {other: rows for other, rows in tables.items() if source(other) != source(name)}:
                measures.WEIGHTS.update(fit(others))
            measure(name, *found)


if __name__ == "__main__":
    main(sys.argv[1:])
