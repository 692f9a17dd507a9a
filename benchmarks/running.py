"""`run` beside its peers, on the same cases, agent and checks: python -m benchmarks.running

Each peer is installed on first use in an environment of its own under .bench/ (or $BENCH_PEERS), with telemetry off.
promptfoo is measured when a new enough Node.js is on the PATH.
"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.meter import TRACEMINE, measure
from benchmarks.peers import workload
from tests.support import Handler, serve, write
from tests.support.fake_langfuse import FakeLangfuse
from tracemine.cases.yaml_text import dump_yaml

SCRIPTS = Path(__file__).with_name("peers")
PEERS = Path(os.environ.get("BENCH_PEERS", ".bench")).resolve()
VERSIONS = {
    "langfuse": "5.4.0",
    "pydantic-evals": "2.85.0",
    "holdline": "0.2.1",
    "deepeval": "4.3.1",
    "inspect-ai": "0.3.299",
}
PROMPTFOO = "promptfoo@0.126.0"
QUIET = dict.fromkeys(
    (
        *("DEEPEVAL_TELEMETRY_OPT_OUT", "DO_NOT_TRACK", "PROMPTFOO_DISABLE_TELEMETRY", "PROMPTFOO_DISABLE_UPDATE"),
        *("PROMPTFOO_DISABLE_REMOTE_GENERATION", "PROMPTFOO_DISABLE_SHARING"),
    ),
    "1",
)
# Should a peer still call home, the call ends at a closed port on this machine.
QUIET |= {"HTTP_PROXY": "http://127.0.0.1:1", "HTTPS_PROXY": "http://127.0.0.1:1", "NO_PROXY": "127.0.0.1"}


class HttpAgent(Handler):
    def do_POST(self):
        self.reply(200, workload.answer(json.loads(self.body())))


class ScoreArrays(FakeLangfuse):
    """Takes the array of scores that SDK 5 sends, as Cloud does and version 4.16 does not."""

    def answer(self, request):
        return (202, {"message": "Accepted"}, {}) if request.path == "/scores" else super().answer(request)


def installed(peer):
    """Return the folder of the peer's programs."""
    programs = PEERS / peer / "bin"
    if not programs.exists():
        subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
        subprocess.run([programs / "pip", "install", "-q", f"{peer}=={VERSIONS[peer]}"], check=True)
    return programs


def script(peer, *args):
    return [installed(peer) / "python", SCRIPTS / f"with_{peer.replace('-', '_')}.py", *args]


def promptfoo():
    """Return its program, or None where it cannot run."""
    program = PEERS / "promptfoo/node_modules/.bin/promptfoo"
    if shutil.which("npm") and not program.exists():
        subprocess.run(["npm", "install", "--silent", "--engine-strict", "--prefix", PEERS / "promptfoo", PROMPTFOO])
    return program if program.exists() else None


@contextmanager
def suite(size, as_yaml=False):
    checks = {"must_include": ["shipped"], "must_not_include": ["cannot help"], "must_call": ["lookup_order"]}
    cases = [{"id": f"order-{n}", "input": f"Where is my order {70_000 + n}", **checks} for n in range(size)]
    with TemporaryDirectory() as name:
        folder = Path(name)
        write(folder / "cases.jsonl", cases)
        for case in cases if as_yaml else ():
            write(folder / f"golden/{case['id']}.yaml", dump_yaml(case))
        write(folder / "tracemine.toml", '[agent]\npython = "workload:answer"\n')
        shutil.copy(SCRIPTS / "workload.py", folder)
        yield folder


