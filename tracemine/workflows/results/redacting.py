"""The one way out for a stored trial: to a terminal, a CI log, a report or Langfuse. Only `tracemine trial` skips it.

Each trial is redacted by itself, so that it reads the same wherever and however often it is shown. The redactor loads
only when there is text to show, which a green run has none of.
"""

import re
from collections.abc import Iterable, Sequence
from copy import copy
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from tracemine.config import Project
from tracemine.errors import InputError
from tracemine.models.case import Case
from tracemine.models.results import CaseResult
from tracemine.models.run import Run, Trial
from tracemine.privacy.secrets import secrets_of
from tracemine.store import runs
from tracemine.store.database import Database, open_database
from tracemine.text import CUT

if TYPE_CHECKING:
    from tracemine.redact import Redactor

_WITHHELD = "withheld, being nested too deeply to redact; `tracemine trial` shows it"
# The numbers and capitalised words beside a cut, and any word that it fell in.
_MARKED = r'(?=[^\s"]*[\dA-Z])[^\s"]+'
_BESIDE_A_CUT = re.compile(rf'(?<![^\s"])(?:{_MARKED} ){{0,8}}[^\s"]*{CUT}|(?<=: {CUT})(?: {_MARKED}){{1,8}}')
_LABEL = re.compile(r"(?!.*(?:\d{9}|\d{3}\W\d\d\W\d{4}|(?:\d{3}\W.*){2}\d{4}))[A-Za-z][\w.:/+-]*(?:@\d+)?", re.ASCII)
"""How programs name a model, a tool or an agent: one word, and no number as long as a card's or a phone's."""


class Door:
    def __init__(self, project: Project) -> None:
        settings, self._secrets = project.settings.redact, secrets_of(project)
        # "Cannot be reached at" must name the agent's real address. Loopback is never replaced.
        address = re.findall(r"[/@]((?!127\.)\d+(?:\.\d+){3})", project.settings.agent.url or "")
        self._settings = settings.model_copy(update={"allow": (*settings.allow, *address)})

    def redactor(self, case: Case) -> "Redactor":
        from tracemine.redact import beyond_case

        return beyond_case(self._settings, case, self._secrets)

    def trial(self, case: Case, trial: Trial) -> Trial:
        """Return a trial as it may leave this machine: what its case holds stays, and all else is redacted."""
        redactor = self.redactor(case)
        # The last word may be a later review's, and must not change the stand-ins of the rest.
        said = _without_halves(trial.reason)
        whole: dict[str, Any] = {"reason": "", "fault": trial.fault and _without_halves(trial.fault)}
        if any(CUT in verdict.reason for verdict in trial.verdicts):
            whole["verdicts"] = tuple(
                v.model_copy(update={"reason": _without_halves(v.reason)}) for v in trial.verdicts
            )
        try:
            shown = redactor.redact_model(trial.model_copy(update=whole))
            if odd := {name for name in _names_in(shown) if not _is_label(name)}:
                shown = _renamed(shown, {name: redactor.redact(name) for name in sorted(odd)})
            return shown.model_copy(update={"reason": redactor.redact(said)}) if said else shown
        except InputError:
            bare = trial.model_dump(include={"run_id", "case_id", "number", "started_at", "outcome", "graded_by"})
            verdicts = tuple(v.model_copy(update={"reason": v.reason and _WITHHELD}) for v in trial.verdicts)
            return Trial(**bare, reason=said and _WITHHELD, fault=trial.fault and _WITHHELD, verdicts=verdicts)

    def stored(self, db: Database, run_id: str, case_id: str, number: int) -> Trial:
        return self.trial(*runs.get_trial(db, run_id, case_id, number))

    def results(self, db: Database, run_id: str, cases: Sequence[CaseResult]) -> list[CaseResult]:
        """Return a run's results with the reasons of its stored trials redacted."""
        shown = list(cases)
        if worded := [at for at, case in enumerate(cases) if any(trial.reason for trial in case.trials)]:
            played = runs.get_outcomes(db, run_id)
            for at in worded:
                case = shown[at] = copy(cases[at])
                case.trials = [
                    one._replace(reason=self.stored(db, run_id, case.id, one.number).reason)
                    if one.reason and (case.id, one.number) in played
                    else one
                    for one in case.trials
                ]
        return shown

    def run(self, run: Run) -> Run:
        return run.model_copy(update={"agent_model": self.name(run.agent_model)})

    def name(self, name: str | None) -> str | None:
        """Return what an agent calls its model or its prompt, fit to show."""
        name = self._secrets.remove(name)
        return self.redactor(Case.model_construct(id="")).redact(name) if name and not _is_label(name) else name


def stop_message(project: Project, run_id: str, message: str) -> str:
    """Return why a run stopped, with any trial's fault that it quotes as that trial may be shown."""
    secrets = secrets_of(project)
    with open_database(project.state, "history") as db:
        for (case_id, number), outcome in runs.get_outcomes(db, run_id).items():
            if outcome != "pass":
                case, trial = runs.get_trial(db, run_id, case_id, number)
                if trial.fault and trial.fault in (blanked := secrets.remove(message, case)):
                    return blanked.replace(trial.fault, Door(project).trial(case, trial).fault or "")
    return secrets.remove(message)


def redactor_for(project: Project, case: Case, trials: Iterable[Trial]) -> "Redactor":
    """Return a redactor that knows all that the trials' tools and states held, which an answer or a note may quote."""
    redactor = Door(project).redactor(case)
    for trial in trials:
        for part in (trial.state_before, *(turn.state for turn in trial.turns), trial.state_after, *trial.messages):
            if part:
                redactor.learn(part)
    return redactor


def _without_halves(reason: str) -> str:
    """A reason quotes values cut short, and half a name or a card number is not recognised, so it is dropped."""
    return _BESIDE_A_CUT.sub(lambda cut: CUT * cut[0].endswith(CUT), reason) if CUT in reason else reason


@lru_cache(maxsize=1024)
def _is_label(name: str) -> bool:
    return len(name) <= 200 and bool(_LABEL.fullmatch(name))


def _names_in(trial: Trial) -> Iterable[str]:
    """Return what the agent calls its model, prompt, tools and agents, which the redactor takes for structure."""
    for reply in filter(None, (trial.reply, *(turn.reply for turn in trial.turns))):
        called = (name for call in reply.tool_calls for name in (call.name, call.agent))
        yield from filter(None, (reply.model, reply.prompt_version, *reply.handoffs, *called))


def _renamed(value: Any, names: dict[str, str]) -> Any:
    if isinstance(value, BaseModel):
        return value.model_copy(update={field: _renamed(old, names) for field, old in value})
    if isinstance(value, tuple):
        return tuple(_renamed(item, names) for item in value)
    return names.get(value, value) if isinstance(value, str) else value
