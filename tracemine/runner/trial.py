"""Taking one trial from its transcript to a stored verdict."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from tracemine.agents.command import CommandConnection
from tracemine.agents.connection import CallError, ExitError, parse_json, quoted
from tracemine.agents.evidence import custom_verdict, try_on
from tracemine.agents.printed import objects, without
from tracemine.cases.case import Case, credit
from tracemine.checks import CHECKS
from tracemine.checks.matching import name_matches
from tracemine.langfuse_api.ids import traceparent
from tracemine.models.conversation import ToolCall, to_chat
from tracemine.models.run import ERROR, Trial, Verdict, final_verdict
from tracemine.privacy.secrets import REMOVED
from tracemine.runner import grade
from tracemine.runner.grade import Section, Transcript, check_section, undecided
from tracemine.runner.harness import Harness
from tracemine.runner.recorder import Recorder

_FORBID_WORDS = {key for key, check in CHECKS.items() if check.forbids and check.kind == "answer"}


class TrialJob:
    """A job for the pool. Each subclass comes by the transcript in its own way."""

    is_watched = False
    """A late call could still change its verdict."""

    def __init__(self, harness: Harness, recorder: Recorder, case: Case, number: int) -> None:
        self.harness, self.recorder, self.case, self.number = harness, recorder, case, number
        self.trial_id = f"{recorder.run.id}-{case.id}-{number}"
        self.traceparent = traceparent(recorder.run.id, case.id, number)
        self.started_at = datetime.now(UTC)
        self.transcript = Transcript()
        self.custom_verdicts: list[Verdict] = []

    def run(self) -> None:
        self.conclude()

    def give_up(self, reason: str) -> None:
        self.transcript.fault = reason
        self.conclude()

    def conclude(self) -> None:
        """Grade the transcript and record the trial. A missing recording outranks the fault that it may have caused."""
        transcript = self.transcript
        sections = transcript.sections(self.case) if transcript.replies else []
        calls = sections[-1].reply.tool_calls if sections else ()
        if not transcript.fault and any(map(grade.is_silent, transcript.replies)):
            transcript.fault = grade.NO_ANSWER
        fault = transcript.fault
        if grade.misses(calls) and (
            fault or self.missed_a_write(calls) or not grade.passes_despite_misses(sections, self.case)
        ):
            fault = grade.miss_fault(calls)
        if fault:
            self.record([verdict for section in sections for verdict in grade.already_broken(section)], fault)
            return
        verdicts = [v for section in sections for v in (*self.check(section), *self.check_custom(section))]
        if self.harness.judge and grade.for_the_judge(sections, verdicts):
            self.recorder.add(self.case, self._trial(verdicts), is_watched=self.is_watched, is_graded=False)
            if self.harness.batch:
                return
        self.judge(sections, verdicts)

    def missed_a_write(self, calls: Sequence[ToolCall]) -> bool:
        """Tell whether the agent tried to change something that the case knows nothing of."""
        if not (missed := grade.misses(calls)):
            return False
        from tracemine.traces.phrases import is_write

        tools = self.harness.project.settings.tools
        return any(
            is_write(call.name, tools) and not any(name_matches(pattern, call.name) for pattern in tools.read)
            for call in missed
        )

    def check(self, section: Section) -> list[Verdict]:
        return grade.check_section(section)

    def check_custom(self, section: Section) -> list[Verdict]:
        """Return the verdicts of the section's custom checks, calling each only once."""
        if not section.checks.custom:
            return []
        known = {verdict.criterion: verdict for verdict in self.custom_verdicts if section.owns(verdict)}
        for name in section.checks.custom:
            if name not in known:
                [known[name]] = section.label([self.ask_custom(name, section)])
                self.custom_verdicts.append(known[name])
        return [known[name] for name in section.checks.custom]

    def ask_custom(self, name: str, section: Section) -> Verdict:
        verdict = ask_check(self.harness, name, section, self.trial_id, self.traceparent)
        bug = self.case.counterexample
        if verdict.outcome == "fail" and self.case.known_failing and bug and not section.turn:
            # Asked now, since the gate reads a stored run without the user's code.
            then = try_on(self.harness.checks[name], name, self.case, bug)
            if then and then.outcome != "fail":
                return verdict.model_copy(update={"beyond_the_bug": True})
        return verdict

    def judge(self, sections: list[Section], verdicts: list[Verdict]) -> None:
        """Add the judge's verdicts, if any are due, and record the trial."""
        if judge := self.harness.judge:
            for section in grade.for_the_judge(sections, verdicts):
                verdicts = [*verdicts, *section.label(judge.grade(self.case, *section.question))]
        calls = [call for reply in self.transcript.replies for call in reply.tool_calls]
        if grade.misses(calls) and any(verdict.outcome == "fail" for verdict in verdicts):
            # With the result that it asked for, the agent might have done better.
            self.record([], grade.miss_fault(calls))
        else:
            self.record(verdicts)

    def record(self, verdicts: list[Verdict], fault: str = "") -> None:
        self.recorder.add(self.case, self._trial(verdicts, fault), is_watched=self.is_watched)

    def _trial(self, verdicts: list[Verdict], fault: str = "") -> Trial:
        outcome, graded_by, reason = final_verdict(verdicts) if verdicts else ("error", ERROR, fault)
        return Trial(
            run_id=self.recorder.run.id,
            case_id=self.case.id,
            number=self.number,
            started_at=self.started_at,
            outcome=outcome,
            graded_by=graded_by,
            reason=reason,
            verdicts=tuple(verdicts),
            credit=credit(self.case, verdicts),
            **self.transcript.as_fields(),
        )


