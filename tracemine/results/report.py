"""A run as HTML, Markdown or JUnit. Whatever a live tool or the agent added is redacted once, for all formats."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from jinja2 import Environment, PackageLoader, StrictUndefined

from tracemine.cases.baseline import read_baseline
from tracemine.cases.case import Case
from tracemine.cases.results import CaseResult, TrialResult
from tracemine.config import Project
from tracemine.langfuse_api import ids
from tracemine.models.conversation import Message
from tracemine.models.run import Trial, Verdict
from tracemine.results.compare import (
    Comparison,
    baseline_side,
    compare_sides,
    conclusion,
    flips,
    run_side,
    side_named,
    unpaired,
)
from tracemine.results.history import History, history
from tracemine.results.redacting import TrialRedactor
from tracemine.results.statistics import Totals
from tracemine.results.summary import (
    Summary,
    fault_words,
    figures,
    first_fault,
    gate_outcome,
    gate_words,
    model,
    remarks,
    seconds,
    summarise,
)
from tracemine.store import outbox, results, runs
from tracemine.store.database import open_database
from tracemine.text import as_text, excerpt, printable

_TREND_RUNS = 30

_MOST_ROWS = 50


class ShownTrial(NamedTuple):
    result: TrialResult
    link: str | None
    messages: Sequence[Message] = ()
    verdicts: Sequence[Verdict] = ()
    state: Any = None


class ShownCase(NamedTuple):
    case: Case
    result: CaseResult
    trials: list[ShownTrial]


@dataclass(frozen=True)
class Contents:
    summary: Summary
    """With its reasons redacted."""
    cases: list[ShownCase]
    """Those that did not pass come first."""
    trend: History
    comparison: Comparison | None
    """With the baseline, unless there is none or it is this run, and then with the run before."""
    setup: dict[str, str]


def gather(project: Project, reference: str | None, *, conversations: bool) -> Contents:
    """Redacting is most of the work, so a format that shows no conversations does not ask for them."""
    with open_database(project.state, "history") as db:
        run_id = results.find_run(db, reference)
        cases, trials = runs.get_cases(db, run_id), runs.get_trials(db, run_id)
        summary, trend = summarise(project, run_id), history(project, _TREND_RUNS, until=run_id)
        earlier = None
        if (baseline := read_baseline(project.golden)) and baseline.run_id != run_id:
            earlier = baseline_side(baseline)
        elif len(trend.points) > 1:
            earlier = side_named(project, db, trend.points[-2].run.id)
    comparison = compare_sides(earlier, run_side(summary.run, cases, summary.totals.cases)) if earlier else None
    redactor = TrialRedactor(project)
    worded = (trial for trial in trials if conversations or trial.reason)
    redacted = (redactor.trial(cases[trial.case_id], trial) for trial in worded)
    played = {(one.case_id, one.number): (one.messages, one.verdicts, one.state_after) for one in redacted}
    links, shown = trial_links(project, run_id), []
    for result in sorted(summary.totals.cases, key=lambda result: result.tally.rate):
        keyed = (((result.id, one.number), one) for one in result.trials)
        its_trials = [ShownTrial(one, links.get(key), *played.get(key, ())) for key, one in keyed]
        shown.append(ShownCase(cases[result.id], result, its_trials))
    summary = replace(summary, totals=Totals([case.result for case in shown]))
    return Contents(summary, shown, trend, comparison, _setup(redactor, summary, list(cases.values()), trials))


def as_html(contents: Contents) -> str:
    pages = Environment(
        loader=PackageLoader("tracemine.results"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["text"] = as_text
    words = (
        conclusion,
        flips,
        unpaired,
        fault_words,
        figures,
        first_fault,
        gate_outcome,
        gate_words,
        model,
        remarks,
        seconds,
    )
    pages.globals |= {word.__name__: word for word in words}
    return printable(pages.get_template("report.html").render(**vars(contents))) + "\n"


def as_markdown(contents: Contents) -> str:
    summary, totals = contents.summary, contents.summary.totals
    parts = [
        f"## tracemine: {totals.tally} pass ({totals.tally.rate:.1%})",
        f"**The gate {literal(gate_words(summary))}.**",
        table(("Figure", "Value"), [(name, literal(value)) for name, value in figures(totals)]),
    ]
    faults = [
        (
            fault.outcome.upper(),
            f"[{literal(case.id)}]({link})" if (link := trials[fault.number - 1].link) else literal(case.id),
            literal(excerpt(fault_words(fault), 300) + remarks(result)),
        )
        for case, result, trials in contents.cases
        if (fault := first_fault(result))
    ]
    if faults:
        parts += ["### What did not pass", table(("Outcome", "Case", "Why"), faults)]
    if compared := contents.comparison:
        parts += [f"### Since {literal(compared.a)}", conclusion(compared)]
        if changes := [(way, literal(case), counts) for way, case, counts in flips(compared)]:
            parts.append(table(("Change", "Case", "Passes"), changes))
        parts += [f"Not paired, {why}: {literal(ids)}" for why, ids in unpaired(compared)]
    setup = [(name, literal(excerpt(value, 300))) for name, value in contents.setup.items()]
    return "\n\n".join([*parts, "### What was run", table(("Setting", "Value"), setup)]) + "\n"


def literal(text: str) -> str:
    """Return Markdown that shows the text on one line, and cannot become a tag, a link, a mention or a new cell."""
    line = " ".join(printable(text).split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    line = re.sub(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)
    # A comment breaks up what GitHub would link or notify.
    return re.sub(r"@(?=\w)|:(?=//)|www(?=\.)", r"\g<0><!---->", line)


def table(header: Sequence[str], rows: Sequence[Iterable[str]]) -> str:
    """Return a table of cells that are Markdown already."""
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows[:_MOST_ROWS])]
    return "\n".join(lines) + (f"\n\nAnd {len(rows) - _MOST_ROWS:,} more." if len(rows) > _MOST_ROWS else "")


def as_junit(contents: Contents) -> str:
    root = Element("testsuites")
    started = f"{contents.summary.run.started_at:%Y-%m-%dT%H:%M:%S}"
    suite = SubElement(root, "testsuite", name="tracemine", timestamp=started)
    for case, result, trials in contents.cases:
        taken = sum(trial.seconds or 0 for trial in result.trials)
        test = SubElement(suite, "testcase", classname="tracemine", name=case.id, time=f"{taken:.3f}")
        if not result.passed and (fault := first_fault(result)):
            # A skipped test reads as green, which an error never does, even where the gate excuses it.
            is_skipped = result.set_aside and not result.errors
            tag = "skipped" if is_skipped else "error" if result.set_aside or result.outcome == "error" else "failure"
            detail = SubElement(test, tag, message=excerpt(fault_words(fault), 300) + remarks(result))
            detail.text = "\n".join(
                f"trial {trial.result.number}: {fault_words(trial.result)} {trial.link or ''}".rstrip()
                for trial in trials
                if trial.result.outcome != "pass"
            )
    if contents.summary.gate.doubts:
        test = SubElement(suite, "testcase", classname="tracemine", name="the gate")
        SubElement(test, "error", message=gate_words(contents.summary))
    suite.set("tests", str(len(suite)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{printable(tostring(root, encoding="unicode"))}\n'


def trial_links(project: Project, run_id: str) -> dict[tuple[str, int], str]:
    """Return the page in Langfuse of each delivered trial, by case and number. It asks no server."""
    with open_database(project.state, "history") as db:
        traces = outbox.delivered_traces(db, run_id)
    return {tuple(json.loads(body)): ids.trace_url(url, trace_id, home) for trace_id, body, url, home in traces}


def _setup(redactor: TrialRedactor, summary: Summary, cases: list[Case], trials: list[Trial]) -> dict[str, str]:
    from importlib.metadata import version

    run, options = summary.run, summary.run.options
    replies = [trial.reply for trial in trials if trial.reply]
    judged = [verdict for trial in trials for verdict in trial.verdicts if verdict.judge_version]
    budgets = [
        f"{key} {value}"
        for case in cases
        for key, value in (
            ("max_tool_calls", case.tool_budget),
            ("max_cost", case.max_cost),
            ("max_seconds", case.max_seconds),
        )
        if value is not None
    ]
    facts: dict[str, list[Any]] = {
        "Run": [run.id, None if run.finished_at else "unfinished"],
        "Commit": [run.git_sha, "with uncommitted changes" if run.dirty else None],
        "Set": list(options.tags),
        "Left out": [f"{case} ({why})" for case, why in options.excluded.items()],
        "Regrades": [options.regrade],
        "Tools": [options.tools],
        "Agent model": [redactor.name(reply.model) for reply in replies] + [run.agent_model],
        "Tested": [options.prompt and f"the prompt {options.prompt.name} in tracemine's own tool loop, not the agent"],
        "Prompt version": [redactor.name(reply.prompt_version) for reply in replies],
        "Budgets": sorted(budgets),
        "Checks": [f"tracemine {version('tracemine')}"],
        "Judge": [verdict.graded_by for verdict in judged] + [f"version {verdict.judge_version}" for verdict in judged],
    }
    return {name: ", ".join(dict.fromkeys(filter(None, values))) for name, values in facts.items() if any(values)}
