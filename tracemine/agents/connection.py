"""What the three ways of reaching the user's code have in common: JSON in, JSON out, within a deadline."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tracemine import limits
from tracemine.config import AgentSettings, Endpoint, Project
from tracemine.errors import InputError
from tracemine.hosts import shown
from tracemine.privacy.secrets import without_secrets
from tracemine.text import ending, excerpt, load_json

if TYPE_CHECKING:
    from tracemine.agents.workers import Workers

Request = dict[str, Any]

AGENT = "the agent"
TOO_BIG = f"sent more than {limits.REPLY_BYTES // limits.MB} MB"


class CallError(Exception):
    """The user's code gave no usable answer. The message completes a sentence, as in "the agent timed out"."""


class ExitError(CallError):
    """A command ran to its end and reported failure."""


class Connection(ABC):
    """Safe to share between the workers of a pool."""

    is_decorated = False
    """It is a function under @tracemine.check, which takes our own messages and may be tried without a trial."""
    stubbed: dict[str, Any] | None = None
    """What became of a Python agent's tools, if they were named or are a framework's."""

    def __init__(self, role: str, timeout: float) -> None:
        self.role = role
        """What is being called, such as "the agent"."""
        self.timeout = timeout
        self.overdue = f"{role} timed out after {timeout:g} s"

    @abstractmethod
    def send(self, request: Request, traceparent: str) -> bytes:
        """Return the reply, or raise CallError."""

    def ask(self, request: Request, traceparent: str, has_acted: Callable[[], bool]) -> tuple[bytes, float]:
        """Return an agent's reply and the seconds it took. One that is busy is asked again, unless it has acted."""
        began = time.perf_counter()
        return self.send(request, traceparent), time.perf_counter() - began

    def is_idle(self) -> bool:
        """Tell whether the calls that have returned are known to have left nothing running."""
        return False

    @abstractmethod
    def close(self) -> None: ...


def parse_json(data: bytes) -> Any:
    """Return the JSON that the user's code sent, or raise CallError."""
    try:
        return load_json(data)
    except RecursionError:
        raise CallError(f"sent JSON nested more than {limits.NESTING} levels deep") from None
    except ValueError:
        raise CallError(f"did not send JSON: {quoted(data)}") from None


def quoted(data: bytes) -> str:
    return excerpt(data[:8000].decode(errors="replace"), 200) or "(nothing)"


def last_words(data: bytes) -> str:
    """Return the end of what a program wrote. Secrets go first, since a cut may take the label that gives one away."""
    return ending(without_secrets(data[-20_000:].decode(errors="replace"), {}), 300)


def raised(words: str, where: str) -> str:
    return f"{excerpt(words, 300)}{where}"


def not_json(why: str) -> CallError:
    return CallError(f"returned something that is not JSON ({why})")


def connect(
    project: Project,
    endpoint: Endpoint,
    role: str,
    function: Callable[..., Any] | None = None,
    workers: "Workers | None" = None,
) -> Connection:
    """Return a connection without calling anything, or raise InputError if the endpoint cannot work."""
    if function is not None:
        from tracemine.agents.python import FunctionConnection

        return FunctionConnection(role, endpoint.timeout, function, project)
    if endpoint.python:
        from tracemine.agents.workers import WorkerConnection, spare_workers

        return WorkerConnection(role, endpoint.timeout, endpoint.python, workers or spare_workers(project))
    if endpoint.url:
        from tracemine.agents.endpoints import Shape
        from tracemine.agents.http import HttpConnection

        shape = Shape(endpoint) if isinstance(endpoint, AgentSettings) else None
        return HttpConnection(role, endpoint.timeout, endpoint.url, endpoint.headers, project.env, shape)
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
