"""Reports and comparisons of runs whose replies are 100 KB each: python -m benchmarks.replies [CASES...]

Of the second run's cases, half regress on a missing phrase and one in ten on `equals`, whose reason quotes the reply.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.meter import Table
from tests.support import write

SIZES = (50, 500)
AGENT = """
import os, random

def answer(request):
    number = int(request["input"].split()[-1])
    draw = random.Random(number).randrange
    lines = (f"Parcel {draw(10**6)} left the depot on day {draw(28)}, with {draw(9)} boxes in it." for _ in range(1700))
    if os.environ["AGENT_MOOD"] == "good":
        return {"output": "Fine." if number % 10 == 1 else "It has shipped. " + " ".join(lines)}
    return {"output": ("It has shipped. " if number % 2 else "") + " ".join(lines)}
"""
COMMANDS = (
    *(f"report -o report.{suffix}" for suffix in ("html", "md", "xml")),
    *("compare", "compare --json", "history", "accept --with-failures"),
)


def main(sizes=SIZES):
    for size in sizes:
        with TemporaryDirectory() as name:
            folder = Path(name)
            checks = ({"equals": "Fine."} if n % 10 == 1 else {"must_include": "shipped"} for n in range(size))
            cases = [{"id": f"order-{n}", "input": f"Order {n}", **check} for n, check in enumerate(checks)]
            write(folder / "golden/cases.jsonl", cases)
            write(folder / "tracemine.toml", '[agent]\npython = "agent:answer"\n')
            write(folder / "agent.py", AGENT)
            table = Table(f"{size} replies of 100 KB", folder)
            table.time("run --json", {"AGENT_MOOD": "good"}, name="run --json, all passing")
            table.time("run --json", {"AGENT_MOOD": "bad"}, name="run --json, 60% failing", codes=(1,))
            for line in COMMANDS:
                table.time(line)


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or SIZES)
