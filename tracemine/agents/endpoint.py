"""Reaching whatever an Endpoint in tracemine.toml names."""

from tracemine.agents.connection import Connection
from tracemine.config import Endpoint, Project
from tracemine.errors import InputError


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
