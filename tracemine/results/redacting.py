"""The one way out for a stored trial: to a terminal, a CI log, a report or Langfuse. Only `tracemine trial` skips it.

Each trial is redacted by itself, so that it reads the same wherever and however often it is shown. The redactor loads
only when there is text to show, which a green run has none of.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, TypeVar

from tracemine.cases.case import Case
from tracemine.cases.results import CaseResult
from tracemine.checks import check_reply
from tracemine.config import Project
from tracemine.errors import InputError
from tracemine.limits import MB
from tracemine.models.conversation import Reply, ToolCall
from tracemine.models.run import Run, Trial
from tracemine.privacy.secrets import secrets_of
from tracemine.store import runs
from tracemine.store.database import Database, open_database
from tracemine.text import CUT, is_label

if TYPE_CHECKING:
    from tracemine.redact import Redactor

Key = TypeVar("Key")

_MOST_SHOWN = 8 * MB
"""How much of the stored trials one report or comparison shows. Redacting takes about a second a megabyte."""
_LEAST_SHOWN = 4000
"""What the smallest trial costs as much as."""
_OTHER_USERS = 5
_WITHHELD = "withheld, being nested too deeply to redact; `tracemine trial` shows it"
# The numbers and capitalised words beside a cut, and any word that it fell in.
_MARKED = r'(?=[^\s"]*[\dA-Z])[^\s"]+'
_BESIDE_A_CUT = re.compile(
    rf'(?<![^\s"])(?:{_MARKED} ){{0,8}}[^\s"]*(?<!: ){CUT}|(?<=: {CUT})(?:[": ]*{_MARKED}){{1,8}}'
)


class TrialRedactor:
    def __init__(self, project: Project) -> None:
        settings, self._secrets = project.settings.redact, secrets_of(project)
        # "Cannot be reached at" must name the agent's real address. Loopback is never replaced.
        address = re.findall(r"[/@]((?!127\.)\d+(?:\.\d+){3})", project.settings.agent.url or "")
        self._settings = settings.model_copy(update={"allow": (*settings.allow, *address)})

    def for_case(self, case: Case, *, reviewed: bool = False, graded: bool = True) -> "Redactor":
        from tracemine.redact import beyond_case

        return beyond_case(self._settings, case, self._secrets, reviewed=reviewed, graded=graded)

    def case(self, case: Case) -> Case:
        """Return what is shown of a case beside its trials, without the values that a person has yet to look at."""
        if not case.review:
            return case
        bare = case.model_copy(update={"tools": (), "counterexample": None, "example": None})
        return self.for_case(case, graded=False).redact_model(bare)

    def trial(self, case: Case, trial: Trial) -> Trial:
        """Return a trial as it may leave this machine: what its case holds stays, and all else is redacted."""
        redactor = self.for_case(case, graded=False)
        # The last word may be a later review's, and must not change the stand-ins of the rest.
        said = _without_halves(trial.reason)
        whole: dict[str, Any] = {"reason": "", "fault": trial.fault and _without_halves(trial.fault)}
        if any(CUT in verdict.reason for verdict in trial.verdicts):
            whole["verdicts"] = tuple(
                v.model_copy(update={"reason": _without_halves(v.reason)}) for v in trial.verdicts
            )
        try:
            shown = redactor.redact_model(trial.model_copy(update=whole))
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
                    one._replace(reason=self._reason(*runs.get_trial(db, run_id, case.id, one.number)))
                    if one.reason and (case.id, one.number) in played
                    else one
                    for one in case.trials
                ]
        return shown

    def _reason(self, case: Case, trial: Trial) -> str:
        """A reason that the case gives by itself, such as a missing phrase, quotes nothing of the trial."""
        is_plain = not case.review and CUT not in trial.reason and trial.reason in _reasons_in(case)
        return trial.reason if is_plain else self.trial(case, trial).reason

    def run(self, run: Run) -> Run:
        return run.model_copy(update={"agent_model": self.name(run.agent_model)})

    def name(self, name: str | None) -> str | None:
        """Return what an agent calls its model or its prompt, fit to show."""
        name = self._secrets.remove(name)
        return self.for_case(Case.model_construct(id="")).redact(name) if name and not is_label(name) else name


def shown_whole(sizes: Iterable[tuple[Key, int]]) -> Iterator[Key]:
    """Yield those that there is room for, the first first. None is cut, since half a value would go unrecognised."""
    room = _MOST_SHOWN
    for key, size in sizes:
        if (needed := max(size, _LEAST_SHOWN)) <= room:
            room -= needed
            yield key


def stop_message(project: Project, run_id: str, message: str) -> str:
    """Return why a run stopped, with any trial's fault that it quotes as that trial may be shown."""
    secrets = secrets_of(project)
    with open_database(project.state, "history") as db:
        for (case_id, number), outcome in runs.get_outcomes(db, run_id).items():
            if outcome != "pass":
                case, trial = runs.get_trial(db, run_id, case_id, number)
                if trial.fault and trial.fault in (blanked := secrets.remove(message, case)):
                    return blanked.replace(trial.fault, TrialRedactor(project).trial(case, trial).fault or "")
    return secrets.remove(message)


