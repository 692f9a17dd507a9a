"""The ids and addresses of what we put in Langfuse. An id derives from what it stands for, so a resend adds nothing."""

import re
from functools import lru_cache
from hashlib import sha256
from urllib.parse import parse_qs, quote, unquote, urlsplit

from tracemine.errors import InputError
from tracemine.models.run import Run

DATASET = "tracemine-golden"

SCORE_PREFIX = "tracemine."
LABEL = "tracemine.label"
MODE = "tracemine.mode"
MODEL_MODE = "tracemine.mode_by_model"
CLEARED = "cleared"
"""The value of a label or a review that was taken back. Langfuse allows too few deletes a day to remove it."""

_TRIAL_PREFIX = "7ace7e57"


def digest(*parts: object) -> str:
    """Return 32 hex digits that stand for these parts, on any machine."""
    return sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:32]


def commit_name(run: Run) -> str:
    return run.commit.replace("+", "-") if run.git_sha else "no-commit"


@lru_cache(maxsize=8)
def experiment_id(run_id: str) -> str:
    return digest("experiment", run_id)


def trial_trace_id(run_id: str, case_id: str, number: int) -> str:
    # A run's ids share their start, so they sit together in the outbox however large it has grown.
    return _TRIAL_PREFIX + experiment_id(run_id)[:8] + digest(run_id, case_id, number)[:16]


def root_span_id(trace_id: str) -> str:
    return trace_id[16:]


def call_span_id(trace_id: str, index: int) -> str:
    return digest(trace_id, index)[:16]


def traceparent(run_id: str, case_id: str, number: int) -> str:
    """Return the W3C header under which an instrumented agent's spans join the trial's trace."""
    trace_id = trial_trace_id(run_id, case_id, number)
    return f"00-{trace_id}-{root_span_id(trace_id)}-01"


def is_trial_trace(trace_id: str) -> bool:
    return trace_id.startswith(_TRIAL_PREFIX)


def trace_url(base_url: str, trace_id: str, project_id: str | None) -> str:
    """Return a trace's page. Without the project's id, it is the short form, which only v3 redirects."""
    return (
        _page(base_url, "project", project_id, "traces", trace_id) if project_id else _page(base_url, "trace", trace_id)
    )


def experiment_url(base_url: str, project_id: str, experiment_id: str) -> str:
    return _page(base_url, "project", project_id, "experiments", "results") + f"?baseline={experiment_id}"


def session_url(base_url: str, project_id: str, session_id: str) -> str:
    return _page(base_url, "project", project_id, "sessions", session_id)


def dataset_url(base_url: str, project_id: str, dataset_id: str) -> str:
    return _page(base_url, "project", project_id, "datasets", dataset_id, "items")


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


def _page(base_url: str, *path: str) -> str:
    return "/".join([base_url, *(quote(part, safe="") for part in path)])
