"""Every command, on a small project and on a large one: python -m benchmarks.commands [small|large]

The traffic is the demo's, copied with new ids, customers and order numbers. Langfuse and the models are on loopback.
The large cache takes a minute or two to import, so it is kept in .bench/traces.db (or $BENCH_CACHE) for the next time.
"""

import json
import os
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.meter import TRACEMINE, Table, measure
from benchmarks.running import SCRIPTS, installed, suite
from tests.support import REPOSITORY, write
from tests.support.fake_anthropic import FakeAnthropic, calling, verdict
from tests.support.fake_langfuse import FakeLangfuse
from tests.support.langfuse_rows import trace_id
from tracemine.demo.traffic import samples

SIZES = {"small": (200, 60, 7), "large": (100_000, 6000, 30)}
"""Traces, cases and nightly runs."""
KEPT = Path(os.environ.get("BENCH_CACHE", ".bench/traces.db")).resolve()
MOST_PULLED = 10_000
REFUSED = trace_id(next(n for n, sample in enumerate(samples(datetime.now(UTC))) if sample.bug == "refuses a refund"))
LOOKING_AGENT = """
from tracemine.replay import replayable

@replayable
def search_help(topic): ...

def answer(request):
    return {"output": str(search_help("other"))}
"""


def traffic(traces):
    now = datetime.now(UTC)
    for number, sample in enumerate(islice(cycle(samples(now)), traces)):
        user = f"C-{number + 100_000}"
        shift = now - timedelta(seconds=60 + 3 * number) - datetime.fromisoformat(sample.rows[0]["startTime"])
        for row in filter(lambda row: "startTime" in row, sample.rows):
            times = {key: (datetime.fromisoformat(row[key]) + shift).isoformat() for key in ("startTime", "endTime")}
            texts = {
                key: re.sub(r"\b[789]\d{4}\b", str(1_000_000 + number), row[key].replace(row["userId"], user))
                for key in ("input", "output")
                if key in row
            }
            yield row | times | texts | {"traceId": trace_id(number), "userId": user}


def add_earlier_nights(folder, nights):
    """Copy the one run in the history to each of the nights before it, as runs that were pushed."""
    with closing(sqlite3.connect(folder / ".tracemine/history.db")) as db, db:
        [(run_id, started)] = db.execute("SELECT id, started_at FROM runs")
        for night in range(1, nights):
            when = (datetime.fromisoformat(started) - timedelta(days=night)).isoformat()
            for table, key in (("runs", "id"), ("run_cases", "run_id"), ("trials", "run_id")):
                columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
                copied = ", ".join({key: ":new", "started_at": ":when"}.get(column, column) for column in columns)
                values = {"new": f"night{night:05}", "when": when, "old": run_id}
                db.execute(f"INSERT INTO {table} SELECT {copied} FROM {table} WHERE {key} = :old", values)
        db.execute("DELETE FROM owed_runs WHERE run_id != ?", (run_id,))


def model(asked):
    """Answer as the agent's model, the reader or the judge, whichever is asked."""
    if "output_config" not in asked.body:
        return "I cannot help with that." if asked.results else calling(("lookup_order", {"order_id": "70315"}))
    if "served" in json.dumps(asked.body["output_config"]):
        return {"sentence": "Step 1: it did not help.", "step": 1, "rubric": "It helps.", "served": "no"}
    return verdict("pass")


def getting_traces(traces):
    rows = list(traffic(traces))
    with TemporaryDirectory() as name, FakeLangfuse(rows) as server:
        folder = Path(name)
        table = Table(f"{traces:,} traces ({len(rows):,} observations)", folder)
        table.time("init")
        table.time("pull", server.env)
        sdk = [installed("langfuse") / "python", SCRIPTS / "read_with_langfuse.py"]
        table.time(sdk, server.env, name="the Langfuse SDK, only reading those rows")
        shutil.rmtree(folder / ".tracemine")
        table.time(f"import {write(folder / 'rows.jsonl', rows).name}")
        table.time(f"redact {write(folder / 'a-tenth.jsonl', rows[: len(rows) // 10]).name}")