def redactor_for(project: Project, case: Case, trials: Iterable[Trial], *, reviewed: bool = False) -> "Redactor":
    """Return a redactor that knows all that the trials' tools and states held, which an answer or a note may quote."""
    redactor = TrialRedactor(project).for_case(case, reviewed=reviewed, graded=False)
    for trial in trials:
        for part in (trial.state_before, *(turn.state for turn in trial.turns), trial.state_after, *trial.messages):
            if part:
                redactor.learn(part)
    return redactor


def extended(
    project: Project,
    case: Case,
    fields: Mapping[str, Any],
    trials: Iterable[Trial] = (),
    redactor: "Redactor | None" = None,
) -> Case:
    """Return the case with these fields set to what live tools or an agent gave, as `promote` would have written them.

    What the case holds stays, what is certain is replaced, and the rest joins its list. `update_case` then writes it,
    and keeps it from git while the list is open.
    """
    redactor = redactor or redactor_for(project, case, trials, reviewed=True)
    added = redactor.redact_model(Case.model_construct(id="", **fields))
    doubts = redactor.doubts(added)
    update = {name: getattr(added, name) for name in fields} | {
        "stand_ins": tuple(dict.fromkeys([*case.stand_ins, *redactor.stand_ins])),
        "review": (*case.review, *unshared(project, doubts, None, case.source.trace_id if case.source else None)),
    }
    return case.model_copy(update=update)


def unshared(project: Project, values: Sequence[str], user: str | None, trace_id: str | None = None) -> tuple[str, ...]:
    """Return the values without those that five other users' cached traces hold. One with no user id is nobody's."""
    from tracemine.redact import may_be_shared
    from tracemine.store.cache import is_shared
    from tracemine.store.retention import open_cache

    if not values:
        return ()
    with open_cache(project) as db:
        return tuple(v for v in values if not (is_shared(db, v, _OTHER_USERS, user, trace_id) and may_be_shared(v)))


def _reasons_in(case: Case) -> Iterator[str]:
    """Yield what a case's checks say of replies that are made of nothing but the case."""
    calls = (Reply(tool_calls=(ToolCall(name=rule.name),)) for rule in case.must_not_call)
    for reply in (Reply(output="-"), *(Reply(output=phrase) for phrase in case.must_not_include), *calls):
        yield from (verdict.reason for verdict in check_reply(case, reply, case.given))


def _without_halves(reason: str) -> str:
    """A reason quotes values cut short, and half a name or a card number is not recognised, so it is dropped."""
    return _BESIDE_A_CUT.sub(lambda cut: CUT * cut[0].endswith(CUT), reason) if CUT in reason else reason
