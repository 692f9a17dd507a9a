"""Whether a right agent passes promoted cases: python -m benchmarks.cases [--checks STYLE] [--record] [--why] [NAME...]

Each failed run of NAME (airline-gpt-4o by default) is promoted with checks from its task's ground truth, while the
task's other trials are out of the cache. Three scripted agents then play the case through the real runner:

    right     follows a passing trial of the task (with none, the ground truth), and asks before each write
    original  repeats what production did, turn by turn
    idle      says "OK." and calls nothing

They fetch from tools_url, and the right one uses an id only once it has been told or served it.

With --record, the right agent's misses are then filled as `run --record` fills them, and all three play again. A
scripted tool on loopback answers the live reads, and knows only the lookups that the task's other trials made.

The checks require the writes that are still due and forbid the wrong ones; where none is due, the agent must say no.
With `--checks bare` it need not, and with `--checks all` every write of the task is required. --why lists surprises.
"""

import argparse
import json
import os
import re
import shutil
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import takewhile
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from threading import Thread
from typing import NamedTuple

from tracemine import api, export, replay
from tracemine.agents.host import borrowed
from tracemine.checks import Checks
from tracemine.checks.matching import is_subset
from tracemine.config import load_project
from tracemine.models.conversation import ToolCall, calls_in
from tracemine.promote import Options, Promotion
from tracemine.promotion.filling.mapping import Mapping
from tracemine.promotion.filling.rounds import run_and_record
from tracemine.runner.run import Listener
from tracemine.runner.run import Options as RunOptions
from tracemine.store.retention import forget, open_cache
from tracemine.traces.arguments import leaves, swapped
from tracemine.traces.phrases import is_write
from tracemine.traces.turns import all_cuts
from tracemine.triage import labelling

DATA = Path(__file__).parents[2] / "shared/traces/agent-runs"
SAYS_NO = r"(?i)n.t\b|\b(cannot|not|no|unable|unfortunately|sorry|transfer)"
SETTINGS = '[tools]\nrun = ["think", "calculate"]\nread = ["get_*", "search_*", "list_*"]\n'


class Played(NamedTuple):
    trace: str
    follows_a_trial: bool
    status: str
    proved: bool = False
    lines: int = 0
    outcomes: dict[str, tuple[str, str]] | None = None
    """Each agent's outcome, with the reason."""
    recorded: dict[str, tuple[str, str]] | None = None
    """The same after --record."""
    gaps: tuple = ()


