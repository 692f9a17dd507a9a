"""The judge: a rubric's criteria go up a ladder of two models, and come back as verdicts.

The cheap model sees every question. The strict one sees its fails, its unsure passes and a share of the rest, and has
the last word. Deterministic checks are the rung below, which callers apply first.
"""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from tracemine.cases.case import Case, Turn
from tracemine.checks import Checks
from tracemine.config import Project
from tracemine.errors import InputError
from tracemine.judge.ask import Answer, Models, is_claude, total
from tracemine.judge.opinions import Opinions, in_batch
from tracemine.judge.prompt import question_key, request_for, system_prompt
from tracemine.judge.request import digest
from tracemine.models.conversation import Message, Reply, ToolCall
from tracemine.models.question import Opinion, Question, Review
from tracemine.models.run import ERROR, HUMAN, Outcome, Verdict
from tracemine.privacy.secrets import secrets_of
from tracemine.store import judgements
from tracemine.text import count, dollars

Job = tuple[Case, Checks, Sequence[Message], Sequence[Any]]
"""The arguments of one call to Judge.grade."""

_TYPICAL_ANSWER = "word " * 120


@dataclass(frozen=True)
class Ruling:
    """The answers of the rungs that a question reached, lowest first."""

    answers: tuple[Answer[Opinion], ...]

    @property
    def last(self) -> Answer[Opinion]:
        return self.answers[-1]

    @property
    def outcome(self) -> Outcome:
        return self.last.value.verdict if self.last.value else "error"

    @property
    def reason(self) -> str:
        return self.last.value.reason if self.last.value else f"{self.last.model} gave no verdict: {self.last.error}"


def has_credentials(project: Project) -> bool:
    try:
        Models(project).require(project.settings.judge.cheap, project.settings.judge.strict)
    except InputError:
        return False
    return True


def with_review(verdict: Verdict, review: Review) -> Verdict:
    """Return the verdict with a person's word in place of the judge's."""
    reason = review.note or f"a person found the criterion {'met' if review.verdict == 'pass' else 'not met'}"
    return verdict.model_copy(update={"outcome": review.verdict, "graded_by": HUMAN, "reason": reason})


@dataclass(frozen=True)
class Estimate:
    criteria: int
    low: float | None
    """The cheap model passes everything, and the strict one sees only the spot checks."""
    high: float | None
    """The strict model sees everything too."""

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def lines(self) -> list[str]:
        asked = f"judge: {count(self.criteria, 'verdict')}"
        if self.low is None or self.high is None:
            return [f"{asked}, cost unknown. Give each model's price under [judge.prices] in tracemine.toml."]
        return [
            f"{asked}, from about {dollars(self.low)} if the cheap model passes them all "
            f"to {dollars(self.high)} if all go on to the strict one",
            "Replies that fail a deterministic check, or were judged before, cost nothing.",
        ]


