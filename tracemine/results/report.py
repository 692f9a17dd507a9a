"""A run as HTML, Markdown or JUnit. Whatever a live tool or the agent added is redacted once, for all formats."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tracemine.cases.baseline import read_baseline
from tracemine.cases.case import Case
from tracemine.cases.results import CaseResult, TrialResult
from tracemine.config import Project
from tracemine.langfuse_api import ids
from tracemine.models.conversation import Message
from tracemine.models.run import Trial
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
from tracemine.results.redacting import TrialRedactor, shown_whole
from tracemine.results.statistics import Totals
from tracemine.results.summary import (
    Summary,
    fault_words,
    figures,
    first_fault,
    gate_outcome,
    gate_words,
    passes,
    remarks,
    seconds,
    standing,
    subject,
    summarise,
)
from tracemine.store import outbox, results, runs
from tracemine.store.database import open_database
from tracemine.text import as_text, count, excerpt, printable

Format = Literal["html", "markdown", "junit"]

_TREND_RUNS = 30
_MOST_ROWS = 50


class ShownTrial(NamedTuple):
    result: TrialResult
    link: str | None
    played: Trial | None = None
    """Redacted, if the format shows conversations and has room for this one."""


class ShownCase(NamedTuple):
    id: str
    result: CaseResult
    trials: list[ShownTrial]
    description: str | None = None
    history: Sequence[Message] = ()


@dataclass(frozen=True)
class Contents:
    summary: Summary
    """With its reasons redacted."""
    cases: list[ShownCase]
    """The worst come first."""
    trend: History
    comparison: Comparison | None
    """With the baseline, unless there is none or it is this run, and then with the run before."""
    setup: dict[str, str]


def write(project: Project, reference: str | None, form: Format, *, all_reasons: bool) -> tuple[str, Summary]:
    """Return a run's report and its summary. Redacting is most of the work, so only what is shown is redacted."""
    redactor = TrialRedactor(project)
    with open_database(project.state, "history") as db:
        run_id = results.find_run(db, reference)
        summary = summarise(project, run_id, None if all_reasons or form != "markdown" else _MOST_ROWS)
        summary = replace(summary, totals=Totals(sorted(summary.totals.cases, key=standing)))
        cases, trend = runs.get_cases(db, run_id), history(project, _TREND_RUNS, until=run_id)
        earlier = None
        if (baseline := read_baseline(project.golden)) and baseline.run_id != run_id:
            earlier = baseline_side(baseline)
        elif len(trend.points) > 1:
            earlier = side_named(project, db, trend.points[-2].run.id)
        setup = _setup(redactor, summary, cases.values(), runs.each_trial(db, run_id))
        wanted = _worth_reading(summary, cases, runs.trial_sizes(db, run_id)) if form == "html" else ()
        played = {key: redactor.stored(db, run_id, *key) for key in shown_whole(wanted)}
    comparison = compare_sides(earlier, run_side(summary.run, cases, summary.totals.cases)) if earlier else None
    links, shown = trial_links(project, run_id), []
    for result in summary.totals.cases:
        keyed = (((result.id, one.number), one) for one in result.trials)
        trials = [ShownTrial(one, links.get(key), played.get(key)) for key, one in keyed]
        case = redactor.case(cases[result.id]) if any(trial.played for trial in trials) else None
        story = (case.description, case.history) if case else (None, ())
        shown.append(ShownCase(result.id, result, trials, *story))
    render = {"html": as_html, "markdown": as_markdown, "junit": as_junit}[form]
    return render(Contents(summary, shown, trend, comparison, setup)), summary


