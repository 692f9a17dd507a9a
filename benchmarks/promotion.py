"""How the cost of `promote` and `lint --against` grows: python -m benchmarks.promotion [size|calls|cache|lint ...]

Each figure is the CPU time of the real command, start-up included. The prose is the help texts that come with Python,
the code is its library, and the rows and logs are generated, with a different person in each.
"""

import json
import subprocess
import sys
import sysconfig
from itertools import count, cycle
from pathlib import Path
from pydoc_data.topics import topics
from random import Random
from tempfile import TemporaryDirectory

from faker.providers.person.en_US import Provider

from benchmarks.meter import TRACEMINE, measure

FIRST, LAST = list(Provider.first_names), list(Provider.last_names)
TRACE = f"{1:032x}"
PAGE = 20_000


def rows(random):
    for number in count():
        first, last = random.choice(FIRST), random.choice(LAST)
        yield {
            "order_id": f"W{7_000_000 + number * 7}",
            "customer": {"name": f"{first} {last}", "email": f"{first}.{last}{number % 97}@mail.net".lower()},
            "status": random.choice(("pending", "shipped", "delivered", "cancelled")),
            "placed_at": f"2026-{random.randint(1, 12):02}-{random.randint(1, 28):02}T10:{number % 60:02}:00Z",
            "items": [
                {
                    "sku": f"A{random.randrange(500):04}",
                    "quantity": random.randint(1, 4),
                    "price": random.randrange(9999) / 100,
                }
                for _ in range(2)
            ],
        }


def logs(random):
    for number in count():
        yield (
            f"2026-11-03T09:{number // 60 % 60:02}:{number % 60:02}.{random.randrange(1000):03}Z "
            f"{random.choice(('INFO', 'INFO', 'WARN', 'ERROR'))} [worker-{number % 8}] "
            f"request_id={random.getrandbits(48):012x} client=93.184.{random.randrange(4)}.{random.randrange(1, 255)} "
            f"GET /api/{random.choice(('cart', 'search', 'checkout'))} status=200 took {random.randrange(900)}ms "
            f"{random.choice(('cache miss for the price list', 'retrying after a timeout', 'done'))}\n"
        )


def paged(items, join):
    page, size = [], 0
    for item in items:
        page.append(item)
        if (size := size + len(str(item))) > PAGE:
            yield join(page)
            page, size = [], 0


def library():
    folder = Path(sysconfig.get_path("stdlib"))
    return [*sorted(folder.glob("*.py")), *sorted(folder.glob("[a-s]*/*.py"))]


CONTENT = {
    "JSON rows": lambda: paged(rows(Random(1)), json.dumps),
    "prose": lambda: paged(cycle("\n".join(topics.values()).splitlines(keepends=True)), "".join),
    "code": lambda: (path.read_text(encoding="utf-8") for path in cycle(library())),
    "logs": lambda: paged(logs(Random(1)), "".join),
}


def up_to(size, results):
    while size > 0:
        size -= len(result := next(results))
        yield result


def trace(results, number=1, asked="Sum up.", user=None):
    messages = []
    for page, result in enumerate(results):
        call = {"id": str(page), "type": "function", "function": {"name": "read", "arguments": f'{{"page":{page}}}'}}
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": str(page), "content": result},
        ]
    row = {"id": "root", "traceId": f"{number:032x}", "type": "AGENT", "input": asked, "userId": user}
    row |= dict.fromkeys(("startTime", "endTime"), "2027-01-01T00:00:00Z")
    return row | {"output": {"messages": [*messages, {"role": "assistant", "content": "No."}]}}


def promotion(traces, repeats=3):
    with TemporaryDirectory() as folder:
        Path(folder, "rows.jsonl").write_text("\n".join(map(json.dumps, traces)), encoding="utf-8")
        measure([*TRACEMINE, "import", "rows.jsonl"], folder)
        seconds = []
        for _ in range(repeats):
            command = [*TRACEMINE, "promote", TRACE, "--id", "big", "--must-include", "summary", "--yes", "--json"]
            # A case over the size limit is refused, once all the work is done.
            seconds.append(measure(command, folder, codes=(0, 2)).cpu)
            Path(folder, "golden/big.yaml").unlink(missing_ok=True)
    return sorted(seconds)[repeats // 2]


def by_size():
    for name, results in CONTENT.items():
        small, large = (promotion([trace(up_to(size * 10**6, results()))], 3 // size or 1) for size in (1, 10))
        print(f"promote, {name}: 1 MB {small:.2f} s, 10 MB {large:.2f} s", flush=True)


def by_calls():
    small, large = (
        promotion([trace(json.dumps(row) for row, _ in zip(rows(Random(1)), range(calls), strict=False))])
        for calls in (500, 5000)
    )
    print(f"promote: 500 calls {small:.2f} s, 5,000 calls {large:.2f} s", flush=True)


def by_cache():
    """Half of the 200 doubtful values are in every tenth trace, and the others in this one alone."""
    codes = [f"QX-{48_000 + number}" for number in range(200)]

    def cached(size):
        yield trace([], asked=f"See {', see '.join(codes)}.", user="me")
        for number in range(2, size + 1):
            yield trace([], number, f"See {', see '.join(codes[number % 10 : 100 : 10])}.", f"user{number}")

    small, large = (promotion(cached(size)) for size in (100, 100_000))
    print(f"promote, 200 values to look up: among 100 traces {small:.2f} s, among 100,000 {large:.2f} s", flush=True)


def replaced(cases):
    """Time `lint --against` when every case has given way to another."""
    with TemporaryDirectory() as folder:
        golden, git = Path(folder, "golden"), ["git", "-c", "user.name=x", "-c", "user.email=x@example.com"]
        golden.mkdir()
        for name in ("old", "new"):
            for number in range(cases):
                (golden / f"old-{number}.yaml").unlink(missing_ok=True)
                text = f"id: {name}-{number}\ninput: Where is {name} parcel {number}?\nmust_include: [shipped]\n"
                (golden / f"{name}-{number}.yaml").write_text(text, encoding="utf-8")
            for step in (["init"], ["add", "-A"], ["commit", "-m", "cases"]) if name == "old" else ():
                subprocess.run([*git, *step], cwd=folder, check=True, capture_output=True)
        return measure([*TRACEMINE, "lint", "--against", "HEAD"], folder, repeats=3, codes=(1,)).cpu


def by_cases():
    print(f"lint --against: 500 cases replaced {replaced(500):.2f} s, 5,000 {replaced(5000):.2f} s", flush=True)


if __name__ == "__main__":
    parts = {"size": by_size, "calls": by_calls, "cache": by_cache, "lint": by_cases}
    for part in sys.argv[1:] or parts:
        parts[part]()
