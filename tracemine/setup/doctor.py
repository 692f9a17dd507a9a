"""Testing each connection without changing anything: no agent or hook is called, and no model is paid."""

import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from tracemine.agents.connection import connect, vet_agent_url
from tracemine.agents.http import proxy_for
from tracemine.agents.tools import require_replayed
from tracemine.cases.case import Case, treatment
from tracemine.cases.files import golden_cases
from tracemine.config import Endpoint, LangfuseKeys, Project
from tracemine.delivery.queueing import itemise
from tracemine.errors import InputError, TracemineError
from tracemine.judge.ask import Models
from tracemine.judge.request import UNCONFIRMED
from tracemine.langfuse_api.client import Client, LangfuseError, identify, require_keys
from tracemine.langfuse_api.reading import is_legacy
from tracemine.privacy.secrets import secrets_of
from tracemine.setup.tools import propose_tools
from tracemine.store import outbox
from tracemine.store.database import open_database
from tracemine.text import count

_PATIENCE = 10
_REGIONS = {
    "https://cloud.langfuse.com": "EU",
    "https://us.cloud.langfuse.com": "US",
    "https://jp.cloud.langfuse.com": "Japan",
    "https://hipaa.cloud.langfuse.com": "HIPAA",
}


class Finding(NamedTuple):
    subject: str
    status: Literal["ok", "note", "fail"]
    detail: str
    """What was found and, unless all is well, what to do."""


def examine(project: Project) -> Iterator[Finding]:
    """Yield each finding as it is made."""
    for finding in _findings(project):
        yield finding._replace(detail=secrets_of(project).remove(finding.detail))


def _findings(project: Project) -> Iterator[Finding]:
    cases: list[Case] = []
    try:
        cases = [file.case for file in golden_cases(project.golden)]
        yield Finding("cases", "ok" if cases else "note", f"{count(len(cases), 'case')} in {project.golden}")
    except InputError as error:
        yield Finding("cases", "fail", str(error))
    yield from _langfuse(project, cases)
    yield from _outbox(project)
    yield from _endpoints(project, cases)
    yield from _judge(project, cases)


def _attempt(subject: str, test: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, "ok", test())
    except TracemineError as error:
        return Finding(subject, "fail", str(error))


def _langfuse(project: Project, cases: Sequence[Case]) -> Iterator[Finding]:
    if project.settings.offline:
        yield Finding("keys", "note", "This project is offline. To use Langfuse, remove `offline` from tracemine.toml.")
        return
    try:
        keys = require_keys(project)
        with Client(keys, _PATIENCE) as client:
            home = identify(client)
            region = _REGIONS.get(client.url, "self-hosted")
            yield Finding("keys", "ok", f"project {home.name} at {client.url} ({region})")
            yield _attempt("server", partial(_generation, client))
    except TracemineError as error:
        refused = isinstance(error, LangfuseError) and error.status == 401
        yield Finding("keys", "fail", f"{error}{_key_advice(keys) if refused else ''}")
        return
    if not keys.public_key.startswith("pk-"):
        yield Finding("keys", "note", "A public key starts with pk-. Check LANGFUSE_PUBLIC_KEY.")
    if foreign := sorted(
        {str(case.source.project) for case in cases if case.source and not home.holds(case.source.project)}
    ):
        advice = "A score for a source trace that is not here waits until you push with that project's keys."
        yield Finding("project", "note", f"Some cases came from {', '.join(foreign)}, not {home.name}. {advice}")


def _key_advice(keys: LangfuseKeys) -> str:
    """The other regions are named and never tried, since that would hand them the secret key."""
    if keys.secret_key.startswith("pk-"):
        return "\nLANGFUSE_SECRET_KEY holds a public key (pk-...). The two may be swapped."
    if region := _REGIONS.get(keys.base_url):
        others = ", ".join(f"{name} {url}" for url, name in _REGIONS.items() if name != region)
        return f"\nThat is the {region} region. The others are: {others}."
    return ""


