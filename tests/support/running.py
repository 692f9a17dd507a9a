"""Agents and cases for the tests of `run`."""

import json
import sys
import textwrap
from contextlib import contextmanager

from tests.support import Handler, query, serve, write


def cases(*rows):
    """Write cases that, unless a row says otherwise, ask "hi" and want "ok" in the answer."""
    full = [{"id": f"c{n}", "input": "hi", "must_include": "ok", **row} for n, row in enumerate(rows)]
    return write("golden/cases.jsonl", [{k: v for k, v in row.items() if v is not None} for row in full])


def python_agent(source, config=""):
    """Write agent.py, whose `answer` is the agent. The config continues the [agent] table."""
    write("agent.py", textwrap.dedent(source))
    write("tracemine.toml", f'[agent]\npython = "agent:answer"\n{config}')


def command_agent(source, config=""):
    write("agent.py", f"import json, os, subprocess, sys, time\n{source}")
    write("tracemine.toml", f"[agent]\ncommand = {json.dumps([sys.executable, 'agent.py'])}\n{config}")


@contextmanager
def http_agent(answer, config=""):
    """Serve answer(request), which may instead write to the handler that it finds in the request and return None."""
    seen = []

    class Agent(Handler):
        def do_POST(self):
            request = json.loads(self.body())
            seen.append({**request, "headers": self.headers})
            if (reply := answer({**request, "handler": self})) is not None:
                self.reply(200, reply)

    with serve(Agent) as url:
        write("tracemine.toml", f'[agent]\nurl = "{url}/agent"\n{config}')
        yield seen


def stored_reply():
    return json.loads(query("SELECT record FROM trials")[0][0])["reply"]


def outcomes(result):
    return [row["outcome"] for row in result.json["results"]]


def reasons(result):
    return [row["reason"] for row in result.json["results"]]
