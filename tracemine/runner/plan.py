"""What a run will do: its cases, and the row in the history that describes it."""

import secrets
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from tracemine.cases.case import HOLDOUT, Case, has_tag, tag_key
from tracemine.cases.files import CaseFile, built_cases, case_fields, golden_cases, load_cases, shown_path
from tracemine.config import Project
from tracemine.delivery.mainline import why_unmerged
from tracemine.errors import InputError, UnfinishedError
from tracemine.models.run import Code, Run, RunOptions
from tracemine.results.code import code_now, difference
from tracemine.store import runs
from tracemine.store.database import Database
from tracemine.store.results import find_run, last_agent_run, run_ids
from tracemine.store.runs import Plan

if TYPE_CHECKING:
    from tracemine.runner.prompting.scripts import Scripts

_DESELECTED = "deselected"
_GONE = "not among the case files"


@dataclass(frozen=True)
class Options:
    """The flags of `tracemine run`, and what only Python can give."""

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
    only: Collection[str] | None = None
    """The ids that a test runner has selected."""
    cases: Sequence[Case] | None = None
    """Cases built in code, in place of files."""
    agent: Callable[..., Any] | None = None
    """A function, in place of the configured agent."""
    prompt: str | None = None
    model: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)


class Planned(NamedTuple):
    run: Run
    plan: Plan
    code: Code | None
    resumed: bool = False
    """The history has the run already."""
    scripts: "Scripts | None" = None
    """What a model is to be told, in a run that tests a prompt."""


def plan_run(project: Project, db: Database, options: Options) -> Planned:
    _vet(options)
    earlier = _earlier(db, options)
    paths = options.paths or ([project.root / path for path in earlier.options.paths] if earlier else [])
    found = _found(project, paths) if options.cases is None else built_cases(options.cases)
    if earlier:
        chosen, excluded = _from_earlier(db, earlier, found, options)
    else:
        chosen, excluded = _tagged(found, options)
    if options.only is not None:
        excluded |= {entry.case.id: _DESELECTED for entry in chosen if entry.case.id not in options.only}
        chosen = [entry for entry in chosen if entry.case.id in options.only]
    if not chosen:
        raise UnfinishedError(_nothing_chosen(project, found, options, earlier, excluded))
    if not paths and options.cases is None:
        _require_gate_tags(project, found)
    scripts = None
    if options.prompt is not None:
        scripts = _scripts(project, [entry.case for entry in chosen], options.prompt, options)
        chosen, excluded = [entry for entry in chosen if entry.case.id in scripts.by_case], excluded | scripts.left_out
    files, named = set(options.paths), set(earlier.options.named if earlier else ())
    asked = RunOptions(
        paths=_from_root(project, paths),
        tags=tuple(options.tags),
        trials=options.trials,
        tools="replay" if scripts else options.tools or project.settings.agent.tools,
        prompt=scripts.tested if scripts else None,
        batch=options.batch,
        named=tuple(case.id for case, path, _ in chosen if path in files or case.id in named),
        excluded=excluded,
    )
    # Nothing will ask which code a run tested that is not kept.
    code, dirty = (None, False) if project.scratch else code_now(project)
    run = Run(
        id=secrets.token_hex(5),
        started_at=datetime.now(UTC),
        git_sha=code.commit if code else None,
        dirty=dirty,
        agent_model=", ".join(scripts.models) if scripts else project.settings.agent.model,
        options=asked.model_copy(update={"unmerged": why_unmerged(project, code.commit if code else None, dirty)}),
    )
    fresh = Planned(run, [(case, case.trials or options.trials) for case, _, _ in chosen], code)
    if code and earlier:
        fresh = (_regrade if options.regrade else _rerun)(project, db, fresh, code, earlier)
    elif code and options.resume:
        fresh = _resume(project, db, fresh, code)
    return fresh._replace(scripts=scripts)


def _vet(options: Options) -> None:
    if options.resume + options.failed + bool(options.regrade) > 1:
        raise InputError("Give only one of --resume, --failed and --regrade.")
    if not isinstance(options.trials, int) or not 1 <= options.trials <= 1000:
        raise InputError("The number of trials is from 1 to 1,000.")
    if options.prompt is None and (options.model or options.variables):
        raise InputError("--model and --var go with --prompt, as in --prompt recorded. An agent chooses its own model.")
    if options.prompt is not None and (options.regrade or options.tools == "live"):
        raise InputError("--prompt asks a model anew and has no real tools. Leave out --regrade and --tools live.")


def _earlier(db: Database, options: Options) -> Run | None:
    """A prompt may be tried on what the agent failed, but never the agent on only what a prompt failed."""
    if options.regrade or (options.failed and options.prompt):
        return runs.get_run(db, find_run(db, options.regrade))
    return runs.get_run(db, last_agent_run(db)) if options.failed else None


