"""What is a matter of degree in a trace, and means something only beside the same agent's other traces.

Each measure is standardised within its agent's traffic, so whatever the agent always does counts for nothing. Their
weights are in weights.json, which `python -m benchmarks.ranking --fit` writes.
"""

import json
import math
from collections.abc import Sequence
from importlib.resources import files
from itertools import pairwise
from typing import NamedTuple

from tracemine.models.conversation import ToolCall
from tracemine.models.trace import Trace
from tracemine.traces.phrases import HEDGES, is_write, split
from tracemine.triage.ranking.signals import failure, is_empty

_SAMPLE = 24
"""So many of a long text's words are enough to tell what share of them another text has."""
_SOURCES = 40_000
"""How many characters of a trace's results are searched for the words of its request and its answer."""


class Measures(NamedTuple):
    """What one trace shows. More is more suspect. Counts are logarithms, and shares run from 0 to 1."""

    steps: float
    wordiness: float
    hedging: float
    changes: float
    no_calls: float
    failed_calls: float
    empty_results: float
    repeated_calls: float
    repeated_tools: float
    repeated_results: float
    unsourced_answer: float
    unfound_request: float
    unused_request: float


NAMES = (*Measures._fields, "odd_length", "odd_length_for_request", "odd_tools", "odd_answer", "odd_ending")
"""Every measure, with those that take other traces to work out. Stored vectors keep this order, so add at the end."""
WEIGHTS: dict[str, float] = json.loads(files(__package__).joinpath("weights.json").read_text(encoding="utf-8"))

REMARKS = {
    "wordiness": "the agent wrote much more than it usually does",
    "hedging": "the agent hedged more than it usually does",
    "no_calls": "the agent called no tool, which is rare for it",
    "empty_results": "more of its calls found nothing than is usual",
    "repeated_calls": "more of its calls were repeats than is usual",
    "repeated_results": "more of its calls gave a result that it already had than is usual",
    "unsourced_answer": "more of the answer's words are in no result or request than is usual",
    "unfound_request": "fewer of the request's words are in the results than is usual",
    "odd_length_for_request": "it took an unusual number of steps for such a request",
    "odd_tools": "its tools are unlike those that similar requests get",
    "odd_ending": "it ends in a way that is rare for this agent",
}
"""What is said of a trace that is far above the usual, for the measures that no signal has words for."""


def measure(
    trace: Trace, calls: Sequence[ToolCall], said: str, told: str, request: Sequence[str], answer: Sequence[str]
) -> Measures:
    """`said` is the agent's text and `told` the user's. The stems are those of the first request and the last reply."""
    each, room = 1 / (len(calls) + 1), max(_SOURCES // (len(calls) + 1), 500)
    results = [str(call.result)[:room] for call in calls]
    arguments = [str(call.args)[:room] for call in calls]
    names = [call.name for call in calls]
    found, used = " ".join(results).lower(), " ".join(arguments).lower()
    sources = f"{found} {told} {(trace.system or '')[:_SOURCES]}".lower()
    return Measures(
        steps=math.log1p(len(trace.messages) - trace.inherited),
        wordiness=math.log(100 + len(said)),
        hedging=math.log1p(sum(map(HEDGES.__contains__, split(said)))),
        changes=math.log1p(sum(map(is_write, names))),
        no_calls=not calls,
        failed_calls=each * sum(map(bool, map(failure, calls))),
        empty_results=each * sum(is_empty(call.result) for call in calls),
        repeated_calls=each * (len(calls) - len(set(zip(names, arguments, strict=True)))),
        repeated_tools=each * sum(one == following for one, following in pairwise(names)),
        repeated_results=each * (len(calls) - len(set(results))),
        unsourced_answer=_share_missing(answer, sources, 4 * _SAMPLE),
        unfound_request=_share_missing(request, found),
        unused_request=_share_missing(request, used),
    )


def _share_missing(stems: Sequence[str], text: str, most: int = _SAMPLE) -> float:
    """Return the share of the stems that the text lacks, lessened where they are too few to tell."""
    sample = sorted(stems)[:: 1 + len(stems) // most]
    missing = len(sample) - sum(map(text.__contains__, sample))
    return missing and missing / len(sample) * len(stems) / (len(stems) + 3)
