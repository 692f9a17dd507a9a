"""Trying a user's decorated checks on a case's example or counterexample. Other custom checks need a real trial."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from tracemine.agents.connection import CallError, Connection, connect, parse_json
from tracemine.agents.pool import Pool
from tracemine.cases import proof
from tracemine.cases.case import Case
from tracemine.config import Project
from tracemine.errors import InputError
from tracemine.models.conversation import Reply
from tracemine.models.run import ERROR, Verdict
from tracemine.text import excerpt


def proof_verdicts(project: Project, case: Case, reply: Reply | None = None) -> list[Verdict]:
    """Return the verdicts on the evidence of every check that needs neither a judge nor an environment."""
    found, shown = proof.verdicts(case, reply), reply or proof.evidence(case) or Reply()
    for name in case.custom:
        if (endpoint := project.settings.checks.get(name)) and endpoint.python:
            try:
                check = connect(project, endpoint, f"the check {name}")
            except InputError as error:
                found.append(_undecided(name, str(error).partition("\n")[0]))
            else:
                Pool(lambda: None).work([partial(_Trying, check, name, case, shown, found)], 1)
    return found


def untried(case: Case, verdicts: Sequence[Verdict]) -> list[str]:
    """Return the case's custom checks that could not be tried on its evidence."""
    tried = {verdict.criterion for verdict in verdicts if verdict.check == "custom"}
    return [name for name in case.custom if name not in tried]


def try_on(check: Connection, name: str, case: Case, reply: Reply) -> Verdict | None:
    """Return a check's verdict on a reply that the case holds, or None if it cannot give one. Only a job may call."""
    if not check.is_decorated:
        return None
    messages = [*case.given, *reply.as_messages()]
    try:
        sent = parse_json(
            check.send({"output": reply.output, "tool_calls": reply.tool_calls, "messages": messages}, "")
        )
    except CallError as error:
        return _undecided(name, f"{check.role} {error}")
    return None if sent["passed"] is None else custom_verdict(name, sent["passed"], sent.get("reason"))


def custom_verdict(name: str, passed: bool, reason: Any) -> Verdict:
    reason = f"{name}: {excerpt(reason, 400)}" if reason else "" if passed else f"{name} failed"
    return Verdict(check="custom", kind="outcome", outcome="pass" if passed else "fail", reason=reason, criterion=name)


def _undecided(name: str, reason: str) -> Verdict:
    return Verdict(check="custom", kind="outcome", outcome="error", reason=reason, graded_by=ERROR, criterion=name)


class _Trying(NamedTuple):
    """A job, so that the check is held to its timeout."""

    check: Connection
    name: str
    case: Case
    reply: Reply
    found: list[Verdict]

    def run(self) -> None:
        self.found.extend(filter(None, [try_on(self.check, self.name, self.case, self.reply)]))

    def give_up(self, reason: str) -> None:
        self.found.append(_undecided(self.name, reason))
