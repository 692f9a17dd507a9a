"""Measuring a command as a process of its own, so that start-up counts and a server's work does not."""

import json
import os
import shlex
import subprocess
import sys
from typing import NamedTuple

TRACEMINE = (sys.executable, "-m", "tracemine")

# A child's peak memory counts its parent's, so a small process stands between the benchmark and the command.
_BETWEEN = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.run(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL).returncode
wall, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print([code, used.ru_utime + used.ru_stime, wall, used.ru_maxrss / 1024 ** (2 if sys.platform == "darwin" else 1)])
"""


class Used(NamedTuple):
    cpu: float
    wall: float
    megabytes: float
    stderr: str


def measure(command, folder, env=None, repeats=1, codes=(0,)):
    """Return what the command used, as the median of the repeats. No service is reachable unless `env` names it."""
    ours = ("LANGFUSE_", "LF_", "ANTHROPIC_", "OPENAI_", "AGENT_", "PYTHONDONTWRITEBYTECODE")
    env = {name: value for name, value in os.environ.items() if not name.startswith(ours)} | (env or {})
    found = []
    for _ in range(repeats):
        between = [sys.executable, "-c", _BETWEEN, *map(str, command)]
        done = subprocess.run(between, cwd=folder, env=env, capture_output=True, encoding="utf-8", check=True)
        code, *used = json.loads(done.stdout)
        if code not in codes:
            raise RuntimeError(f"{command} exited {code}:\n{done.stderr[-2000:]}")
        found.append(used)
    return Used(*(sorted(values)[repeats // 2] for values in zip(*found, strict=True)), done.stderr)


class Table:
    """Prints a row for each command that is run in a project."""

    def __init__(self, title, folder):
        self.folder = folder
        print(f"\n{title}", flush=True)

    def time(self, line, env=None, *, name=None, repeats=1, codes=(0,)):
        """Measure a line of tracemine's arguments, or a list that is a whole command."""
        command = [*TRACEMINE, *shlex.split(line)] if isinstance(line, str) else line
        used = measure(command, self.folder, env, repeats, codes)
        figures = f"{used.cpu:6.2f} s CPU {used.wall:6.2f} s wall {used.megabytes:5.0f} MB"
        print(f"  {(name or line)[:48]:48} {figures}", flush=True)
        return used
