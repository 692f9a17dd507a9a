"""CPU time and memory of `pull`, `show` and search, on copies of the demo's traffic served over loopback.

python -m benchmarks.pull [TRACES...]
"""

import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.fake_langfuse import FakeLangfuse
from tests.langfuse_rows import trace_id
from tracemine.config import load_project
from tracemine.demo.traffic import samples
from tracemine.export import open_cache
from tracemine.store.cache import search

SEARCHES = ("refund", "order", "or", '"charged twice"', "C-1234")

# A child's peak memory counts its parent's, so a small process stands between this one and the command.
METER = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "tracemine", *sys.argv[1:]], check=True, capture_output=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print([used.ru_utime + used.ru_stime, used.ru_maxrss / 1024 ** (2 if sys.platform == "darwin" else 1)])
"""


def traffic(traces):
    """Yield the rows of so many traces, each with its own id, start and customer."""
    now = datetime.now(UTC)
    for number, sample in enumerate(islice(cycle(samples(now)), traces)):
        its_id, user = trace_id(number), f"C-{number}"
        shift = now - timedelta(seconds=60 + 3 * number) - datetime.fromisoformat(sample.rows[0]["startTime"])
        for row in sample.rows:
            if "startTime" in row:
                times = {
                    key: (datetime.fromisoformat(row[key]) + shift).isoformat() for key in ("startTime", "endTime")
                }
                texts = {key: row[key].replace(row["userId"], user) for key in ("input", "output") if key in row}
                yield row | times | texts | {"traceId": its_id, "userId": user}


def metered(folder, env, *args):
    """Return the CPU seconds and peak megabytes of one command, without the server's."""
    command = [sys.executable, "-c", METER, *args]
    return json.loads(subprocess.check_output(command, cwd=folder, env=os.environ | env))


def measure(traces):
    with TemporaryDirectory() as folder, FakeLangfuse(traffic(traces)) as fake:
        rows = sum(map(len, fake.traces.values()))
        seconds, megabytes = metered(folder, fake.env, "pull")
        size = (Path(folder) / ".tracemine/traces.db").stat().st_size / 1024**2
        print(f"{traces:,} traces, {rows:,} observations, {len(fake.requests):,} requests, {size:.0f} MB cached")
        print(f"  pull    {seconds:.1f} s, {seconds / rows * 1000:.3f} ms a row, {megabytes:.0f} MB")
        print(f"  show    {metered(folder, fake.env, 'show', trace_id(traces // 2)[:12])[0]:.2f} s")
        with open_cache(load_project(Path(folder), env={})) as db:
            for text in SEARCHES:
                start = time.process_time()
                found = search(db, text)
                print(f"  search  {(time.process_time() - start) * 1000:.0f} ms for {len(found):,} with {text}")
        print(f"  forget  {metered(folder, fake.env, 'forget', trace_id(0))[0]:.1f} s")


if __name__ == "__main__":
    for size in sys.argv[1:] or (2_500, 25_500, 100_000):
        measure(int(size))
