"""A run that fills its gaps. One result often leads to the next lookup, so the cases that grew are tried again."""

from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tracemine.cases.files import CaseFile, load_cases
from tracemine.cases.writing import checked_yaml, update_case
from tracemine.config import Project
from tracemine.errors import InputError
from tracemine.judge.judge import Judge
from tracemine.promotion.filling.gaps import Filler, Gap, Miss, misses
from tracemine.promotion.filling.sources import Live
from tracemine.runner.run import Listener, Options, Ran, run
from tracemine.store import runs
from tracemine.store.database import Database, open_database
from tracemine.store.retention import open_cache, remember_case_owners
from tracemine.text import as_text, count, excerpt

ROUNDS = 5
_MOST_A_ROUND = 30
"""Of one case's misses, since an agent in a loop must not become a flood of live calls."""
_FROM = {"cache": "from the cache", "live": "from the live tool", "invented": "invented by a model"}


class Recorded(NamedTuple):
    ran: Ran
    """The last run, which is of the cases as they now are."""
    gaps: list[Gap]
    to_vet: list[str]
    """The cases that grew, and that list values for a person to look at."""

    def lines(self) -> list[str]:
        lines = []
        for case_id, name, args, origin, reason in self.gaps:
            call = f"{case_id}  {name} {excerpt(as_text(args or {}), 120)}"
            lines.append(f"ADDED {call}, {_FROM[origin]}" if origin else f"OPEN  {call}: {reason}")
        if self.to_vet:
            lines.append(f"Values may be personal in {count(len(self.to_vet), 'case')}. `tracemine vet` lists them.")
        return lines or ["No call lacked a result, so there was nothing to record."]


def run_and_record(project: Project, options: Options, listener: Listener, *, invent: bool = False) -> Recorded:
    """Run, fill the gaps, and run again if any was filled. The rounds between stay out of the history."""
    if options.regrade or (not options.prompt and (options.tools or project.settings.agent.tools) == "live"):
        raise InputError("--record fills the gaps of a replayed run. Leave out --regrade, and use --tools replay.")
    # One for every round, so that all of them are under one cap and on one bill.
    judge = Judge(project, options.max_cost)
    if invent:
        judge.require_credentials()
    ran = run(project, options, listener, judge=judge)
    with open_cache(project) as db, closing(Live(project)) as live:
        rounds = _Rounds(project, db, live, judge if invent else None, ran)
        again = replace(options, resume=False)
        asked = ran.run.options
        rehearsal = replace(again, failed=False, tags=asked.tags, trials=asked.trials)
        missed = {} if ran.stopped else _misses_of(project, ran)
        for left in reversed(range(ROUNDS)):
            if not (grown := rounds.fill(missed)) or not left:
                break
            listener.note(f"Added results to {count(len(grown), 'case')}; trying again.")
            with TemporaryDirectory(dir=project.state) as folder:
                apart = replace(project, scratch=Path(folder))
                paths = [*dict.fromkeys(rounds.paths[case_id] for case_id in grown)]
                tried = run(apart, replace(rehearsal, paths=paths, only=grown), judge=judge)
                missed = {} if tried.stopped else _misses_of(apart, tried)
        if rounds.grown:
            ran = run(project, again, listener, judge=judge)
            rounds.leave(_misses_of(project, ran))
    to_vet = [case_id for case_id in rounds.grown if rounds.fillers[case_id].case.review]
    return Recorded(replace(ran, judge=judge) if invent else ran, list(rounds.gaps.values()), to_vet)


def _misses_of(project: Project, ran: Ran) -> dict[str, list[Miss]]:
    trials = defaultdict(list)
    with open_database(project.state, "history") as db:
        for trial in runs.get_trials(db, ran.run.id):
            trials[trial.case_id].append(trial)
    return {case_id: missed for case_id, played in trials.items() if (missed := list(misses(played)))}


class _Rounds:
    def __init__(self, project: Project, db: Database, live: Live, judge: Judge | None, first: Ran) -> None:
        self._project, self._db, self._live, self._judge = project, db, live, judge
        self._places = [project.root / path for path in first.run.options.paths] or [project.golden]
        self.paths: dict[str, Path] = {}
        self.fillers: dict[str, Filler] = {}
        self.gaps: dict[tuple[str, str, str], Gap] = {}
        self.grown: dict[str, None] = {}

    def fill(self, missed: dict[str, list[Miss]]) -> list[str]:
        """Write what can be had into the files, and return the cases that grew."""
        grown = []
        for entry in self._entries(missed):
            filler = self._filler(entry)
            new = [miss for miss in missed[entry.case.id] if self._key(filler, miss) not in self.gaps]
            for miss in new[:_MOST_A_ROUND]:
                if gap := filler.fill(miss):
                    self.gaps[self._key(filler, miss)] = gap
            if filler.case != entry.case:
                checked_yaml(filler.case)
                remember_case_owners(self._project, filler.case)
                update_case(entry, filler.case)
                grown.append(entry.case.id)
        self.grown |= dict.fromkeys(grown)
        return grown

    def leave(self, missed: dict[str, list[Miss]]) -> None:
        """List the misses that came too late."""
        for entry in self._entries(missed):
            filler = self._filler(entry)
            for miss in missed[entry.case.id]:
                if (key := self._key(filler, miss)) not in self.gaps:
                    self.gaps[key] = filler.gap(miss.call, None, "it came up in the last run; use --record again")

    def _entries(self, missed: dict[str, list[Miss]]) -> list[CaseFile]:
        """Read the files anew, since a person may have edited one during the run."""
        return [entry for entry in (load_cases(self._places) if missed else ()) if entry.case.id in missed]

    def _filler(self, entry: CaseFile) -> Filler:
        case = entry.case
        if case.id not in self.fillers:
            self.fillers[case.id] = Filler(self._project, self._db, self._live, self._judge, case)
        self.fillers[case.id].case, self.paths[case.id] = case, entry.path
        return self.fillers[case.id]

    @staticmethod
    def _key(filler: Filler, miss: Miss) -> tuple[str, str, str]:
        return filler.case.id, miss.call.name, as_text(miss.call.args)
