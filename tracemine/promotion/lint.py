"""Checking golden/ offline: the schema, leaks, proofs, the holdout, and what was weakened since a commit."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

from tracemine.agents.evidence import proof_verdicts, untried
from tracemine.cases import proof
from tracemine.cases.case import HOLDOUT, Case, has_tag
from tracemine.cases.files import CaseFile, Problem, is_json, is_jsonl, read_cases
from tracemine.cases.prompts import prompt_files, prompt_path
from tracemine.cases.writing import DRAFT_SUFFIX, update_case
from tracemine.cases.yaml_text import line_of
from tracemine.config import Project
from tracemine.models.run import Verdict
from tracemine.promotion.advice import wording
from tracemine.promotion.borrowing import is_recorded
from tracemine.promotion.leaks import Leak, find_leaks
from tracemine.promotion.loosening import loosenings
from tracemine.promotion.needs import still_missing
from tracemine.promotion.prompt import prompt_leaks
from tracemine.promotion.vetting import release_cleared
from tracemine.redact import without_secrets
from tracemine.text import count, read_text

Level = Literal["error", "warning"]

_PROVE = "run `tracemine lint --prove`"
_COMMENT = re.compile(r"(?:^ *#|[ \t]# )(.*)", re.MULTILINE)
_KINDS = {"person": "name", "email": "e-mail address", "phone": "phone number", "custom": "value that [redact] names"}
_TELLING = 12
"""How many words make two equal openings one conversation, rather than two people who said hello."""


class Finding(NamedTuple):
    level: Level
    problem: Problem


@dataclass(frozen=True)
class Report:
    cases: int
    findings: list[Finding]

    def count(self, level: Level) -> int:
        return sum(finding.level == level for finding in self.findings)


def lint(project: Project, paths: Sequence[Path] = (), against: str | None = None, *, prove: bool = False) -> Report:
    """Return what is wrong with the cases at the paths, or in golden/. No message quotes a leaked value."""
    paths = paths or ([project.golden] if project.golden.exists() else [])
    refuted = list(_prove_rubrics(project, paths)) if prove else []
    release_cleared(project.golden)
    entries, faults = read_cases(paths)
    # The project's own keys may have a shape that no detector knows.
    values = list(project.env.values())
    keys = [key for key, left in zip(values, without_secrets(values, project.env), strict=True) if left != key]
    errors = [*faults, *refuted, *_shared_with_holdout(entries)]
    findings = [Finding("error", problem) for problem in errors]
    for is_loss, problem in loosenings(project, against) if against else ():
        findings.append(Finding("error" if is_loss else "warning", problem))
    for path, group in groupby(entries, key=lambda entry: entry.path):
        in_file = list(group)
        findings += _leaks(project, keys, path, in_file)
        findings += [
            Finding(level, _at(e, key, text)) for e in in_file for level, key, text in _faults(project, e.case)
        ]
        findings += [Finding("warning", problem) for problem in _without_evidence(in_file)]
    for draft in (draft for path in paths for draft in sorted(path.rglob(f"*{DRAFT_SUFFIX}"))):
        findings.append(Finding("warning", Problem(draft, 1, "a draft, which never runs; finish it, then rename it")))
        findings += _leaks(project, keys, draft, read_cases([draft])[0])
    findings += _prompt_faults(project, keys, entries, is_all=list(paths) == [project.golden] and not faults)
    return Report(len(entries), sorted(dict.fromkeys(findings), key=lambda finding: finding.problem[:2]))


def _prove_rubrics(project: Project, paths: Sequence[Path]) -> Iterator[Problem]:
    """Show the judge each rubric that has no current proof, record those that it proves, and yield the others."""
    from tracemine.promotion.building import judge_rubric, with_rubric_proof

    for entry in read_cases(paths)[0]:
        case, good = entry.case, not entry.case.counterexample
        if not case.rubric or not proof.evidence(case) or (case.proof and case.proof.rubric == proof.rubric_hash(case)):
            continue
        # The judge is shown what a case holds as it is, so a leak is dealt with first.
        if any(leak.certain for leak in find_leaks(project.settings.redact, case)):
            continue
        verdicts = judge_rubric(project, case)
        if proof.holds(verdicts, good):
            update_case(entry, with_rubric_proof(case, verdicts))
        elif not good and proof.holds(proof_verdicts(project, case), good):
            update_case(entry, case.model_copy(update={"proof": None}))
        else:
            finding = "fails the example" if good else "passes the counterexample"
            yield _at(entry, "rubric", f"the judge {finding} on this rubric; reword it")


def _faults(project: Project, case: Case) -> Iterator[tuple[Level, str, str]]:
    """Yield each fault with the key that it is about."""
    yield from _proof_faults(project, case)
    for clash in filter(None, map(proof.contradiction, case.parts)):
        yield "error", "id", f"no reply can pass, since the checks forbid what they require ({clash})"
    for name in {name for part in case.parts for name in part.custom} - project.settings.checks.keys():
        yield "error", "custom", f"no custom check is called {name}; define it under [checks] in tracemine.toml"
    for reason in still_missing(project, case):
        yield "warning", "proof", f"unproven: {reason}"
    for want in case.must_call if case.tools else ():
        if not is_recorded(want, case.tools):
            yield "warning", "must_call", f"no result is recorded for {want.name}, so a replay misses; add one to tools"


def _proof_faults(project: Project, case: Case) -> Iterator[tuple[Level, str, str]]:
    on_example = proof_verdicts(project, case, case.example) if case.example else []
    on_bug = proof_verdicts(project, case) if case.counterexample else []
    for verdict in on_example:
        if verdict.outcome == "fail":
            yield "error", verdict.check, f"the checks fail the example ({verdict.reason}); correct one or the other"
    for verdict in (*on_example, *on_bug):
        if (verdict.check, verdict.outcome) == ("custom", "error"):
            yield "warning", "custom", without_secrets(verdict.reason, project.env)
    caught = proof.holds(on_bug, good=False)
    if case.rubric and case.proof and case.proof.rubric:
        if case.proof.rubric != proof.rubric_hash(case):
            yield "error", "rubric", f"the rubric or its evidence changed since the judge proved it; {_PROVE}"
    elif case.counterexample and not caught:
        yield _uncaught(case, on_bug)
    elif case.rubric and case.example and not case.counterexample:
        yield "warning", "rubric", f"unproven: no judge has seen the rubric; {_PROVE}"


def _uncaught(case: Case, found: Sequence[Verdict]) -> tuple[Level, str, str]:
    # A promoted case that is not marked unproven was saved because its deterministic checks failed.
    was_proved = case.source and not (case.proof and case.proof.unproven)
    if case.rubric and not was_proved:
        return "warning", "rubric", f"unproven: no judge has seen the rubric; {_PROVE}"
    unknown = untried(case, [verdict for verdict in found if verdict.outcome != "error"])
    elsewhere = case.expect_state is not None or unknown or any(part.named_checks for part in case.parts[1:])
    if elsewhere and not was_proved:
        return "warning", "counterexample", "unproven: only a run could tell whether the checks fail the counterexample"
    advice = f"restore a check that it breaks{f', or {_PROVE}' if case.rubric else ''}"
    return "error", "counterexample", f"the checks pass the counterexample, so the proof does not hold; {advice}"


def _without_evidence(in_file: Sequence[CaseFile]) -> Iterator[Problem]:
    """Yield one warning for a file, however many cases it has."""
    if bare := [entry for entry in in_file if not proof.evidence(entry.case)]:
        first, others = bare[0], count(len(bare) - 1, "other case")
        subject = f"{first.case.id} and {others} have" if bare[1:] else f"{first.case.id} has"
        yield Problem(first.path, first.line, f"unproven: {subject} no counterexample; add a reply that should fail")


def _leaks(project: Project, keys: Sequence[str], path: Path, in_file: Sequence[CaseFile]) -> Iterator[Finding]:
    text = read_text(path)
    lines = list(enumerate(text.split("\n"), 1))
    secrets = [key for key in keys if key in text]
    for number in (number for number, line in lines if any(secret in line for secret in secrets)):
        yield Finding("error", Problem(path, number, "holds one of this project's secrets; remove it"))
    for entry in (entry for entry in in_file if entry.case.review):
        text_of_list = f"{count(len(entry.case.review), 'value')} may be personal; look with `tracemine vet`"
        yield Finding("error", _at(entry, "review", text_of_list))
    for case, _, start in in_file:
        comments = [] if is_json(path) else _COMMENT.findall(text)
        for leak in _leaks_in(project, case, comments):
            yield _leak(leak, case.id, path, [] if is_jsonl(path) else lines, start)


def _leak(leak: Leak, holder: str, path: Path, lines: Sequence[tuple[int, str]], start: int) -> Finding:
    value, kind, certain = leak
    number = next((number for number, line in lines if value in line), start)
    advice = "remove it" if kind == "secret" else "replace it, or list it under stand_ins if it is invented"
    verb, noun = "holds" if certain else "may hold", _KINDS.get(kind, kind.replace("_", " "))
    return Finding(
        "error" if certain else "warning", Problem(path, number, f"{holder}: {verb} a real {noun}; {advice}")
    )


def _prompt_faults(
    project: Project, keys: Sequence[str], entries: Sequence[CaseFile], *, is_all: bool
) -> Iterator[Finding]:
    cases = [entry.case for entry in entries]
    for path, found in prompt_leaks(project, cases):
        if isinstance(found, str):
            yield Finding("error", Problem(path, 1, found))
            continue
        lines = list(enumerate(read_text(path).split("\n"), 1))
        yield from _leaks(project, keys, path, [])
        yield from (_leak(leak, "the prompt", path, lines, 1) for leak in found)
    used = {prompt_path(project.golden, case.prompt.id) for case in cases if case.prompt}
    for path in set(prompt_files(project.golden)) - used if is_all else ():
        yield Finding("warning", Problem(path, 1, "no case uses this prompt; delete it"))


def _leaks_in(project: Project, case: Case, comments: Sequence[str]) -> list[Leak]:
    """Return the leaks in a case, and in what redaction passes over: its comments, tags and source."""
    source = [case.source.project, case.source.environment] if case.source else []
    # A plain word is left out, or a tag such as "mark" would be taken for a name.
    labels = [label for label in (*case.tags, *source) if label and re.search(r"[\d@]", label)]
    notes = "\n".join([case.description or "", *comments, *labels])
    return find_leaks(project.settings.redact, case.model_copy(update={"description": notes}))


def _shared_with_holdout(entries: Sequence[CaseFile]) -> Iterator[Problem]:
    held_out = [entry for entry in entries if has_tag(entry.case.tags, HOLDOUT)]
    tuned = (entry.case for entry in entries if held_out and not has_tag(entry.case.tags, HOLDOUT))
    owners = {origin: case.id for case in tuned for origin in _origins(case)}
    for entry in held_out:
        if other := next((owners[origin] for origin in _origins(entry.case) if origin in owners), None):
            text = f"a holdout from the same conversation as {other}, which is not one; tag both or neither"
            yield _at(entry, "tags", text)


def _origins(case: Case) -> list[tuple[str, str]]:
    """Return the marks of a case's conversation: its trace, its session, and how it opens."""
    origins = []
    if case.source:
        origins.append(("trace", case.source.trace_id))
        origins += [("session", case.source.session_id)] if case.source.session_id else []
    opening = wording(case, next((said.content for said in case.given if said.role == "user"), None))
    if len(opening) >= _TELLING:
        origins.append(("opening", " ".join(opening)))
    return origins


def _at(entry: CaseFile, key: str, message: str) -> Problem:
    line = entry.line if is_json(entry.path) else line_of(read_text(entry.path), (key,))
    return Problem(entry.path, line, f"{entry.case.id}: {message}")
