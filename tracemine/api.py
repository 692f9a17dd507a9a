"""The functions of the Python API, which docs/python.md describes. Each loads only what it needs.

`project` is a folder in the project, by default the current one. It need not have a tracemine.toml.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

from pydantic import BaseModel, ValidationError

from tracemine.config import AgentSettings, Project, load_project
from tracemine.errors import InputError
from tracemine.models.base import explain
from tracemine.models.trace import ListedTrace, Trace

if TYPE_CHECKING:
    from tracemine.cases.case import Case
    from tracemine.runner.results import Results

Place = str | PathLike[str]
Document = TypeVar("Document")


def load_cases(*paths: Place, project: Place | Project | None = None) -> list["Case"]:
    """Return the cases in the files and folders, or in golden/. Raises InputError if any is malformed."""
    from tracemine.cases import files

    found = files.load_cases(map(Path, paths)) if paths else files.golden_cases(_project(project).golden)
    return [entry.case for entry in found]


def run(
    cases: "Case | Place | Iterable[Case] | Iterable[Place] | None" = None,
    *,
    agent: Callable[[dict[str, Any]], Any] | None = None,
    tools: Literal["replay", "live"] | None = None,
    trials: int = 1,
    tags: str | Iterable[str] = (),
    concurrency: int | None = None,
    timeout: float | None = None,
    max_cost: float | None = None,
    push: bool = False,
    project: Place | Project | None = None,
) -> "Results":
    """Run cases, or the files that hold them, or golden/, against a function or the configured agent.

    A run of files against the configured agent joins the history, as the command's does. Any other is kept nowhere.
    Raises InputError or UnfinishedError, before the first call, if the cases or the set-up are wrong.
    """
    from tempfile import TemporaryDirectory

    from tracemine.agents.host import borrowed
    from tracemine.cases.case import Case
    from tracemine.runner import run as running
    from tracemine.runner.results import Results

    given = [] if cases is None else [cases] if isinstance(cases, Case | str | PathLike | Mapping) else list(cases)
    paths = [Path(item) for item in given if isinstance(item, str | PathLike)]
    built = [item for item in given if isinstance(item, Case)]
    if len(given) not in (len(paths), len(built)):
        raise InputError(
            "Give either paths or Case objects. tracemine.load_cases reads paths, and Case(**keys) a dict."
        )
    options = running.Options(
        paths,
        [tags] if isinstance(tags, str) else list(tags),
        trials,
        tools=tools,
        max_cost=max_cost,
        cases=None if paths or cases is None else built,
        agent=agent,
    )
    here = _with_agent(_project(project), agent, tools=tools, concurrency=concurrency, timeout=timeout)
    is_apart = agent is not None or options.cases is not None
    if push and is_apart:
        raise InputError("Only a run of case files against the configured agent can be pushed. Leave out push=True.")
    if push:
        from tracemine.langfuse_api.client import require_keys

        require_keys(here)
    with TemporaryDirectory(prefix="tracemine-") as scratch, borrowed():
        here = replace(here, scratch=Path(scratch)) if is_apart else here
        results = Results.of(here, running.run(here, options))
    if push:
        from tracemine.delivery.push import BRIEF, deliver, delivery_lines

        done = deliver(here, patience=BRIEF)
        results = replace(results, pushed=done.is_complete, _delivery=tuple(delivery_lines(done, results.run_id)))
    return results


def list_traces(search: str = "", *, limit: int = 20, project: Place | Project | None = None) -> list[ListedTrace]:
    """Return the cached traces that match, most suspicious first and not redacted. A limit of 0 is all."""
    import numpy  # noqa: F401 - before the ranking is, which would limit the caller's numpy to one thread

    from tracemine.triage.labelling import most_suspicious

    if limit < 0:
        raise InputError("limit is a number of traces, or 0 for all.")
    return most_suspicious(_project(project), search, limit)


def load_trace(reference: str, *, project: Place | Project | None = None) -> Trace:
    """Return a trace by its id, a unique prefix or its URL, with its earlier turns and not redacted."""
    from tracemine import export

    here = _project(project)
    return export.whole_conversation(here, export.find_trace(here, reference))


def redacted(
    document: Document,
    *,
    keep: str | Iterable[str] = (),
    replace: Mapping[str, str] | None = None,
    project: Place | Project | None = None,
) -> Document:
    """Return text, a JSON value, a trace or a case in the same shape, with stand-ins for its personal values."""
    from pydantic_core import to_jsonable_python

    from tracemine.models.base import Strict, Tolerant
    from tracemine.redact import Redactor

    redactor = Redactor(_project(project).settings.redact, [keep] if isinstance(keep, str) else keep, replace)
    if isinstance(document, Strict | Tolerant):
        return cast(Document, redactor.redact_model(cast(BaseModel, document)))
    try:
        # The redactor reads only JSON, and would hand back whatever another kind of object holds.
        plain = to_jsonable_python(document) if not isinstance(document, str) else document
    except ValueError:
        raise InputError("Only text, JSON values, traces and cases can be redacted. Convert it first.") from None
    return cast(Document, redactor.redact(plain))


def _project(project: Place | Project | None) -> Project:
    if isinstance(project, Project):
        return project
    if project is not None and not Path(project).is_dir():
        raise InputError(f"{project} is not a folder. Give project the folder that holds golden/.")
    return load_project(None if project is None else Path(project).resolve())


def _with_agent(project: Project, agent: object, **chosen: object) -> Project:
    """Return the project with these settings of the agent, which are checked as the file's are."""
    settings = project.settings.agent
    changes = {key: value for key, value in chosen.items() if value is not None}
    try:
        changes = AgentSettings.model_validate(changes).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise InputError(f"{explain(error)}.") from None
    if agent is not None:
        if not callable(agent):
            raise InputError("agent is a function from the request to the reply. Name any other in tracemine.toml.")
        if (promised := (project.displaced or settings).tools) and "tools" not in changes:
            raise InputError(
                f'tools = "{promised}" in tracemine.toml is about another agent, so nothing was run.'
                ' Say what holds for this one with tools="replay" or tools="live".'
            )
        changes |= {"url": None, "python": None, "command": None, "model": None, "replay_url": None}
        changes |= {"replay_host": AgentSettings().replay_host, "replay_port": 0}
        project = replace(project, displaced=None)
    return replace(project, settings=project.settings.model_copy(update={"agent": settings.model_copy(update=changes)}))
