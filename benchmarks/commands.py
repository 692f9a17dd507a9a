"""Every command, on a small project and on larger ones: python -m benchmarks.commands [SIZE...]

The traffic is the demo's, copied with new ids, customers and order numbers. Langfuse and the judge are on loopback.
"""

import re
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.meter import TRACEMINE, measure
from benchmarks.running import SCRIPTS, installed, suite
from tests.support import REPOSITORY, write
from tests.support.fake_anthropic import FakeAnthropic, verdict
from tests.support.fake_langfuse import FakeLangfuse
from tests.support.langfuse_rows import trace_id
from tracemine.demo.traffic import samples

SIZES = {"small": (200, 60, 7), "medium": (25_500, 600, 365), "large": (100_000, 6000, 30)}
"""Traces, cases and nightly runs."""
REFUSED = trace_id(next(n for n, sample in enumerate(samples(datetime.now(UTC))) if sample.bug == "refuses a refund"))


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
    """Copy the one run in the history to each of the nights before it."""
    with closing(sqlite3.connect(folder / ".tracemine/history.db")) as db, db:
        [(run_id, started)] = db.execute("SELECT id, started_at FROM runs")
        for night in range(1, nights):
            when = (datetime.fromisoformat(started) - timedelta(days=night)).isoformat()
            for table, key in (("runs", "id"), ("run_cases", "run_id"), ("trials", "run_id")):
                columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
                copied = ", ".join({key: ":new", "started_at": ":when"}.get(column, column) for column in columns)
                values = {"new": f"night{night:05}", "when": when, "old": run_id}
                db.execute(f"INSERT INTO {table} SELECT {copied} FROM {table} WHERE {key} = :old", values)


def main(traces, cases, nights):
    rows = list(traffic(traces))
    print(f"\n{traces:,} traces ({len(rows):,} observations), {cases:,} cases, {nights} nightly runs", flush=True)
    with (
        suite(cases, as_yaml=True) as folder,
        FakeLangfuse(rows) as server,
        FakeAnthropic(lambda _: verdict("pass")) as judge,
    ):

        def time(line, repeats=3, env=None, rows=None, folder=folder):
            used = measure([*TRACEMINE, *line.split()], folder, env, repeats, codes=(0, 1, 3))
            each = f", {used.cpu / rows * 1000:.3f} ms a row" if rows else ""
            print(f"  {line[:44]:44} {used.cpu:6.2f} s {used.megabytes:5.0f} MB{each}", flush=True)

        time("init")
        time("pull", 1, server.env, len(rows))
        if traces <= SIZES["medium"][0]:
            used = measure([installed("langfuse") / "python", SCRIPTS / "read_with_langfuse.py"], folder, server.env)
            print(f"  {'the Langfuse SDK, only reading those rows':44} {used.cpu:6.2f} s {used.megabytes:5.0f} MB")
        with TemporaryDirectory() as other:
            time(f"import {write(Path(other, 'rows.jsonl'), rows).name}", 1, rows=len(rows), folder=other)
        for line in ("traces", "traces --search refund", "traces --group", f"show {REFUSED}", f"label bad {REFUSED}"):
            time(line)
        used = measure([sys.executable, "-m", "benchmarks.screen", folder], REPOSITORY)
        print(f"{used.stderr}  triage, peak memory {used.megabytes:.0f} MB")
        time("run --no-push", 1)
        add_earlier_nights(folder, nights)
        time("push", 1, server.env)
        for line in ("history", "trial order-1", "compare", "report -o report.html", "accept", "lint"):
            time(line)
        time("dataset", 1, server.env)
        time("doctor", 1, server.env | judge.env)
        time(f"promote {REFUSED} --id refund --must-call create_refund --yes", 1)
        time("scan refund")
        time(f"redact {write(folder / 'some.jsonl', rows[: len(rows) // 20]).name}", 1)
        rubrics = [{"id": f"r{n}", "input": f"Order {n}", "rubric": "It is polite."} for n in range(cases // 6)]
        time(f"run {write(folder / 'rubrics.jsonl', rubrics).name}", 1, judge.env)
        for line in ("judge audit", "judge probe", "judge calibrate"):
            time(line, 1, judge.env)
        time(f"forget {REFUSED}", 1)


if __name__ == "__main__":
    for size in sys.argv[1:] or SIZES:
        main(*SIZES[size])