def _scripts(project: Project, cases: list[Case], reference: str, options: Options) -> "Scripts":
    from tracemine.runner.prompting.scripts import write_scripts

    scripts = write_scripts(project, cases, reference, options.model, options.variables)
    if not scripts.by_case:
        case_id, why = next(iter(scripts.left_out.items()))
        raise InputError(
            f"The case {case_id} cannot test this prompt: {why}. `tracemine promote` records a prompt if the trace"
            " shows one; otherwise give --prompt FILE and --model."
        )
    return scripts


def select(project: Project, options: Options) -> list[CaseFile]:
    """Return the cases that a new run would have."""
    found = _found(project, options.paths)
    chosen, excluded = _tagged(found, options)
    if not chosen:
        raise UnfinishedError(_nothing_chosen(project, found, options, None, excluded))
    return chosen


def _found(project: Project, paths: Sequence[Path]) -> list[CaseFile]:
    return load_cases(paths) if paths else golden_cases(project.golden)


def _regrade(project: Project, db: Database, fresh: Planned, code: Code, earlier: Run) -> Planned:
    """The answers are still those of the code and the model that gave them."""
    counts, then = _trial_counts(db, earlier), runs.get_code(db, earlier.id)
    kept = earlier.options.model_dump(include={"tools", "rerun", "gone", "flaky"})
    prompt = earlier.options.prompt
    stale = not prompt and bool(difference(project, then, code))
    asked = fresh.run.options.model_copy(update={**kept, "prompt": prompt, "regrade": earlier.id, "stale": stale})
    answered = earlier.model_dump(include={"git_sha", "dirty", "agent_model"})
    run = fresh.run.model_copy(update={**answered, "options": asked})
    return Planned(run, [(case, counts[case.id]) for case, _ in fresh.plan], then)


def _rerun(project: Project, db: Database, fresh: Planned, code: Code, earlier: Run) -> Planned:
    from tracemine.results.accept import failed_elsewhere

    counts, asked = _trial_counts(db, earlier), fresh.run.options
    plan = [(case, max(trials, counts[case.id])) for case, trials in fresh.plan]
    flaky = {} if asked.prompt else failed_elsewhere(project, db, fresh.run, code, plan)
    gone = tuple(case_id for case_id, why in asked.excluded.items() if why == _GONE or not asked.prompt)
    asked = asked.model_copy(update={"rerun": earlier.id, "gone": gone, "flaky": tuple(flaky)})
    return Planned(fresh.run.model_copy(update={"options": asked}), plan, code)


def _trial_counts(db: Database, run: Run) -> dict[str, int]:
    return {case.id: trials for case, trials in runs.get_plan(db, run.id)}


def _resume(project: Project, db: Database, fresh: Planned, code: Code) -> Planned:
    """Return the last run of this selection if it is unfinished, and otherwise the new one."""
    asked = fresh.run.options
    earlier = (runs.get_run(db, run_id) for run_id in run_ids(db))
    for age, run in enumerate(run for run in earlier if _prompting(run.options) == _prompting(asked)):
        if _DESELECTED in run.options.excluded.values():
            continue
        if _selection(run.options) == _selection(asked):
            if run.finished_at:
                break
            plan, then = runs.get_plan(db, run.id), runs.get_code(db, run.id)
            if obstacle := _obstacle(run, plan, fresh) or (not asked.prompt and difference(project, then, code)):
                raise InputError(
                    f"Run {run.id} cannot be resumed: {obstacle}. Undo that, or start a new run without --resume."
                )
            return Planned(run, plan, then, resumed=True)
        if not (age or run.finished_at or asked.paths or asked.tags):
            raise InputError(
                f"Run {run.id} is unfinished, but it is not a run of all the cases."
                f" Go on with `{_command_to_finish(run.options)}`, or start a new run without --resume."
            )
    return fresh


def _prompting(asked: RunOptions) -> list[str]:
    """Return the flags that ask for the run's prompt and model."""
    if not (tested := asked.prompt):
        return []
    return ["--prompt", tested.asked, *(["--model", tested.model] if tested.model else [])]


def _selection(asked: RunOptions) -> tuple[object, ...]:
    return set(asked.paths) or {"golden"}, set(map(tag_key, asked.tags)), asked.regrade, asked.rerun