def fill_cache(table, traces):
    cache, is_kept = table.folder / ".tracemine/traces.db", traces > MOST_PULLED
    if is_kept and KEPT.exists():
        cache.parent.mkdir()
        shutil.copy(KEPT, cache)
        # Newer rules may read or rank the traces again, which is no part of any row below.
        measure([*TRACEMINE, "traces"], table.folder)
    else:
        with (table.folder / "rows.jsonl").open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(row) + "\n" for row in traffic(traces))
        table.time("import rows.jsonl")
    if is_kept:
        KEPT.parent.mkdir(exist_ok=True)
        shutil.copy(cache, KEPT)


def finding_bugs(table, api):
    for line in ("traces", "traces --search refund", "traces --group", f"show {REFUSED}"):
        table.time(line, repeats=3)
    listing = "import tracemine; tracemine.list_traces('refund')"
    table.time([sys.executable, "-c", listing], name="Python: list_traces('refund')", repeats=3)
    screen = measure([sys.executable, "-m", "benchmarks.screen", table.folder], REPOSITORY)
    print(f"{screen.stderr}  triage, peak memory {screen.megabytes:.0f} MB")
    table.time(f"label bad {REFUSED}")
    table.time("read --limit 100 --yes", api.env)
    table.time(f"modes add Refuses 'It refuses a refund.' {REFUSED}", name="modes add")
    table.time("modes", repeats=3)


def making_cases(table, api):
    table.time(f"promote {REFUSED} --id refund --must-call create_refund --yes", name="promote")
    for line in ("scan refund", "vet", "lint"):
        table.time(line)
    prompted = "run golden/refund.yaml --prompt recorded --model claude-sonnet-5 --trials 5"
    table.time(prompted, api.env, name="run --prompt recorded, 5 trials", codes=(1, 3))
    write(table.folder / "looking.py", LOOKING_AGENT)
    write(table.folder / "tracemine.toml", '[agent]\npython = "looking:answer"\ntools = "replay"\n')
    table.time("run golden/refund.yaml --record", name="run --record, one result from the cache", codes=(1,))
    table.time(f"forget {REFUSED}", name="forget")


def running_cases(table, api, cases, nights):
    table.time("run --no-push")
    add_earlier_nights(table.folder, nights)
    with FakeLangfuse() as server:
        table.time("push", server.env)
        for line in ("history", "trial order-1", "compare", "report -o report.html", "report -o report.md", "accept"):
            table.time(line)
        table.time("dataset", server.env)
        table.time("doctor", server.env | api.env, codes=(0, 1, 3))
    calling_it = "import tracemine, workload; assert tracemine.run(agent=workload.answer)"
    table.time([sys.executable, "-c", calling_it], name="Python: run(agent=...)")
    table.time(f"mcp -- {shutil.which('cat')}", name="mcp, starting and ending", repeats=3)
    rubrics = [{"id": f"r{n}", "input": f"Order {n}", "rubric": "It is polite."} for n in range(cases // 6)]
    table.time(f"run {write(table.folder / 'rubrics.jsonl', rubrics).name}", api.env, name=f"run, {cases // 6} rubrics")
    for line in ("judge audit", "judge probe", "judge calibrate"):
        table.time(line, api.env, codes=(0, 1, 3))


def main(traces, cases, nights):
    getting_traces(min(traces, MOST_PULLED))
    with suite(cases, as_yaml=True) as folder, FakeAnthropic(model) as api:
        table = Table(f"{traces:,} traces, {cases:,} cases, {nights} nightly runs", folder)
        fill_cache(table, traces)
        running_cases(table, api, cases, nights)
        finding_bugs(table, api)
        making_cases(table, api)


if __name__ == "__main__":
    for size in sys.argv[1:] or SIZES:
        main(*SIZES[size])