class Judging(TrialJob):
    """A trial that was played and checked, and waits for the judge."""

    is_watched = True
    """The run may still be listening for its late calls."""

    def __init__(self, harness: Harness, recorder: Recorder, case: Case, played: Trial) -> None:
        super().__init__(harness, recorder, case, played.number)
        self.started_at, self.transcript = played.started_at, Transcript.of(played)
        self.sections, self.verdicts = self.transcript.sections(case), list(played.verdicts)

    def run(self) -> None:
        self.judge(self.sections, self.verdicts)


class Regrading(TrialJob):
    """A trial of an earlier run, under today's version of its case."""

    def __init__(self, harness: Harness, recorder: Recorder, case: Case, number: int, then: Case, played: Trial | None):
        super().__init__(harness, recorder, case, number)
        self._blanked = (then, played) if played and has_blanks(played) else None
        if played is None:
            self.transcript.fault = "the earlier run never finished this trial, so there is no answer to grade"
        elif (case.asks, case.state) != (then.asks, then.state):
            self.transcript.fault = "the case has changed what it asks since this answer was stored; run it again"
        else:
            self.transcript = Transcript.of(played, reported="tools" not in then.model_fields_set)
            # The verdict stands of a check that saw what is gone: a command's environment, or a secret.
            standing = harness.checks if self._blanked else harness.command_checks
            self.custom_verdicts = [v for v in played.verdicts if v.check == "custom" and v.criterion in standing]

    def check(self, section: Section) -> list[Verdict]:
        return list(despite_blanks(section, *self._blanked)) if self._blanked else super().check(section)

    def ask_custom(self, name: str, section: Section) -> Verdict:
        if name in self.harness.command_checks:
            return grade.undecided("custom", f"the check {name} needs the trial's environment; run it again", name)
        return super().ask_custom(name, section)


_NO = r"""["']?(false|no|fail(ed|ure)?|error)\b"""
_NOTHING = r"""["']?(0(\.0+)?|null|none|nil)(?![\w.])"""
_PASSED = r"(is_?|all_?|has_?)?pass(ed|es|ing)?|verdict"
_DENIAL = rf"""(?imx)
      (^[ \t]* | [{{(][ \t]* | ["']) ({_PASSED}) \\?["']? \s*(=>|[:=])\s* ({_NO}|{_NOTHING})
    | ["'] (ok|success|(is_?)?valid|correct|score) ["']\s*:\s* ({_NO}|{_NOTHING})
    | ["'] (result|status|outcome) ["']\s*:\s* {_NO}
    | ["'] fail(ed|ures)? ["']\s*:\s* (true|[1-9])
    | ^\{{\s* "error" \s*:\s* ["{{][^"}}]
    | ^ ["']?(false|fail|failed)["']? [ \t\r]*$
"""
"""Ways to say "it failed" other than the one that is read."""