def as_html(contents: Contents) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    pages = Environment(
        loader=PackageLoader("tracemine.results"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["text"] = as_text
    of_a_run = (conclusion, count, figures, flips, gate_outcome, gate_words, passes, subject, unpaired)
    pages.globals |= {word.__name__: word for word in (*of_a_run, first_fault, remarks, seconds)}
    pages.globals["quote"] = shlex.quote
    sections = {kind.name.lower(): list(cases) for kind, cases in groupby(contents.cases, lambda c: standing(c.result))}
    faults = (first_fault(case.result) for case in contents.cases if not (case.result.passed or case.result.set_aside))
    repeated = [pair for pair in Counter(fault.reason for fault in faults if fault).most_common(3) if pair[1] > 2]
    changes = {case: way for way, case, _ in flips(contents.comparison)} if contents.comparison else {}
    changes |= dict.fromkeys(contents.summary.now_passing, "fixed")
    page = pages.get_template("report.html")
    return printable(page.render(**vars(contents), sections=sections, repeated=repeated, changes=changes)) + "\n"


def as_markdown(contents: Contents) -> str:
    summary, totals = contents.summary, contents.summary.totals
    parts = [
        f"## tracemine: {passes(totals.tally)}",
        f"**The gate {literal(gate_words(summary))}.**",
        table(("Figure", "Value"), [(name, literal(value)) for name, value in figures(totals)]),
    ]
    faults = [
        (
            fault.outcome.upper(),
            f"[{literal(case)}]({link})" if (link := trials[fault.number - 1].link) else literal(case),
            literal(excerpt(fault_words(fault), 300) + remarks(result)),
        )
        for case, result, trials, *_ in contents.cases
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
    blocking = set(contents.summary.gate.blocking)
    for case, result, trials, *_ in contents.cases:
        taken = sum(trial.seconds or 0 for trial in result.trials)
        test = SubElement(suite, "testcase", classname="tracemine", name=case, time=f"{taken:.3f}")
        if not result.passed and (fault := first_fault(result)):
            # A skipped test reads as green, which an error never does, even where the gate excuses it.
            is_skipped = case not in blocking and not result.errors
            tag = "skipped" if is_skipped else "error" if result.set_aside or result.outcome == "error" else "failure"
            allowed = "allowed by the gate: " if is_skipped and not result.set_aside else ""
            detail = SubElement(test, tag, message=allowed + excerpt(fault_words(fault), 300) + remarks(result))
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


def _worth_reading(
    summary: Summary, cases: Mapping[str, Case], sizes: Mapping[tuple[str, int], int]
) -> Iterator[tuple[tuple[str, int], int]]:
    """Yield the trials that ran, with their sizes: the one that explains each fault, then other faults, then passes."""
    ranked = []
    for case in summary.totals.cases:
        fault, earlier = first_fault(case), sum(len(message.model_dump_json()) for message in cases[case.id].history)
        ranked += [(one is not fault, one.outcome == "pass", (case.id, one.number), earlier) for one in case.trials]
    ranked.sort(key=lambda row: row[:2])
    return ((key, sizes[key] + earlier) for *_, key, earlier in ranked if key in sizes)


def _setup(redactor: TrialRedactor, summary: Summary, cases: Iterable[Case], trials: Iterable[Trial]) -> dict[str, str]:
    from importlib.metadata import version

    run, options = summary.run, summary.run.options
    models, prompts, judges = [], [], []
    for trial in trials:
        if trial.reply:
            models.append(trial.reply.model)
            prompts.append(trial.reply.prompt_version)
        judges += [(verdict.graded_by, verdict.judge_version) for verdict in trial.verdicts if verdict.judge_version]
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
        "Agent model": [*map(redactor.name, models), run.agent_model],
        "Tested": [options.prompt and f"the prompt {options.prompt.name} in tracemine's own tool loop, not the agent"],
        "Prompt version": list(map(redactor.name, prompts)),
        "Budgets": sorted(budgets),
        "Checks": [f"tracemine {version('tracemine')}"],
        "Judge": [judge for judge, _ in judges] + [f"version {number}" for _, number in judges],
    }
    return {name: ", ".join(dict.fromkeys(filter(None, values))) for name, values in facts.items() if any(values)}
