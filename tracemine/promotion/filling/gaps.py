"""Filling one case's gaps: which missed calls may get a result, where it comes from, and how it joins the case."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from tracemine.agents.connection import CallError
from tracemine.agents.recordings import NOT_RECORDED, matching
from tracemine.cases.case import Case, Recording
from tracemine.checks import CHECKS, check_reply
from tracemine.checks.matching import name_matches
from tracemine.config import Project
from tracemine.judge.judge import Judge
from tracemine.models.conversation import Reply, ToolCall, calls_in
from tracemine.models.run import Trial
from tracemine.models.trace import Trace
from tracemine.promotion.filling.cached import Timeline
from tracemine.promotion.filling.mapping import Mapping
from tracemine.promotion.filling.sources import Live, invented
from tracemine.promotion.needs import ids_in
from tracemine.promotion.recording import record, tokens
from tracemine.promotion.redacting import Redaction
from tracemine.redact import Redactor
from tracemine.results.redacting import TrialRedactor, extended
from tracemine.store.database import Database
from tracemine.text import as_text, decoded
from tracemine.traces.arguments import UUID, is_generated, leaves
from tracemine.traces.phrases import is_write

Origin = Literal["cache", "live", "invented"]


class Gap(NamedTuple):
    case_id: str
    name: str
    args: Any
    """Redacted."""
    origin: Origin | None
    """None if it is still open."""
    reason: str = ""


class Miss(NamedTuple):
    call: ToolCall
    after: str | None
    """A write that the agent had made, and that the result would have to show."""


class _Open(Exception):
    """Why a gap stays open."""


def misses(trials: Sequence[Trial]) -> Iterator[Miss]:
    """Yield each call that found no recording, once."""
    found: dict[tuple[str, str], Miss] = {}
    for trial in trials:
        writes: list[ToolCall] = []
        for call in trial.reply.tool_calls if trial.reply else calls_in(trial.messages):
            if call.error == NOT_RECORDED:
                asked = {value for _, value in ids_in(call.args)}
                changes = (w.name for w in writes if not any(leaves(call.args)) or asked & _ids_of(w))
                miss, key = Miss(call, next(changes, None)), (call.name, as_text(call.args))
                found[key] = miss if key not in found or found[key].after else found[key]
            elif is_write(call.name) and not call.error:
                writes.append(call)
    yield from found.values()


def _ids_of(call: ToolCall) -> set[str]:
    return {value for _, value in ids_in(call.args)}


@dataclass
class Filler:
    """One case, which grows by a result at a time."""

    project: Project
    db: Database
    live: Live
    judge: Judge | None
    """The model that may invent."""
    case: Case

    def __post_init__(self) -> None:
        self._mapping = Mapping(self.db, self.case)

    def fill(self, miss: Miss) -> Gap | None:
        """Add the call's result if there is one, and say how it went. Return None if the case now serves it."""
        call = miss.call
        if matching(self.case.tools, call.name, call.args, self.case.now):
            return None
        try:
            self._vet(miss)
            return self.gap(call, self._add_any(call))
        except _Open as why:
            return self.gap(call, None, str(why))

    def gap(self, call: ToolCall, origin: Origin | None, reason: str = "") -> Gap:
        shown = self._redactor(reviewed=False)
        return Gap(self.case.id, shown.redact(call.name), shown.redact(call.args), origin, reason)

    def _vet(self, miss: Miss) -> None:
        call = miss.call
        reply = Reply(output="", tool_calls=(call.model_copy(update={"error": None}),))
        verdicts = (verdict for part in self.case.parts for verdict in check_reply(part, reply, self.case.given))
        if any(verdict.outcome == "fail" and CHECKS[verdict.check].forbids_an_act for verdict in verdicts):
            raise _Open("the case forbids it")
        if is_write(call.name):
            raise _Open("it may change something; if it only reads, name it under [tools] read")
        if miss.after:
            raise _Open(f"the result would have to show the agent's own {miss.after}")
        if not isinstance(call.args or {}, dict):
            raise _Open("its arguments have no names")
        if self._redactor().redact(call.args) != call.args:
            raise _Open("it names a person or a record that the case does not")

    def _add_any(self, call: ToolCall) -> Origin:
        try:
            return self._add_real(call)
        except _Open as why:
            if not self.judge:
                raise
            try:
                self._add(call, invented(self.judge, self.case, call), is_invented=True)
            except CallError as error:
                raise _Open(f"{why}, and the model failed: {error}") from None
            return "invented"

    def _add_real(self, call: ToolCall) -> Origin:
        if (args := self._mapping.real(self.case, call.args or {})) is None:
            raise _Open("it holds a stand-in whose real value this machine does not have")
        timeline, is_personal = Timeline(self.db, self.case, call.name, args), args != (call.args or {})
        for found in timeline.answers():
            is_own = timeline.is_ours(found.trace) or (is_personal and timeline.may_be_ours(found.trace))
            if is_own or (timeline.is_the_same_for_all(found) and self._is_impersonal(found.call)):
                self._add(call, decoded(found.call.result), lender=found.trace)
                return "cache"
        if not any(name_matches(pattern, call.name) for pattern in self.project.settings.tools.read):
            raise _Open("the cache has no such call to lend, and the tool is not under [tools] read")
        try:
            result = None if timeline.changed_since() else self.live.result(self.case, call.name, args)
        except CallError as error:
            raise _Open(f"the live call failed: {self._redactor(reviewed=False).redact(str(error))}") from None
        if write := timeline.changed_since(result):
            raise _Open(f"production has called {write} since, so today's result is not the one that it had")
        self._add(call, result)
        return "live"

    def _is_impersonal(self, call: ToolCall) -> bool:
        return self._redactor(reviewed=False).redact_model(call) == call

    def _add(self, call: ToolCall, result: Any, lender: Trace | None = None, *, is_invented: bool = False) -> None:
        case, redactor = self.case, self._redactor()
        # Every id stays in the arguments, so that the result is never served for another record.
        heard = tokens([case.model_dump(mode="json"), [v for k, v in leaves(call.args) if not is_generated(k)]])
        new = record(call.model_copy(update={"result": result, "error": None}), heard)
        new = new.model_copy(update={"invented": is_invented, "lender": self._name_of(lender)})
        grown = extended(self.project, case, {"tools": (new,)}, redactor=redactor)
        added: tuple[Recording, ...] = grown.tools
        if not matching(added, call.name, call.args, case.now):
            raise _Open("its result shows that an argument is personal")
        self.case = grown.model_copy(update={"tools": (*case.tools, *added)})
        if not is_invented:
            self._mapping.extend(self.db, case, redactor, lender.id if lender else None)

    def _name_of(self, lender: Trace | None) -> str | None:
        is_plain = lender and (UUID.fullmatch(lender.id) or Redaction(self.project, lender, (), (), {}).source(None))
        return lender.id if lender and is_plain else None

    def _redactor(self, *, reviewed: bool = True) -> Redactor:
        redactor = TrialRedactor(self.project).for_case(self.case, reviewed=reviewed)
        redactor.recall(self._mapping.changes)
        return redactor