def _generation(client: Client) -> str:
    from tracemine.langfuse_api.sdk import typed_client

    name = "Langfuse"
    with suppress(LangfuseError), typed_client(client, _PATIENCE) as api:
        name += f" {api.health.health(request_options={'max_retries': 0}).version}"
    if is_legacy(client):
        return f"{name}, with the v3 API: one request a trace, and runs appear as sessions"
    return f"{name}, with the v4 API: bulk reads, and runs appear as experiments"


def _outbox(project: Project) -> Iterator[Finding]:
    if not project.state.exists():
        return
    with open_database(project.state, "history") as db:
        itemise(db, project)
        undelivered = sum(group.items for group in outbox.undelivered(db, None))
    if undelivered:
        yield Finding("outbox", "note", f"{count(undelivered, 'item')} undelivered. Run `tracemine push`.")


def _endpoints(project: Project, cases: Sequence[Case]) -> Iterator[Finding]:
    settings = project.settings
    endpoints = {
        "agent": settings.agent,
        "reset hook": settings.environment.reset,
        "read hook": settings.environment.read,
        **{f"check {name}": endpoint for name, endpoint in settings.checks.items()},
    }
    if project.displaced:
        yield _attempt("AGENT_URL", lambda: vet_agent_url(project, None) or "")
    for subject, endpoint in endpoints.items():
        if endpoint:
            yield _attempt(subject, partial(_reach, project, cases, endpoint, f"the {subject}"))
    if any(treatment(case, settings.agent.tools) is None for case in cases):
        advice = 'Under [agent], set tools = "replay" if the agent honours it, or "live" if its tools are safe to call.'
        yield Finding("tools", "fail", f"Some cases came from production or have recorded tools. {advice}")
    is_python = settings.agent.python or not settings.agent.is_set
    if is_python and not settings.agent.tools and (lines := propose_tools(project, cases)):
        yield Finding("tools", "note", "\n".join(["To replay your tools, add this to tracemine.toml:", *lines]))


def _reach(project: Project, cases: Sequence[Case], endpoint: Endpoint, role: str) -> str:
    with closing(connect(project, endpoint, role)) as connection:
        if found := connection.stubbed:
            tools = project.settings.agent.tools
            require_replayed(project, [case for case in cases if treatment(case, tools) == "replay"], found)
            # A framework's tools cannot be counted: some appear only as it runs, and some that exist are never offered.
            replayed = "its framework's tools" if found["is_object"] else count(len(found["names"]), "tool")
            return f"{endpoint.python} loads, with {replayed} to replay; not called"
    if not endpoint.url:
        return f"{endpoint.python} loads; not called" if endpoint.python else "the command is there; not run"
    # Only a connection is opened, because a handler may act on a request of any method.
    url = urlsplit(endpoint.url)
    place = url.netloc.rpartition("@")[2]
    if proxy_for(endpoint.url):
        return f"{place} is behind a proxy; not tested"
    try:
        socket.create_connection((url.hostname, url.port or (443 if url.scheme == "https" else 80)), _PATIENCE).close()
    except (OSError, ValueError) as error:
        raise InputError(f"Nothing answers at {place} ({error}). Start {role}, or correct its URL.") from None
    return f"{place} takes connections; not called"


def _judge(project: Project, cases: Sequence[Case]) -> Iterator[Finding]:
    models, settings = Models(project), project.settings.judge
    try:
        models.require(settings.cheap, settings.strict)
    except InputError as error:
        needed = any(case.user or any(part.rubric for part in case.parts) for case in cases)
        yield Finding("judge", "fail" if needed else "note", str(error) if needed else f"No case uses it yet. {error}")
        return
    for rung, model in (("cheap", settings.cheap), ("strict", settings.strict)):
        finding = _attempt(f"{rung} judge", partial(models.check, model))
        status = "note" if finding.status == "ok" and finding.detail != "active" else finding.status
        advice = f". Consider another for [judge] {rung}." if status == "note" and finding.detail != UNCONFIRMED else ""
        yield Finding(finding.subject, status, f"{model}: {finding.detail}{advice}")