def promptfoo_run(folder, url, concurrency):
    checks = [
        {"type": "icontains", "value": "shipped"},
        {"type": "not-icontains", "value": "cannot help"},
        {"type": "contains", "value": "lookup_order"},
    ]
    request = {"url": url, "method": "POST", "body": {"input": "{{prompt}}"}, "transformResponse": "text"}
    lines = (folder / "cases.jsonl").read_text().splitlines()
    config = {
        "prompts": ["{{input}}"],
        "providers": [{"id": "http", "config": request}],
        "defaultTest": {"assert": checks},
        "tests": [{"vars": {"input": json.loads(line)["input"]}} for line in lines],
    }
    write(folder / "promptfooconfig.json", config)
    return [promptfoo(), "eval", "--no-cache", "--no-table", "--no-progress-bar", "-j", concurrency]


def used(command, folder, env=None, repeats=3):
    return measure(command, folder, QUIET | {"HOME": str(folder)} | (env or {}), repeats)


def row(work, figures, unit="s"):
    ours, *theirs = figures.values()
    listed = ", ".join(f"{name} {value:.2f} {unit}" for name, value in figures.items())
    print(f"{work}: {listed}" + (f"; {min(theirs) / ours:.1f}x the fastest peer" if theirs else ""), flush=True)


def with_langfuse(work, concurrency, figure, **env):
    commands = {
        "tracemine": [*TRACEMINE, "run", "cases.jsonl", "--concurrency", concurrency],
        "langfuse": script("langfuse", concurrency),
    }
    with suite(1000) as folder, ScoreArrays() as server:
        row(work, {name: getattr(used(run, folder, server.env | env), figure) for name, run in commands.items()})


def over_http(url, concurrency):
    """Report what one more case costs, from runs of two sizes."""
    seconds = {}
    for size in (200, 2200):
        with suite(size) as folder:
            commands = {"tracemine": [*TRACEMINE, "run", "cases.jsonl", "--concurrency", concurrency]}
            commands |= {"promptfoo": promptfoo_run(folder, url, concurrency)} if promptfoo() else {}
            for name, command in commands.items():
                seconds.setdefault(name, []).append(used(command, folder, {"AGENT_URL": url}).cpu)
    each = {name: (large - small) / 2 for name, (small, large) in seconds.items()}
    row(f"a case over HTTP, concurrency {concurrency}", each, "ms")


def main():
    storing = ("pydantic-evals", "holdline", "deepeval", "inspect-ai")
    with suite(60, as_yaml=True) as folder, serve(HttpAgent) as url:
        programs = {name: [installed(name) / name.removesuffix("-ai")] for name in storing[1:]}
        programs = {"tracemine": TRACEMINE, **programs, **({"promptfoo": [promptfoo()]} if promptfoo() else {})}
        row("--help", {name: used([*program, "--help"], folder, repeats=5).cpu for name, program in programs.items()})
        commands = {"tracemine": [*TRACEMINE, "run"], **{peer: script(peer) for peer in storing}}
        commands |= {"promptfoo": promptfoo_run(folder, url, 4)} if promptfoo() else {}
        row("60 cases", {name: used(command, folder, repeats=5).cpu for name, command in commands.items()})
        for concurrency in (4, 32, 128):
            over_http(url, concurrency)
    with_langfuse("1,000 cases, pushed", 4, "cpu")
    with_langfuse("1,000 cases, pushed, 0.1 s agent, concurrency 32 (wall)", 32, "wall", AGENT_DELAY="0.1")
    with suite(1000) as folder:
        slow = used([*TRACEMINE, "run", "cases.jsonl", "--concurrency", 32], folder, {"AGENT_DELAY": "0.1"})
        row("the same, not pushed", {"tracemine": slow.wall})
    with suite(10_000) as folder:
        ours = used([*TRACEMINE, "run", "cases.jsonl"], folder).cpu
        row(
            "10,000 cases", {"tracemine": ours, **{peer: used(script(peer), folder, repeats=1).cpu for peer in storing}}
        )
    with suite(100_000) as folder:
        row("100,000 cases", {"tracemine": used([*TRACEMINE, "run", "cases.jsonl"], folder, repeats=1).cpu})


if __name__ == "__main__":
    main()