def _obstacle(run: Run, plan: Plan, fresh: Planned) -> str | None:
    """Return what today's command or cases say that the run, if it went on, would not honour."""
    then, today = run.options, fresh.run.options
    if then.prompt != today.prompt:
        return "the prompt, or what it is filled with, has changed"
    if run.git_sha != fresh.run.git_sha:
        return f"it began at another commit, {(run.git_sha or 'none')[:12]}"
    # Where nothing is said today, replay is safe to go on with. Leave to go live is never remembered.
    if then.tools != today.tools and (today.tools or then.tools == "live"):
        return f"its tools were {then.tools or 'unset'}, and today they are {today.tools or 'unset'}"
    if today.trials not in (1, then.trials):
        return f"it began with --trials {then.trials}"
    old, new = ({case.id: case_fields(case) for case, _ in cases} for cases in (plan, fresh.plan))
    changed = next((case_id for case_id in old | new if old.get(case_id) != new.get(case_id)), None)
    return changed and f"the case {changed} was added, edited or removed"


def _command_to_finish(asked: RunOptions) -> str:
    if asked.regrade or asked.rerun:
        flags = ["--regrade", asked.regrade] if asked.regrade else ["--failed", *_prompting(asked)]
        return shlex.join(["tracemine", "run", *flags])
    sets = (word for tag in asked.tags for word in ("--set", tag))
    return shlex.join(["tracemine", "run", *asked.paths, *sets, *_prompting(asked), "--resume"])


def _require_gate_tags(project: Project, everything: list[CaseFile]) -> None:
    """Refuse a threshold on a tag that no case has, since a misspelt one would guard nothing."""
    for tag in project.settings.gate.tags:
        if not any(has_tag(entry.case.tags, tag) for entry in everything):
            raise InputError(f"[gate] tags names {tag}, and no case has that tag. Correct it in tracemine.toml.")


def _tagged(found: list[CaseFile], options: Options) -> tuple[list[CaseFile], dict[str, str]]:
    """Return the cases in the sets that are asked for, and why any of them is left out."""
    in_set = [entry for entry in found if _in_set(entry, options)]
    held = [entry for entry in in_set if has_tag(entry.case.tags, HOLDOUT)]
    if not held or has_tag(options.tags, HOLDOUT):
        return in_set, {}
    asked_for = set(options.paths) - {entry.path for entry in found if not has_tag(entry.case.tags, HOLDOUT)}
    excluded = {entry.case.id: HOLDOUT for entry in held if entry.path not in asked_for}
    return [entry for entry in in_set if entry.case.id not in excluded], excluded


def _from_earlier(
    db: Database, earlier: Run, found: list[CaseFile], options: Options
) -> tuple[list[CaseFile], dict[str, str]]:
    """Return today's version of the cases in an earlier run: all of them, or with --failed those that did not pass."""
    outcomes = runs.get_outcomes(db, earlier.id)
    wanted = set(() if options.regrade else earlier.options.gone) | {
        case.id
        for case, trials in runs.get_plan(db, earlier.id)
        if options.regrade or any(outcomes.get((case.id, number + 1)) != "pass" for number in range(trials))
    }
    # A case that lies outside the paths given today is not asked for, rather than gone.
    missed = set() if options.paths else wanted
    gone = sorted(missed - {entry.case.id for entry in found})
    chosen = [entry for entry in found if entry.case.id in wanted and _in_set(entry, options)]
    return chosen, dict.fromkeys(gone, _GONE)


def _in_set(entry: CaseFile, options: Options) -> bool:
    return not options.tags or has_tag(entry.case.tags, *options.tags)


def _from_root(project: Project, paths: Sequence[Path]) -> tuple[str, ...]:
    whole = [path.absolute() for path in paths]
    return tuple(
        (path.relative_to(project.root) if path.is_relative_to(project.root) else path).as_posix() for path in whole
    )


def _nothing_chosen(
    project: Project, found: list[CaseFile], options: Options, earlier: Run | None, excluded: dict[str, str]
) -> str:
    if not found and options.cases is not None:
        return "No cases were given. Give at least one."
    if not found:
        where = ", ".join(str(shown_path(path)) for path in options.paths or [project.golden])
        return f"There are no cases in {where}. Make one with `tracemine triage` or `tracemine promote`."
    if earlier and excluded:
        return f"No case selected: {next(iter(excluded))} of run {earlier.id} is gone. `tracemine run` runs the rest."
    if earlier:
        which = "failed in" if options.failed else "was part of"
        return f"No case selected: none of these {which} run {earlier.id}. `tracemine run` runs them all."
    if not any(_in_set(entry, options) for entry in found):
        tags = ", ".join(sorted({tag for entry in found for tag in entry.case.tags})) or "none"
        return f"No case is tagged {' or '.join(options.tags)}. Give --set one of the tags in use: {tags}."
    return f"No case selected: all are tagged {HOLDOUT}. Ask for them with --set {HOLDOUT}."
