"""The other side of a proof: the case fails an idle agent, and tells a right one the ids that it needs."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tracemine.agents.evidence import proof_verdicts
from tracemine.cases import proof
from tracemine.cases.case import Case
from tracemine.checks.matching import name_matches
from tracemine.checks.trajectory import ID_KEY, RequiredCall
from tracemine.config import Project
from tracemine.models.conversation import calls_in
from tracemine.promotion import advice
from tracemine.promotion.recording import tokens
from tracemine.traces.arguments import (
    is_generated,
    is_prose,
    leaves,
    looks_like_an_id,
    names_an_id,
    names_prose,
    spaced,
)
from tracemine.traces.phrases import is_write

Id = tuple[str, str]
"""A key and its value."""


def ids_in(args: Any) -> Iterator[Id]:
    """Yield the arguments that an agent can neither work out nor make up."""
    for key, value in leaves(args):
        is_id = names_an_id(key) or ID_KEY.search(key) or (looks_like_an_id(str(value)) and isinstance(value, str))
        if is_id and not (is_generated(key) or names_prose(key) or is_prose(str(value))):
            yield key, str(value)


def is_among(value: str, heard: set[str]) -> bool:
    """Tell whether an id was heard. An agent may add a prefix, as in ORD-70315, so its numbered parts are enough."""
    parts = tokens(value)
    return ({part for part in parts if len(part) > 2 and not part.isalpha()} or parts) <= heard


def untold(case: Case, want: RequiredCall, usual: Sequence[Id] = ()) -> list[Id]:
    """Return the ids that a required call lacks. If it names none, they are those of a kind with the `usual` ones."""
    if want.times == 0:
        return []
    if pinned := list(ids_in(want.args)):
        heard = tokens(_learnable(case, want))
        return [(key, value) for key, value in pinned if not is_among(value, heard)]
    told = list(leaves(_learnable(case, want))) if usual else []
    keys, text = {spaced(key) for key, _ in told}, "\n".join(str(value) for _, value in told)
    return [(key, value) for key, value in usual if spaced(key) not in keys and not re.search(_shape(value), text)]


def fails_idleness(project: Project, case: Case) -> bool:
    """Tell whether a check that needs no judge fails a reply that says and does nothing."""
    is_demanding = bool(case.expect_state) or not proof.passes_idleness(case)
    return is_demanding or proof.holds(proof_verdicts(project, case, proof.IDLE), good=False)


def still_missing(project: Project, case: Case) -> list[str]:
    """Return what `promote` found missing, but for what an edit has since supplied."""
    noted = case.proof.missing if case.proof else ()
    supplied = [advice.IDLE] if noted and fails_idleness(project, case) else []
    for want in case.must_call if noted else ():
        if any(ids_in(want.args)) and not any(untold(case, one) for one in case.must_call if one.name == want.name):
            supplied += [reason for reason in noted if reason.endswith(f" that {want.name} needs")]
    return [reason for reason in noted if reason not in supplied]


def _learnable(case: Case, want: RequiredCall) -> list[Any]:
    """Return all that the agent is told, and the results that it can ask for with that, before it makes this call."""
    told: list[Any] = [case.state, *(message.content for message in case.given)]
    told += [[call.args, call.result] for call in calls_in(case.history)]
    told += case.if_asked.for_more if case.if_asked else ()
    others = [other.name for other in case.must_call if other.name != want.name]
    waiting = [one for one in case.tools if not is_write(one.name) or any(name_matches(o, one.name) for o in others)]
    heard, before = tokens(told), None
    while len(waiting) != before:
        before, unreached = len(waiting), []
        for recording in waiting:
            if all(is_among(value, heard) for _, value in ids_in(recording.args)):
                told.append(recording.result)
                heard |= tokens(recording.result)
            else:
                unreached.append(recording)
        waiting = unreached
    return told


def _shape(example: str) -> str:
    """Return a pattern for ids of the same kind, with or without a prefix."""
    if "@" in example:
        return r"\w@\w"
    core = max(re.findall("[A-Za-z0-9]+", example) or [""], key=lambda part: (not part.isalpha(), len(part)))
    if core.isdecimal():
        return rf"(?<![\d.:])(?<!\d-)\d{{{max(len(core) - 1, 1)},}}(?![\d:]|[-.]\d)"
    letters = "A-Z0-9" if core.isupper() else "A-Za-z0-9"
    return rf"(?<![A-Za-z0-9])(?:[{letters}]{{{len(core)}}}|[A-Za-z]*\d{{4,}})(?![A-Za-z0-9]|-\d\d-)"
