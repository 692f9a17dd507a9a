"""Addresses of Langfuse's own screens: making them, and finding the trace in one that was pasted."""

import re
from urllib.parse import parse_qs, quote, unquote, urlsplit

from tracemine.errors import InputError


def trace_url(base_url: str, trace_id: str, project_id: str | None = None) -> str:
    """Return a trace's page. Without the project's id, it is the short form that redirects there."""
    page = f"project/{quote(project_id, safe='')}/traces" if project_id else "trace"
    return f"{base_url}/{page}/{quote(trace_id, safe='')}"


def experiment_url(base_url: str, project_id: str, experiment_id: str) -> str:
    return f"{base_url}/project/{quote(project_id, safe='')}/experiments/results?baseline={experiment_id}"


def session_url(base_url: str, project_id: str, session_id: str) -> str:
    return f"{base_url}/project/{quote(project_id, safe='')}/sessions/{quote(session_id, safe='')}"


def dataset_url(base_url: str, project_id: str, dataset_id: str) -> str:
    return f"{base_url}/project/{quote(project_id, safe='')}/datasets/{quote(dataset_id, safe='')}/items"


def trace_id_in(reference: str) -> str:
    """Return the trace that a pasted URL shows, or the reference itself when it is not a URL."""
    if not (reference := reference.strip().strip("<>")) or not reference.isprintable():
        raise InputError("Name a trace by its id, the start of its id, or its URL in Langfuse.")
    if not re.search(r"^https?://|(^|/)project/[^/]+/|\.\w+(:\d+)?/trace/", reference, re.IGNORECASE):
        return reference
    try:
        url = urlsplit(reference)
    except ValueError:
        url = urlsplit("")
    query = parse_qs(url.query)
    # On a v4 table `peek` is an observation, so it counts only when nothing else names the trace.
    in_path = [unquote(found) for found in re.findall(r"/traces?/([^/]+)/?$", url.path)]
    if found := in_path or query.get("traceId") or query.get("peek"):
        return found[0]
    raise InputError("That URL does not name a trace. Open the trace in Langfuse and copy its address, or its id.")
