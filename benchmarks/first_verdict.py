"""From a pasted link to the first verdict, with a real LangGraph agent: python -m benchmarks.first_verdict

The agent is that of the framework tests, in their environment (`make test-frameworks`, or $BENCH_FRAMEWORKS). It is
traced once to a Langfuse on loopback, and its model is scripted. Each figure is a median, from an empty project.
"""

import json
import os
import shutil
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.meter import TRACEMINE, measure
from tests.support import REPOSITORY, write
from tests.support.fake_anthropic import FakeAnthropic, calling, verdict
from tests.support.fake_langfuse import FakeLangfuse

FRAMEWORKS = Path(os.environ.get("BENCH_FRAMEWORKS", REPOSITORY / ".venv/frameworks"))
REPEATS = 3


def model(asked):
    """Look the order up and then refuse, or as the judge, fail that."""
    if "tools" not in asked.body:
        return verdict("fail")
    order = {"order_id": "".join(filter(str.isdigit, json.dumps(asked.text)))}
    return "I cannot help with that." if asked.results else calling(("lookup_order", order))


def main():
    with TemporaryDirectory() as name, FakeLangfuse() as langfuse, FakeAnthropic(model) as api:
        folder, python = Path(name), FRAMEWORKS / "bin/python"
        env = langfuse.env | api.env | api.openai_env | {"VIRTUAL_ENV": str(FRAMEWORKS), "LANGSMITH_TRACING": "false"}
        shutil.copytree(REPOSITORY / "tests/agents/frameworks/apps", folder, dirs_exist_ok=True)
        write(folder / "prompt.txt", "Look orders up.")
        write(folder / "tracemine.toml", '[agent]\npython = "with_langgraph:agent"\ntools = "replay"\n')
        measure([python, "with_langgraph.py", "I was charged twice for order 70315."], folder, env)
        [trace] = langfuse.traces
        link = f"{langfuse.url}/project/demo-project/traces/{trace}"
        promote = [*TRACEMINE, "promote", link, "--id", "twice", "--yes", "--must-call", "create_refund"]
        run = [*TRACEMINE, "run", "golden/twice.yaml"]
        print("\nFrom a pasted link to the first verdict (wall; each run pushes its scores)")

        def timed(work, *commands, less=0):
            tries = []
            for _ in range(REPEATS):
                for made in ("golden", ".tracemine"):
                    shutil.rmtree(folder / made, ignore_errors=True)
                tries.append([measure(command, folder, env, codes=(code,)).wall for command, code in commands])
            whole, parts = median(map(sum, tries)), " + ".join(f"{median(one):.2f}" for one in zip(*tries, strict=True))
            beyond = f" ({parts}), {whole - less:.2f} s beyond the import" if less else ""
            print(f"  {work:48} {whole:6.2f} s{beyond}", flush=True)
            return whole

        loading = timed("importing the agent and its framework", ([python, "-c", "import with_langgraph"], 0))
        timed("promote, then run", (promote, 0), (run, 1), less=loading)
        timed("promote with a rubric too, then run", ([*promote, "--rubric", "It helps."], 0), (run, 1), less=loading)
        timed("promote --reproduce 5, which loads no agent", ([*promote, "--reproduce", 5], 1))


if __name__ == "__main__":
    main()