class Judge:
    """Thread-safe. Any method that calls a model raises JudgeStopped once no call can succeed."""

    def __init__(self, project: Project, max_cost: float | None = None) -> None:
        self.project, self.settings = project, project.settings.judge
        self.models = Models(project, max_cost)
        self.spend = self.models.spend
        self.opinions = Opinions(project, self.models)
        self.system = system_prompt(project)
        blank = Question(criterion="", reference="-", messages=(Message(role="user"),))
        rungs = (request_for(blank, model, self.system) for model in (self.settings.cheap, self.settings.strict))
        self.version = digest(*map(self.opinions.key, rungs))[:12]

    def require_credentials(self) -> None:
        self.models.require(self.settings.cheap, self.settings.strict)

    def grade(
        self, case: Case, checks: Checks, messages: Sequence[Message], states: Sequence[Any] = ()
    ) -> list[Verdict]:
        """Return a verdict for each criterion in the checks. The messages are the whole conversation so far.

        The judge is not shown the environment's states, which only tell what in the messages is personal.
        """
        questions = self.questions(case, checks, messages, states)
        return [self._verdict(question, shared=len(questions) > 1) for question in questions]

    def questions(
        self, case: Case, checks: Checks, messages: Sequence[Message], states: Sequence[Any] = ()
    ) -> list[Question]:
        """Return what the judge is shown for each criterion: redacted, and with the same stand-ins every time."""
        start = len(case.history)
        if isinstance(checks, Turn):
            start = max((index for index, message in enumerate(messages) if message.role == "user"), default=start)
        original = Question(criterion="", earlier=tuple(messages[:start]), messages=tuple(messages[start:]))
        inputs = digest(original.model_dump(), checks.reference, self.project.settings.redact.model_dump())
        questions: list[Question] = []
        redacted = None
        with self.opinions.history() as db:
            for criterion in checks.rubric:
                fingerprint = digest(inputs, criterion)
                if not (question := judgements.find_question(db, fingerprint)):
                    redacted = redacted or self.redacted(case, original, states)
                    question = redacted.model_copy(update={"criterion": criterion, "reference": checks.reference})
                    question = judgements.save_question(db, fingerprint, question_key(question), question)
                questions.append(question)
        return questions

    def rule(self, question: Question, *, shared: bool = False, afresh: bool = False) -> Ruling:
        """Take a redacted question up the ladder. Afresh, stored opinions are neither used nor changed."""
        ask = self.models.ask if afresh else self.opinions.get
        cheap = ask(request_for(question, self.settings.cheap, self.system, more_follow=shared), "cheap")
        if not self._goes_up(question, cheap):
            return Ruling((cheap,))
        return Ruling((cheap, ask(request_for(question, self.settings.strict, self.system), "strict")))

    def opinion(self, question: Question, model: str, purpose: str) -> Ruling:
        """Put a redacted question to one model alone."""
        return Ruling((self.opinions.get(request_for(question, model, self.system), purpose),))

    def batch(self, jobs: Iterable[Job], progress: Callable[[str], None]) -> None:
        """Get every opinion that these jobs need through the Batch API, after which grading them calls no model."""
        questions = [question for job in jobs for question in self.questions(*job) if not self._review(question)]
        cheap = self._in_batch(questions, self.settings.cheap, "cheap", progress)
        doubted = [
            question for question, answer in zip(questions, cheap, strict=True) if self._goes_up(question, answer)
        ]
        self._in_batch(doubted, self.settings.strict, "strict", progress)

    def estimate(self, plan: Iterable[tuple[Case, int]], batch: bool = False) -> Estimate:
        """Return what judging so many trials of each case may cost. Calls nothing."""
        questions = [
            (Question(criterion=criterion, reference=part.reference, messages=_likely_conversation(case)), trials)
            for case, trials in plan
            for part in case.parts
            for criterion in part.rubric
        ]
        settings = self.settings

        def cost(model: str) -> float | None:
            costs = []
            for question, trials in questions:
                each = self.spend.expect(request_for(question, model, self.system), batch=batch and is_claude(model))
                costs.append(None if each is None else each * trials)
            return total(costs)

        criteria = sum(trials for _, trials in questions)
        cheap, strict = cost(settings.cheap), 0 if settings.strict == settings.cheap else cost(settings.strict)
        if cheap is None or strict is None:
            return Estimate(criteria, None, None)
        return Estimate(criteria, cheap + strict * settings.spot_check, cheap + strict)

    def calibration_notice(self) -> str | None:
        """Return a warning, unless this version of the judge was found fit to gate."""
        with self.opinions.history() as db:
            fitness = judgements.get_fitness(db, self.version)
        if fitness == "fit to gate":
            return None
        if fitness == "unfit":
            return f"Judge {self.version} was found unfit to gate. `tracemine judge calibrate` shows where it errs."
        return (
            f"Judge {self.version} has never been calibrated against people. "
            "Run `tracemine review`, then `tracemine judge calibrate`."
        )

    def redacted(self, case: Case, question: Question, states: Sequence[Any] = ()) -> Question:
        from tracemine.redact import beyond_case

        redactor = beyond_case(self.project.settings.redact, case, secrets_of(self.project))
        for state in states:
            redactor.learn(state)
        return redactor.redact_model(question)

    def _in_batch(
        self, questions: list[Question], model: str, rung: str, progress: Callable[[str], None]
    ) -> list[Answer[Opinion]]:
        return in_batch(self.opinions, [request_for(q, model, self.system) for q in questions], rung, progress)

    def _goes_up(self, question: Question, cheap: Answer[Opinion]) -> bool:
        if not cheap.value or self.settings.cheap == self.settings.strict:
            return False
        # Seeded by the question, so that the same input is given the same verdict in every run.
        drawn = random.Random(question_key(question)).random() < self.settings.spot_check
        return cheap.value.verdict == "fail" or cheap.value.confidence == "low" or drawn

    def _verdict(self, question: Question, *, shared: bool) -> Verdict:
        about: dict[str, Any] = {
            "check": "rubric",
            "kind": "answer",
            "criterion": question.criterion,
            "judge_version": self.version,
            "judgement": question_key(question),
        }
        if review := self._review(question):
            return with_review(Verdict(outcome=review.verdict, **about), review)
        ruling = self.rule(question, shared=shared)
        graded_by = ERROR if ruling.outcome == "error" else ruling.last.model
        return Verdict(outcome=ruling.outcome, reason=ruling.reason, graded_by=graded_by, **about)

    def _review(self, question: Question) -> Review | None:
        with self.opinions.history() as db:
            return judgements.get_review(db, question_key(question))


def _likely_conversation(case: Case) -> tuple[Message, ...]:
    """Return a conversation of about the size that a trial will have: every recording used, and a reply a turn."""
    calls = tuple(ToolCall(name=tool.name, args=tool.args, result=tool.result) for tool in case.tools)
    recorded = case.example or case.counterexample or Reply()
    said = [text for text in (case.input, *(turn.input for turn in case.turns)) if text is not None]
    said += [case.user.goal] * (case.user.max_turns - len(said)) if case.user else []
    answer = Message(role="assistant", content=max(recorded.output or "", _TYPICAL_ANSWER, key=len))
    turns = (message for text in said for message in (Message(role="user", content=text), answer))
    return (*case.history, *turns, Message(role="assistant", tool_calls=calls or recorded.tool_calls))
