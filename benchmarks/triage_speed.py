"""Triage with many traces cached: python -m benchmarks.triage_speed [FOLDER]

Fills FOLDER with 100,000 copies of the demo's conversations, unless it has a cache already, and prints CPU times.
"""

import asyncio
import json
import re
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

COPIES = 1000


def fill(folder):
    from tracemine.demo.traffic import samples

    week = "".join(json.dumps(row) + "\n" for sample in samples(datetime.now(UTC)) for row in sample.rows)
    with (folder / "rows.jsonl").open("w", encoding="utf-8") as rows:
        for copy in range(COPIES):
            orders = re.sub(r"(?<![\w.-])([789]\d{4})(?![\w-])", rf"\g<1>{copy:03}", week)
            rows.write(orders.replace('"traceId": "', f'"traceId": "{copy:03}'))
    subprocess.run([sys.executable, "-m", "tracemine", "import", "rows.jsonl"], cwd=folder, check=True)


def command(folder, *args):
    """Return the CPU seconds that a command takes."""
    import resource

    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "tracemine", *args], cwd=folder, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


async def screen(folder):
    import resource

    started = time.process_time()
    from textual.events import Key

    from tracemine.config import load_project
    from tracemine.triage import open_triage
    from tracemine.tui.triage import TriageApp
    from tracemine.workflows.triaging.sitting import Sitting

    async def milliseconds(key):
        """Time the screen's thread alone, from the key to the redrawn screen. Learning has a thread of its own."""
        before = time.thread_time()
        app.post_message(Key(key, key if len(key) == 1 else None))
        await asyncio.sleep(0.25)
        spent = time.thread_time() - before
        await app.workers.wait_for_complete()
        await asyncio.sleep(0.25)
        return spent * 1000

    with open_triage(load_project(folder, env={})) as triage:
        app = TriageApp(Sitting(triage))
        async with app.run_test(size=(140, 40)) as pilot:
            await pilot.pause()
            print(f"first screen, imports included: {time.process_time() - started:.2f} s")
            await asyncio.sleep(2)
            for name, keys in {"move": "j" * 10, "label": "bgb", "undo": "uuu", "search, a letter": "/order"}.items():
                times = [await milliseconds("slash" if key == "/" else key) for key in keys]
                print(f"{name}: median {median(times):.0f} ms, slowest {max(times):.0f} ms")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        place = Path(sys.argv[1] if len(sys.argv) > 1 else scratch).resolve()
        if not (place / ".tracemine").exists():
            subprocess.run(
                [sys.executable, "-c", f"from {__spec__.name} import *; fill(Path(sys.argv[1]))", place], check=True
            )
        for options in ([], ["--search", "order"], ["--group"]):
            print(f"traces {' '.join(options)}: {median(command(place, 'traces', *options) for _ in range(3)):.2f} s")
        asyncio.run(screen(place))
