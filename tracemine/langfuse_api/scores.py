"""A score as Langfuse takes it."""

from typing import Any

from pydantic_core import to_json

from tracemine.langfuse_api import ids
from tracemine.models.case import Source
from tracemine.text import printable

_COMMENT_CHARACTERS = 4000
_DATA_TYPES = {bool: "BOOLEAN", float: "NUMERIC", str: "CATEGORICAL"}


def score_json(score_id: str, name: str, value: bool | float | str, comment: str | None, target: dict[str, Any]) -> str:
    """Return the score's body. The caller has already redacted the comment."""
    body = {
        "id": score_id,
        "name": ids.SCORE_PREFIX + name,
        "dataType": _DATA_TYPES[type(value)],
        "value": int(value) if isinstance(value, bool) else value,
        # Left out, an earlier version's comment would stay; null clears it.
        "comment": printable(comment[:_COMMENT_CHARACTERS]) if comment else None,
        **target,
    }
    return to_json(body).decode()


def on_trial(trace_id: str) -> dict[str, Any]:
    return {"traceId": trace_id, "environment": ids.ENVIRONMENT}


def on_run(run_id: str) -> dict[str, Any]:
    return {"datasetRunId": ids.experiment_id(run_id), "environment": ids.ENVIRONMENT}


def on_source(source: Source, as_of: int) -> dict[str, Any]:
    """The whole team writes to a production trace's scores, and `as_of` tells whose word is the latest."""
    return {"traceId": source.trace_id, "environment": source.environment or "default", "metadata": {"as_of": as_of}}
