"""Reaching whatever an Endpoint in tracemine.toml names."""

from tracemine.agents.connection import Connection
from tracemine.config import Endpoint, Project
from tracemine.errors import InputError
from tracemine.hosts import shown


def connect(project: Project, endpoint: Endpoint, role: str) -> Connection:
    """Return a connection without calling anything, or raise InputError if the endpoint cannot work."""
    if endpoint.url:
        from tracemine.agents.http import HttpConnection

        return HttpConnection(role, endpoint.timeout, endpoint.url, endpoint.headers, project.env)
    if endpoint.python:
        from tracemine.agents.python import PythonConnection

        return PythonConnection(role, endpoint.timeout, endpoint.python, project.root)
    if endpoint.command:
        from tracemine.agents.command import CommandConnection

        return CommandConnection(role, endpoint.timeout, endpoint.command, project.root)
    raise InputError(f"Nothing says where {role} is. Give it a url, python or command in tracemine.toml.")


def vet_agent_url(project: Project, tools: str | None) -> str | None:
    """Return what to tell the user if AGENT_URL replaces the file's agent, or raise InputError if it may not."""
    if not project.displaced:
        return None
    url = shown(project.settings.agent.url or "")
    if not project.sources.environment.get("AGENT_URL", "").strip():
        # The file is often the application's own, and its AGENT_URL then names production.
        raise InputError(
            f"AGENT_URL in .env names {url}, but tracemine.toml names another agent, so neither was called. Remove one"
            " of the two, or set AGENT_URL on the command line to choose for one run."
        )
    if project.displaced.tools and not tools:
        raise InputError(
            f'AGENT_URL names {url}, but tools = "{project.displaced.tools}" in tracemine.toml is about another agent,'
            " so neither was called. Unset AGENT_URL, or say what holds for this one with `run --tools`."
        )
    without = ", and without its headers" if project.displaced.headers else ""
    return f"Calling {url} from AGENT_URL, in place of the agent in tracemine.toml{without}."
