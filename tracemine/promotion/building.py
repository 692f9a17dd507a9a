"""Putting a case together from a cut and its checks, and having the judge prove its rubric."""

from collections.abc import Sequence

from tracemine.cases import proof
from tracemine.cases.case import Case, Proof, Recording
from tracemine.checks import Checks
from tracemine.checks.forbidden import CallPattern
from tracemine.checks.trajectory import DEFAULT_MAX_TOOL_CALLS, RequiredCall
from tracemine.config import Project
from tracemine.errors import UnfinishedError
from tracemine.judge.judge import Judge
from tracemine.models.conversation import Reply, calls_in
from tracemine.models.run import Verdict
from tracemine.traces.phrases import is_write
from tracemine.traces.turns import Cut

_SPARE_CALLS = 3
"""Room for a lookup or a retry, above what the fix is known to need."""


def build_case(cut: Cut, checks: Checks, *, good: bool, tools: Sequence[Recording] = (), borrowed: int = 0) -> Case:
    """Return a case that is yet to be named. `borrowed` counts the recorded calls that production did not make."""
    fields = {key: getattr(checks, key) for key in checks.model_fields_set}
    required = sum(want.times or 1 for want in checks.must_call)
    needed = len(cut.reply.tool_calls) + (0 if good else max(required, borrowed))
    if tools:
        # A right agent may look up anew whatever production did in other turns.
        needed = max(needed + len(calls_in((*cut.given, *cut.later))), len(tools))
    # A fix that does what production did, and the required calls too, must not fail on the default budget.
    # With no check yet, the budget is what lets the case be previewed.
    if checks.max_tool_calls is None and (needed + _SPARE_CALLS > DEFAULT_MAX_TOOL_CALLS or not checks.named_checks):
        fields["max_tool_calls"] = max(needed + _SPARE_CALLS, DEFAULT_MAX_TOOL_CALLS)
    fields["example" if good else "counterexample"] = _trimmed(cut.reply, checks)
    *history, request = cut.given
    return Case(id="case", history=tuple(history), input=request.content or "", tools=tuple(tools), **fields)


def twin_of(case: Case) -> Case | None:
    """Return the opposite case, in which what was required is forbidden and what was forbidden is required."""
    required = [want.name for want in case.must_call if want.times != 0]
    actions = dict.fromkeys([name for name in required if is_write(name)] or required)
    allowed = () if actions else tuple(RequiredCall(name=rule.name, args=rule.args) for rule in case.must_not_call)
    if not actions and not allowed:
        return None
    return Case(
        id=f"{case.id}-twin",
        must_not_call=tuple(CallPattern(name=name) for name in actions),
        must_call=allowed,
        known_names=case.known_names,
        now=case.now,
        prompt=case.prompt,
        review=case.review,
        **{key: getattr(case, key) for key in ("tags", "stand_ins", "history", "input", "tools", "max_tool_calls")},
    )


def _trimmed(reply: Reply, checks: Checks) -> Reply:
    """Return the reply with only what its checks read. The results are under `tools` already."""
    reads_results = any(check.reads_results for check in checks.written)
    return Reply(
        output=reply.output,
        tool_calls=tuple(
            call if reads_results else call.model_copy(update={"result": None}) for call in reply.tool_calls
        ),
        handoffs=reply.handoffs,
        cost=None if checks.max_cost is None else reply.cost,
        seconds=None if checks.max_seconds is None else reply.seconds,
    )


def judge_rubric(project: Project, case: Case) -> list[Verdict]:
    """Return the judge's verdict on each criterion. Raises UnfinishedError rather than take an error for one."""
    messages = [*case.given, *(proof.evidence(case) or Reply()).as_messages()]
    verdicts = Judge(project).grade(case, case, messages)
    for verdict in verdicts:
        if verdict.outcome == "error":
            raise UnfinishedError(f"The rubric could not be proved: {verdict.reason}. Nothing was written; try again.")
    return verdicts


def rubric_fails_idleness(project: Project, case: Case) -> bool:
    idle = case.model_copy(update={"counterexample": Reply(output="OK.")})
    return proof.holds(judge_rubric(project, idle), good=False)


def with_rubric_proof(case: Case, verdicts: list[Verdict]) -> Case:
    """Return the case with a record of what the judge proved."""
    deciding = next((verdict for verdict in verdicts if verdict.outcome == "fail"), verdicts[0])
    missing = case.proof.missing if case.proof else ()
    record = Proof(rubric=proof.rubric_hash(case), judge=deciding.graded_by, unproven=bool(missing), missing=missing)
    return case.model_copy(update={"proof": record})
