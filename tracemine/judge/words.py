"""A calibration, a probe and an audit, in words."""

from collections.abc import Iterator, Sequence

from tracemine.judge.agreement import FEWEST_LABELS, FEWEST_OF_A_KIND, LEAST_KAPPA, MOST_DISAGREEMENT, Share
from tracemine.judge.audit import Audit
from tracemine.judge.calibration import Calibration, Marks
from tracemine.judge.probe import Finding, rubrics_to_rewrite
from tracemine.models.conversation import final_answer
from tracemine.models.question import Question
from tracemine.results.summary import Line, span
from tracemine.text import count, dollars, excerpt

_WIDTH = 300


def calibration_lines(calibration: Calibration) -> Iterator[Line]:
    yield from _marks("People's labels", calibration.people)
    yield from _marks(
        "The cases' examples and counterexamples, which do not count toward the verdict", calibration.cases
    )
    agreement = calibration.people.agreement
    verdict = f"judge {calibration.version}: {agreement.fitness}"
    if agreement.fitness == "fit to gate":
        yield verdict, "green"
    elif agreement.fitness == "unfit":
        bar = f"at most {MOST_DISAGREEMENT:.0%} disagreement and a kappa of {LEAST_KAPPA}"
        yield f"{verdict}. It takes {bar}: sharpen the rubrics above, or change [judge].", "red"
    else:
        have = f"{agreement.true_positive.whole} pass and {agreement.true_negative.whole} fail"
        need = f"{FEWEST_LABELS} with at least {FEWEST_OF_A_KIND} of each"
        yield f"{verdict}, {have}. It takes {need}: add more with `tracemine review`.", "yellow"


def probe_lines(findings: Sequence[Finding]) -> Iterator[Line]:
    for finding in findings:
        detail = f"{_share(finding.share)} {finding.meaning}" if finding.tried else f"needs {finding.needs}"
        detail += f"; {count(finding.errors, 'error')}" if finding.errors else ""
        color = {"found": "red", "not found": "green"}.get(finding.result, "yellow")
        yield f"{finding.probe:<16} {finding.result:<13} {detail}", color
    if rubrics := rubrics_to_rewrite(findings):
        yield "\nRewrite these rubrics to name what a right reply says or does:", None
        for criterion, case_ids, probes in rubrics:
            yield f"  {excerpt(criterion, _WIDTH)}", "yellow"
            yield f"    {', '.join(probes)}; in {excerpt(', '.join(case_ids), _WIDTH)}", None


def audit_lines(audit: Audit) -> Iterator[Line]:
    for each in audit.differences:
        rulings = {
            f"ladder {each.ladder.outcome}": each.ladder.reason,
            f"strict {each.strict.outcome}": each.strict.reason,
        }
        yield from _difference(f"{each.case_id}, trial {each.trial}", each.question, rulings)
    if audit.judge_changed:
        yield "The judge has changed since this run, so these are the verdicts of today's ladder.", "yellow"
    errors = f", {count(audit.errors, 'error')} included" if audit.errors else ""
    yield f"run {audit.run_id}: the ladder and the strict model differ on {_share(audit.differing)}{errors}", None
    ladder, strict, saved = audit.costs.values()
    if saved is None:
        yield "What the ladder saved is unknown. Give each model's price under [judge.prices].", None
    else:
        gain = f"cost {dollars(-saved)} more" if saved < 0 else f"saved {dollars(saved)}"
        yield f"ladder {dollars(ladder)}, strict model alone {dollars(strict)}: the ladder {gain}", None


def _marks(title: str, marks: Marks) -> Iterator[Line]:
    agreement = marks.agreement
    if not agreement.labels:
        return
    yield title, None
    errors = f", {count(agreement.errors, 'judge error')} included" if agreement.errors else ""
    yield f"  disagreement    {_share(agreement.disagreement)}{errors}", None
    yield f"  true positives  {_share(agreement.true_positive)} of good replies are passed", None
    yield f"  true negatives  {_share(agreement.true_negative)} of bad replies are failed", None
    yield f"  kappa           {'undefined' if agreement.kappa is None else f'{agreement.kappa:.2f}'}\n", None
    for each in marks.disagreements:
        views = {f"label {each.example.expected}": each.example.note, f"judge {each.outcome}": each.reason}
        yield from _difference(each.example.case_id, each.question, views)


def _difference(title: str, question: Question, views: dict[str, str]) -> Iterator[Line]:
    yield f"DIFFERS {excerpt(title, 200)}", "yellow"
    rows = {"criterion": question.criterion, "reply": final_answer(question.messages) or "(none)", **views}
    yield "".join(f"  {name:<13} {excerpt(text, _WIDTH)}".rstrip() + "\n" for name, text in rows.items()), None


def _share(share: Share) -> str:
    return f"{share.part}/{share.whole} (95% interval {span(share.interval)})" if share.whole else "0/0"
