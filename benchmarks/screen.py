"""The triage screen's CPU time, without a terminal: python -m benchmarks.screen PROJECT_FOLDER"""

import asyncio
import gc
import sys
import time
from pathlib import Path
from statistics import median

from textual.events import Key

from tracemine.config import load_project
from tracemine.triage.labelling import open_triage
from tracemine.triage.worklist import Worklist
from tracemine.tui.triage import TriageApp


async def milliseconds(app, key):
    """Time the screen's thread alone, from the key to the redrawn screen. Learning has a thread of its own."""
    before = time.thread_time()
    app.post_message(Key("slash" if key == "/" else key, key))
    await asyncio.sleep(0.25)
    spent = time.thread_time() - before
    await app.workers.wait_for_complete()
    await asyncio.sleep(0.25)
    return spent * 1000


async def main(folder):
    with open_triage(load_project(folder, env={})) as triage:
        app = TriageApp(Worklist(triage))
        async with app.run_test(size=(140, 40)) as pilot:
            await pilot.pause()
            print(f"  triage, first screen {time.process_time():.2f} s", file=sys.stderr)
            await asyncio.sleep(2)
            for name, keys in {"move": "j" * 10, "label": "bgb", "undo": "uuu", "search, a letter": "/order"}.items():
                times = [await milliseconds(app, key) for key in keys]
                print(f"  triage, {name}: median {median(times):.0f} ms, slowest {max(times):.0f} ms", file=sys.stderr)


if __name__ == "__main__":
    gc.set_threshold(100_000)  # As the command does.
    asyncio.run(main(Path(sys.argv[1])))
