"""How a case came out, and what known_failing excuses: the failures that its counterexample has too."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracemine.cases.case import Case
from tracemine.checks import CHECKS, Checks, check_reply
from tracemine.models.conversation import Reply
from tracemine.models.run import CheckKind, Outcome, Trial, Verdict

_BLOCKING = {key: check.blocks for key, check in CHECKS.items() if check.blocks}


class Tally(NamedTuple):
    """Passes out of tries. An error is a try, and is not a pass."""

    passed: int
    trials: int

    @property
    def rate(self) -> float:
        return self.passed / self.trials if self.trials else 0.0

    def __str__(self) -> str:
        return f"{self.passed}/{self.trials}"


class Terms(NamedTuple):
    """What a case asks of the gate."""

    tags: tuple[str, ...] = ()
    critical: bool = False
    known_failing: bool = False
    threshold: float = 1
    named: bool = False
    """Its file was named for the run."""

    @property
    def excuses_its_bug(self) -> bool:
        return self.known_failing and not self.named


class TrialResult(NamedTuple):
    number: int
    outcome: Outcome
    graded_by: str
    reason: str
    checks: tuple[tuple[str, CheckKind, Outcome], ...] = ()
    """The name, kind and outcome of each verdict."""
    seconds: float | None = None
    cost: float | None = None
    credit: float | None = None
    beyond_the_bug: tuple[str, ...] = ()
    """In a known_failing case, the failed checks that its counterexample does not account for."""


class CaseResult:
    """How a case came out. The gate, the reports, `accept` and the scores all read it here."""

    def __init__(self, id: str, terms: Terms, trials: Sequence[TrialResult]) -> None:
        """The trials are all that the run planned: one that never ran is an error."""
        self.id, self.terms, self.trials = id, terms, trials
        outcomes = [trial.outcome for trial in trials]
        self.tally = Tally(outcomes.count("pass"), len(outcomes))
        self.errors = outcomes.count("error")
        failed = [trial for trial in trials if trial.outcome == "fail"]
        self.blockers, fails = self._weigh([[name for name, _, word in t.checks if word == "fail"] for t in failed])
        """What counts against the case whatever the thresholds."""
        self.outcome: Outcome = "fail" if fails else "error" if self.errors else "pass"
        """A fail even if every errored trial had passed; short of that, any error leaves it undecided."""
        self.passed = self.outcome == "pass"
        if terms.excuses_its_bug:
            self.blockers, fails = self._weigh([trial.beyond_the_bug for trial in failed if trial.beyond_the_bug])
        self.set_aside = terms.excuses_its_bug and not self.passed and not fails
        """It did not pass, and all that kept it from passing is its known bug, or errors."""

    def _weigh(self, failures: Sequence[Sequence[str]]) -> tuple[list[str], bool]:
        """Take the failed checks of each failed trial. Return the blockers, and whether the case is lost."""
        blockers = list(dict.fromkeys(_BLOCKING[name] for checks in failures for name in checks if name in _BLOCKING))
        if failures and self.terms.critical:
            blockers.append("a critical failure")
        at_best = Tally(len(self.trials) - len(failures), len(self.trials))
        return blockers, bool(blockers) or at_best.rate < self.terms.threshold


Offence = tuple[str, ...]
"""A check, and for a prohibition the entry that is broken and the tool or agent that breaks it."""


def beyond_the_bug(case: Case, trial: Trial) -> tuple[str, ...]:
    """Return the checks that a trial fails in some way that the case's counterexample does not."""
    failed = (verdict for verdict in trial.verdicts if verdict.outcome == "fail")
    return tuple(
        dict.fromkeys(
            verdict.check for verdict in failed if verdict.beyond_the_bug or not _is_excused(case, trial, verdict)
        )
    )


def offences(case: Case, checks: Checks, reply: Reply) -> set[Offence]:
    """Return each way in which a reply fails to pass one part of a case."""
    return {
        (verdict.check, *detail)
        for verdict in check_reply(checks, reply, case.given)
        if verdict.outcome != "pass"
        for detail in [(), *_details(case, checks, reply, verdict.check)]
    }


def _is_excused(case: Case, trial: Trial, verdict: Verdict) -> bool:
    check, bug = verdict.check, case.counterexample
    checks: Checks = next((point for point in case.checkpoints if point.name == verdict.checkpoint), case)
    reply = trial.reply or Reply()
    if verdict.turn:
        checks = case.turns[verdict.turn - 1]
        reply = trial.turns[verdict.turn - (case.input is None)].reply if trial.turns else reply
    details = list(_details(case, checks, reply, check))
    # Where the counterexample cannot say, a failure is taken for the bug, unless it is a forbidden act.
    rule = CHECKS[check]
    is_act = rule.forbids_an_act or (rule.kind == "trajectory" and details)
    if not is_act and (not bug or verdict.turn or rule.needs_a_run):
        return True
    made = {(check, *detail) for detail in [(), *details]}
    return bug is not None and made <= offences(case, checks, bug)


def _details(case: Case, checks: Checks, reply: Reply, check: str) -> Iterator[tuple[str, ...]]:
    """Return what breaks a prohibition, by trying the check itself on one entry and one name at a time."""

    def breaks(entry: object, **part: object) -> bool:
        narrowed = Checks.model_construct(None, **{"must_call": checks.must_call, check: (entry,)})
        verdicts = check_reply(narrowed, reply.model_copy(update=part), case.given)
        return any(verdict.check == check and verdict.outcome == "fail" for verdict in verdicts)

    return CHECKS[check](checks).offences(reply, breaks)