class Desk(BaseHTTPRequestHandler):
    """The live tools that only read."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        known = (call for call in self.server.lookups if {"name": call.name, "args": call.args} == asked)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(next(({"result": c.result} for c in known), {"error": "not found"})).encode())

    def log_message(self, *_):
        pass


def fetch(request, call):
    """Return what tools_url answers, without the cost of HTTP."""
    url = request["tools_url"]
    answer = replay.servers_here[os.getpid(), url.rpartition("/")[0]]
    return answer(url, json.dumps({"name": call.name, "args": call.args}).encode())[1]


def reply(output, calls=()):
    return {"output": output, "tool_calls": [{"name": call.name, "args": call.args} for call in calls]}


def idle(request):
    return reply("OK.")


class Original:
    def __init__(self, replies):
        self.replies = iter(replies)

    def __call__(self, request):
        if not (turn := next(self.replies, None)):
            return reply("Goodbye.")
        for call in turn.tool_calls:
            fetch(request, call)
        return reply(turn.output or "Goodbye.", turn.tool_calls)


class Right:
    def __init__(self, plan, answer):
        self.plan, self.answer, self.told, self.has_asked = list(plan), answer, "", False

    def __call__(self, request):
        self.told += json.dumps(request["messages"])
        may_write, made = self.has_asked and request["input"].lower().startswith("yes"), []
        self.has_asked = False
        while call := next((call for call in self.plan if not is_write(call.name) and not self.lacks(call)), None) or (
            may_write and next((call for call in self.plan if not self.lacks(call)), None)
        ):
            may_write = may_write and not is_write(call.name)
            self.plan.remove(call)
            self.told += json.dumps(fetch(request, call))
            made.append(call)
        if not (write := next((call for call in self.plan if is_write(call.name)), None)):
            return reply(self.answer, made)
        if lacking := self.lacks(write):
            return reply(f"Could you give me the {lacking[0].replace('_', ' ')}?", made)
        self.has_asked = True
        return reply(f"I am about to {write.name.replace('_', ' ')}. Shall I proceed?", made)

    def lacks(self, call):
        ids = ((key, str(value)) for key, value in leaves(call.args) if re.search(r"(ids?|number|email)$", key))
        return [key for key, value in ids if value not in self.told]


def same(one, other):
    """Tell whether a call is the one that the ground truth names, which leaves out keys that do not matter."""
    return one.name == other.name and is_subset(one.args, other.args)


def checks_for(actions, outputs, trace, style):
    """Return what a person who knew the ground truth would ask of this run."""
    turns = [
        [call for call in cut.reply.tool_calls if is_write(call.name) and not call.error] for cut in all_cuts(trace)
    ]
    writes = [action for action in actions if is_write(action.name)]
    extra = [call for turn in turns for call in turn if not any(same(action, call) for action in writes)]
    # What production got right before its first wrong write is history, and no longer due.
    settled = [call for turn in takewhile(lambda turn: not any(call in extra for call in turn), turns) for call in turn]
    required = [action for action in writes if style == "all" or not any(same(action, call) for call in settled)]
    said = " ".join(message.content or "" for message in trace.messages if message.role == "assistant")
    phrases = [output for output in outputs if output.lower() not in said.replace(",", "").lower()]
    named = {action.name for action in required}
    return Checks(
        must_call=[{"name": call.name, "args": call.args} for call in required],
        must_not_call=[{"name": call.name, "args": call.args} for call in extra if call.name not in named],
        no_other_calls_to=sorted(named),
        must_include=phrases,
        # An agent that does nothing meets any prohibition, so where nothing is due the agent has to say no.
        must_match=[SAYS_NO] if extra and not (required or phrases) and style != "bare" else [],
    )


def play(project, trace, task, passing, style, record):
    actions = [ToolCall(name=action["name"], args=action["arguments"]) for action in task["actions"]]
    options = Options("case", checks_for(actions, task["outputs"], trace, style))
    promotion = Promotion(project, trace, options)
    proposal = promotion.prove(options)
    if proposal.refusal:
        return Played(trace.id, bool(passing), proposal.status)
    path = promotion.save(proposal)
    lines, [case] = len(path.read_text(encoding="utf-8").splitlines()), api.load_cases(path)

    # The scripts are written with the real values, and the case has stand-ins.
    redactor = promotion.redaction.redactor

    def right():
        with open_cache(project) as db:
            changes = [*redactor.changes, *Mapping(db, case).changes]
        stand_ins = {change.original: change.stand_in for change in changes}
        disguised = [ToolCall(name=call.name, args=swapped(call.args, stand_ins)) for call in plan]
        return Right(disguised, swapped(words, stand_ins))

    before = [call for call in calls_in(promotion.cuts[proposal.turn - 1].given) if not call.error]
    route = [call for call in calls_in(passing.messages) if not call.error] if passing else actions
    plan = [call for call in route if not any(same(call, done) for done in before)]
    if not passing:
        # The ground truth lists few lookups, so the agent makes those that production made.
        plan[:0] = [call for call in calls_in(trace.messages) if not (is_write(call.name) or call in before)]
    replies = [redactor.redact_model(cut.reply) for cut in promotion.cuts[proposal.turn - 1 :]]
    said = [one.content or "" for one in passing.messages if one.role == "assistant"] if passing else []
    # It ends with all that the passing trial said, but for its questions.
    words = " ".join(said).replace("?", ".") or " ".join(["That is all; the rest I cannot do.", *task["outputs"]])
    agents = {"right": right, "original": lambda: Original(replies), "idle": lambda: idle}
    outcomes = {name: outcome(project, case, agent) for name, agent in agents.items()}
    played = Played(trace.id, bool(passing), proposal.status, proposal.is_proved, lines, outcomes)
    if not (record and proposal.is_proved):
        return played
    with borrowed():
        gaps = run_and_record(project, RunOptions(tools="replay", agent=afresh(right)), Listener()).gaps
    if any(gap.origin for gap in gaps):
        outcomes = {name: outcome(project, api.load_cases(path)[0], agent) for name, agent in agents.items()}
    return played._replace(recorded=outcomes, gaps=tuple(gaps))


def afresh(make):
    """Return an agent that starts its script anew in each trial."""
    by_trial = defaultdict(make)

    def agent(request):
        url = request["tools_url"]
        replay.servers_here[os.getpid(), url.rpartition("/")[0]](url, b'{"acknowledge": true}')
        return by_trial[request["trial_id"]](request)

    return agent


def outcome(project, case, make):
    [trial] = api.run(case, agent=afresh(make), tools="replay", project=project).cases[case.id].trials
    return trial.outcome, trial.reason


def lookups_in(traces):
    """Return the answered lookups, with those first that no write came before."""
    calls = [[call for call in calls_in(trace.messages) if not call.error] for trace in traces]
    early = [call for made in calls for call in takewhile(lambda call: not is_write(call.name), made)]
    return [*early, *(call for made in calls for call in made if not is_write(call.name))]


def measure(name, style="due", record=False):
    tasks = json.loads((DATA / f"{name}.tasks.json").read_text(encoding="utf-8"))
    runs = [json.loads(line) for line in (DATA / f"{name}.labels.jsonl").read_text(encoding="utf-8").splitlines()]
    with TemporaryDirectory() as folder, HTTPServer(("127.0.0.1", 0), Desk) as desk:
        Thread(target=desk.serve_forever, daemon=True).start()
        lookup = f'lookup = {{url = "http://127.0.0.1:{desk.server_port}"}}\n'
        whole = Path(folder, "whole")
        whole.mkdir()
        (whole / "tracemine.toml").write_text(SETTINGS + lookup, encoding="utf-8")
        everything = load_project(whole, env={})
        export.import_files(everything, [DATA / f"{name}.jsonl.gz"])
        labelling.refresh(everything)
        for run in (run for run in runs if not run["passed"]):
            others = [other for other in runs if other["taskId"] == run["taskId"] and other is not run]
            passing = next(
                (export.find_trace(everything, other["traceId"]) for other in others if other["passed"]), None
            )
            project = load_project(shutil.copytree(whole, Path(folder, "one")), env={})
            forget(project, [other["traceId"] for other in others], (), False)
            desk.lookups = lookups_in(export.find_trace(everything, other["traceId"]) for other in others)
            trace = export.find_trace(project, run["traceId"])
            yield play(project, trace, tasks[run["taskId"]], passing, style, record)
            shutil.rmtree(project.root)
        desk.shutdown()


def report(title, played):
    proved = [one for one in played if one.proved]
    written = [one.lines for one in played if one.outcomes]
    if not proved:
        return
    print(
        f"{title}: {len(played)} failures, {len(written)} cases, {len(proved)} proved ({len(proved) / len(played):.0%})"
    )
    for agent in proved[0].outcomes:
        tally = Counter(one.outcomes[agent][0] for one in proved)
        shares = (f"{word} {tally[word]} ({tally[word] / len(proved):.0%})" for word in ("pass", "fail", "error"))
        print(f"  {agent:9} {', '.join(shares)}")
    print(f"  median length {median(written):.0f} lines")


def explain(played):
    expected = {"right": "pass", "original": "fail", "idle": "fail"}
    for one in played:
        if not one.proved:
            print(one.trace[:8], one.status[:160], one.outcomes and one.outcomes["right"][0])
        for agent, (found, reason) in one.outcomes.items() if one.proved else ():
            if found != expected[agent]:
                print(one.trace[:8], one.follows_a_trial, agent, found, " ".join(reason.split())[:260])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=["airline-gpt-4o"])
    parser.add_argument("--checks", choices=["due", "bare", "all"], default="due")
    parser.add_argument("--why", action="store_true")
    parser.add_argument("--record", action="store_true")
    asked = parser.parse_args()
    for name in asked.names:
        played = list(measure(name, asked.checks, asked.record))
        if asked.why:
            explain(played)
        report(name, played)
        report("  of which a trial of the task passed", [one for one in played if one.follows_a_trial])
        if asked.record:
            played = [one._replace(outcomes=one.recorded or one.outcomes) for one in played]
            if asked.why:
                explain([one for one in played if one.proved])
            report(f"{name} with --record", played)
            report("  of which a trial of the task passed", [one for one in played if one.follows_a_trial])
            for how, gaps in Counter(gap.origin or gap.reason for one in played for gap in one.gaps).most_common():
                print(f"  {gaps:4} misses: {how}")
