"""What a run will do: its cases, and the row in the history that describes it."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from tracemine import git
from tracemine.cases.files import CaseFile, golden_cases, load_cases, shown_path
from tracemine.checks.weakening import HOLDOUT
from tracemine.config import Project
from tracemine.errors import InputError, UnfinishedError
from tracemine.models.run import Run
from tracemine.store import runs
from tracemine.store.database import Database
from tracemine.store.results import find_run, run_ids
from tracemine.store.runs import Plan


@dataclass(frozen=True)
class Options:
    """The flags of `tracemine run`."""

    paths: Sequence[Path] = ()
    tags: Sequence[str] = ()
    trials: int = 1
    concurrency: int | None = None
    tools: Literal["replay", "live"] | None = None
    resume: bool = False
    failed: bool = False
    regrade: str | None = None
    batch: bool = False
    max_cost: float | None = None


def plan_run(project: Project, db: Database, options: Options) -> tuple[Run, Plan, bool]:
    """Return the run that is asked for, its cases, and whether the history has it already."""
    if options.resume + options.failed + bool(options.regrade) > 1:
        raise InputError("Give only one of --resume, --failed and --regrade.")
    if options.resume and (run := _to_resume(project, db, options)):
        return run, runs.get_plan(db, run.id), True
    earlier = runs.get_run(db, find_run(db, options.regrade)) if options.failed or options.regrade else None
    stored_paths = [project.root / path for path in earlier.options.get("paths", ())] if earlier else []
    paths = options.paths or stored_paths
    found = load_cases(paths) if paths else golden_cases(project.golden)
    if earlier:
        chosen, excluded = _from_earlier(db, earlier, found, options)
    else:
        chosen, excluded = _tagged(found, options)
    if not chosen:
        raise UnfinishedError(_nothing_chosen(project, found, options, earlier))
    if not paths:
        _require_gate_tags(project, found)
    counts = {case.id: trials for case, trials in runs.get_plan(db, earlier.id)} if earlier and options.regrade else {}
    plan = [(case, counts.get(case.id) or case.trials or options.trials) for case, _, _ in chosen]
    files = set(options.paths)
    asked = {
        "paths": _from_root(project, paths),
        "tags": list(options.tags),
        "trials": options.trials,
        "tools": options.tools or project.settings.agent.tools,
        "batch": options.batch,
        "named": [case.id for case, path, _ in chosen if path in files] if files else [],
        "excluded": excluded,
    }
    return _new_run(project, asked, earlier if options.regrade else None), plan, False


def _require_gate_tags(project: Project, everything: list[CaseFile]) -> None:
    """Refuse a threshold on a tag that no case has, since a misspelt one would guard nothing."""
    for tag in project.settings.gate.tags:
        if not any(_any_of([tag], entry.case.tags) for entry in everything):
            raise InputError(f"[gate] tags names {tag}, and no case has that tag. Correct it in tracemine.toml.")


def _new_run(project: Project, asked: dict[str, Any], regraded: Run | None) -> Run:
    identity: dict[str, Any] = {"id": secrets.token_hex(5), "started_at": datetime.now(UTC)}
    if regraded:
        # The answers are still those of the commit and the model that gave them.
        asked |= {"regrade": regraded.id, "tools": regraded.options.get("tools")}
        return regraded.model_copy(update={**identity, "finished_at": None, "options": asked})
    sha, dirty = git.head(project.root)
    return Run(**identity, git_sha=sha, dirty=dirty, agent_model=project.settings.agent.model, options=asked)


def _to_resume(project: Project, db: Database, options: Options) -> Run | None:
    """Return the newest unfinished run of these cases. A kill may come after the end, so failing that the newest."""
    given = {"paths": _from_root(project, options.paths), "tags": list(options.tags)}
    history = (runs.get_run(db, run_id) for run_id in run_ids(db))
    alike = [run for run in history if all(run.options.get(key) == value for key, value in given.items() if value)]
    sha, _ = git.head(project.root)
    here = [run for run in alike if run.git_sha == sha or run.options.get("regrade")]
    if alike and not here and not alike[0].finished_at:
        raise InputError(
            f"Run {alike[0].id} began at another commit, and one run must not mix two."
            f" Check out {(alike[0].git_sha or 'that commit')[:12]} to finish it, or start a new run without --resume."
        )
    return min(here, key=lambda run: run.finished_at is not None, default=None)


def _tagged(found: list[CaseFile], options: Options) -> tuple[list[CaseFile], dict[str, str]]:
    """Return the cases in the sets that are asked for, and why any of them is left out."""
    in_set = [entry for entry in found if _in_set(entry, options)]
    held = [entry for entry in in_set if _any_of([HOLDOUT], entry.case.tags)]
    if not held or _any_of([HOLDOUT], options.tags):
        return in_set, {}
    asked_for = set(options.paths) - {entry.path for entry in found if not _any_of([HOLDOUT], entry.case.tags)}
    excluded = {entry.case.id: HOLDOUT for entry in held if entry.path not in asked_for}
    return [entry for entry in in_set if entry.case.id not in excluded], excluded


def _from_earlier(
    db: Database, earlier: Run, found: list[CaseFile], options: Options
) -> tuple[list[CaseFile], dict[str, str]]:
    """Return today's version of the cases in an earlier run: all of them, or with --failed those that did not pass."""
    outcomes = runs.get_outcomes(db, earlier.id)
    wanted = {
        case.id
        for case, trials in runs.get_plan(db, earlier.id)
        if options.regrade or any(outcomes.get((case.id, number + 1)) != "pass" for number in range(trials))
    }
    gone = sorted(wanted - {entry.case.id for entry in found})
    chosen = [entry for entry in found if entry.case.id in wanted and _in_set(entry, options)]
    return chosen, dict.fromkeys(gone, "not among the case files")


def _in_set(entry: CaseFile, options: Options) -> bool:
    return not options.tags or _any_of(options.tags, entry.case.tags)


def _any_of(wanted: Sequence[str], tags: Sequence[str]) -> bool:
    return any(one.casefold() == tag.casefold() for one in wanted for tag in tags)


def _from_root(project: Project, paths: Sequence[Path]) -> list[str]:
    whole = [path.absolute() for path in paths]
    return [
        (path.relative_to(project.root) if path.is_relative_to(project.root) else path).as_posix() for path in whole
    ]


def _nothing_chosen(project: Project, found: list[CaseFile], options: Options, earlier: Run | None) -> str:
    if not found:
        where = ", ".join(str(shown_path(path)) for path in options.paths or [project.golden])
        return f"There are no cases in {where}. Make one with `tracemine triage` or `tracemine promote`."
    if earlier:
        which = "failed in" if options.failed else "was part of"
        return f"No case selected: none of these {which} run {earlier.id}. `tracemine run` runs them all."
    if not any(_in_set(entry, options) for entry in found):
        tags = ", ".join(sorted({tag for entry in found for tag in entry.case.tags})) or "none"
        return f"No case is tagged {' or '.join(options.tags)}. Give --set one of the tags in use: {tags}."
    return f"No case selected: all are tagged {HOLDOUT}. Ask for them with --set {HOLDOUT}."
