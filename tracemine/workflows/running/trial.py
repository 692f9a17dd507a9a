"""Taking one trial from its transcript to a stored verdict."""

from datetime import UTC, datetime

from tracemine.langfuse_api.ids import traceparent
from tracemine.models.case import Case
from tracemine.models.run import Trial, final_verdict
from tracemine.models.verdict import ERROR, Verdict
from tracemine.workflows.running import grade
from tracemine.workflows.running.blanks import despite_blanks, has_blanks
from tracemine.workflows.running.custom import ask_check
from tracemine.workflows.running.harness import Harness
from tracemine.workflows.running.recorder import Recorder
from tracemine.workflows.running.transcript import Section, Transcript, script


class TrialJob:
    """A job for the pool. Each subclass comes by the transcript in its own way."""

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
        miss = grade.first_miss(calls)
        if not transcript.fault and any(map(grade.is_silent, transcript.replies)):
            transcript.fault = grade.NO_ANSWER
        if fault := transcript.fault if miss is None else grade.miss_fault(calls[miss]):
            self.record([verdict for section in sections for verdict in grade.already_broken(section)], fault)
            return
        verdicts = [v for section in sections for v in (*self.check(section), *self.check_custom(section))]
        if self.harness.judge and grade.for_the_judge(sections, verdicts):
            self.recorder.add_unjudged(self.case, self._trial(verdicts))
            if self.harness.batch:
                return
        self.judge(sections, verdicts)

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
        return ask_check(self.harness, name, section, self.trial_id, self.traceparent)

    def judge(self, sections: list[Section], verdicts: list[Verdict]) -> None:
        """Add the judge's verdicts, if any are due, and record the trial."""
        if judge := self.harness.judge:
            for section in grade.for_the_judge(sections, verdicts):
                verdicts = [*verdicts, *section.label(judge.grade(self.case, *section.question))]
        self.record(verdicts)

    def record(self, verdicts: list[Verdict], fault: str = "") -> None:
        self.recorder.add(self.case, self._trial(verdicts, fault))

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
            credit=grade.credit(self.case, verdicts),
            **self.transcript.as_fields(),
        )


class Judging(TrialJob):
    """A trial that was played and checked, and waits for the judge."""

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
        elif _question(case) != _question(then):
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


def _question(case: Case) -> tuple[object, ...]:
    return case.history, script(case), case.user, case.state
