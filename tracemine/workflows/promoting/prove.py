"""Having the judge prove a rubric on a case's own example or counterexample."""

from tracemine.checks import proof
from tracemine.config import Project
from tracemine.errors import UnfinishedError
from tracemine.models.case import Case, Proof
from tracemine.models.reply import Reply
from tracemine.models.verdict import Verdict
from tracemine.workflows.judging.ladder import Judge


def judge_rubric(project: Project, case: Case) -> list[Verdict]:
    """Return the judge's verdict on each criterion. Raises UnfinishedError rather than take an error for one."""
    messages = [*proof.given_to(case), *(proof.evidence(case) or Reply()).as_messages()]
    verdicts = Judge(project).grade(case, case, messages)
    for verdict in verdicts:
        if verdict.outcome == "error":
            raise UnfinishedError(f"The rubric could not be proved: {verdict.reason}. Nothing was written; try again.")
    return verdicts


def with_rubric_proof(case: Case, verdicts: list[Verdict]) -> Case:
    """Return the case with a record of what the judge proved."""
    deciding = next((verdict for verdict in verdicts if verdict.outcome == "fail"), verdicts[0])
    return case.model_copy(update={"proof": Proof(rubric=proof.rubric_hash(case), judge=deciding.graded_by)})
