"""Proposing `[tools] replay`, from the cached traces, the cases and the project's code."""

from collections.abc import Sequence

from tracemine.agents.tools import defined_in, known_tools, proposal
from tracemine.cases.case import Case
from tracemine.config import Project
from tracemine.store import cache
from tracemine.store.database import open_database


def propose_tools(project: Project, cases: Sequence[Case] = ()) -> list[str]:
    """Return lines for tracemine.toml, or none if no tool that production called is a function here."""
    names = set[str]().union(*known_tools(project, cases))
    if (project.state / "traces.db").exists():
        with open_database(project.state, "traces") as db:
            names.update(cache.called_tools(db))
    places = defined_in(project.root, names)
    missing = ", ".join(sorted(names - places.keys()))
    return [*proposal(places), *([f"# Not found in the code: {missing}"] if places and missing else [])]
