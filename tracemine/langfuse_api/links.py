"""Addresses of Langfuse's own screens: making them, and finding the trace in one that was pasted."""

import re
from urllib.parse import parse_qs, quote, unquote, urlsplit

from tracemine.errors import InputError


def trace_url(base_url: str, trace_id: str, project_id: str | None) -> str:
    """Return a trace's page. Without the project's id, it is the short form that redirects there."""
    return (
        _page(base_url, "project", project_id, "traces", trace_id) if project_id else _page(base_url, "trace", trace_id)
    )


def experiment_url(base_url: str, project_id: str, experiment_id: str) -> str:
    return _page(base_url, "project", project_id, "experiments", "results") + f"?baseline={experiment_id}"


def session_url(base_url: str, project_id: str, session_id: str) -> str:
    return _page(base_url, "project", project_id, "sessions", session_id)


def dataset_url(base_url: str, project_id: str, dataset_id: str) -> str:
    return _page(base_url, "project", project_id, "datasets", dataset_id, "items")


def _page(base_url: str, *path: str) -> str:
    return "/".join([base_url, *(quote(part, safe="") for part in path)])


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