def ask_check(harness: Harness, name: str, section: Section, trial_id: str, traceparent: str) -> Verdict:
    """Return the check's verdict, which is an error if it gives none."""
    check = harness.checks[name]
    request = {
        "output": section.reply.output,
        "tool_calls": section.reply.tool_calls,
        "messages": section.conversation if check.is_decorated else to_chat(section.conversation),
        "state_before": section.before,
        "state": section.after,
        "trial_id": trial_id,
    }
    try:
        if isinstance(check, CommandConnection):
            passed, reason = _read_printed(check.run(request, traceparent)[0])
        else:
            passed, reason = _read(check.send(request, traceparent))
    except ExitError as error:
        passed, reason = False, str(error)
    except CallError as error:
        return undecided("custom", f"{check.role} {error}", name)
    return custom_verdict(name, passed, reason)


def _read(data: bytes) -> tuple[bool, Any]:
    try:
        answer = parse_json(data)
    except CallError:
        answer = None
    passed, reason = (answer.get("passed"), answer.get("reason")) if isinstance(answer, dict) else (answer, None)
    if isinstance(passed, bool):
        return passed, reason
    raise _unreadable(data)


def _read_printed(output: bytes) -> tuple[bool, Any]:
    """Return the verdict of a command that exited with 0, which is a pass unless what it printed casts doubt on it."""
    if output.strip() == b"false":
        return False, None
    found = objects(output)
    verdicts = [item for item in found if isinstance(item.fields.get("passed"), bool)]
    if failed := [item for item in verdicts if not item.fields["passed"]]:
        return _read(failed[0].text.encode())
    # A log entry may tell of any failure along the way, and so may the details of a verdict.
    settled = []
    for item in found:
        judges = any(re.fullmatch(_PASSED, key.strip(), re.IGNORECASE) for key in item.fields)
        if isinstance(item.fields.get("passed"), bool) or (item.is_log and not judges):
            settled.append(item)
        elif judges and not item.is_log:
            raise _unreadable(item.text.encode())
    rest = without(output, settled)
    if denial := re.search(_DENIAL, rest):
        raise _unreadable(rest[rest.rfind("\n", 0, denial.start() + 1) + 1 :].encode())
    return _read(verdicts[-1].text.encode()) if verdicts else (True, None)


def _unreadable(data: bytes) -> CallError:
    return CallError(f'must return true, false or {{"passed": ..., "reason": ...}}, but sent {quoted(data)}')


def has_blanks(played: Trial) -> bool:
    return REMOVED in played.model_dump_json()


def despite_blanks(section: Section, then: Case, played: Trial) -> Iterator[Verdict]:
    """Yield today's verdicts. One that rests on a secret stands if its check is unchanged, and is otherwise unknown."""
    place = section.turn, section.checkpoint
    before = next((old for old in Transcript.of(played).sections(then) if (old.turn, old.checkpoint) == place), None)
    without_secrets = {verdict.check: verdict.outcome for verdict in check_section(before)} if before else {}
    stored = {verdict.check: verdict for verdict in played.verdicts if section.owns(verdict)}
    for verdict in check_section(section):
        check = verdict.check
        rests_on_one = check in stored and stored[check].outcome != without_secrets.get(check)
        may_hide = check in _FORBID_WORDS and verdict.outcome == "pass" and REMOVED in (section.reply.output or "")
        if not (rests_on_one or may_hide):
            yield verdict
        elif before and check in stored and getattr(before.checks, check) == getattr(section.checks, check):
            yield stored[check]
        else:
            yield from section.label([undecided(check, f"{check} needs a secret that was not stored; run it again")])
