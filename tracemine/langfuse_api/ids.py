"""The names and ids of what we put in Langfuse. Each id derives from what it stands for, so a resend adds nothing."""

from functools import lru_cache
from hashlib import sha256

from tracemine.models.run import Run

ENVIRONMENT = "tracemine"
"""Where trials are filed, apart from production."""

SCORE_PREFIX = "tracemine."
LABEL = "tracemine.label"
CLEARED = "cleared"
"""The value of a label or a review that was taken back. Langfuse allows too few deletes a day to remove it."""

_TRIAL_PREFIX = "7ace7e57"


def digest(*parts: object) -> str:
    """Return 32 hex digits that stand for these parts, on any machine."""
    return sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:32]


def commit_name(run: Run) -> str:
    return run.git_sha[:7] + ("-dirty" if run.dirty else "") if run.git_sha else "no-commit"


@lru_cache(maxsize=8)
def experiment_id(run_id: str) -> str:
    return digest("experiment", run_id)


def trial_trace_id(run_id: str, case_id: str, number: int) -> str:
    # A run's ids share their start, so they sit together in the outbox however large it has grown.
    return _TRIAL_PREFIX + experiment_id(run_id)[:8] + digest(run_id, case_id, number)[:16]


def root_span_id(trace_id: str) -> str:
    return trace_id[16:]


def traceparent(run_id: str, case_id: str, number: int) -> str:
    """Return the W3C header under which an instrumented agent's spans join the trial's trace."""
    trace_id = trial_trace_id(run_id, case_id, number)
    return f"00-{trace_id}-{root_span_id(trace_id)}-01"


def is_trial_trace(trace_id: str) -> bool:
    return trace_id.startswith(_TRIAL_PREFIX)
