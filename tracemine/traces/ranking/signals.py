"""What a sign of failure is.

A signal's weight is added to the trace's log-odds of being bad. The weights are round numbers, chosen by how seldom a
good trace shows the sign, and fitted to no data: 3 is nearly proof, 2 is worth a look, and 1 or less only breaks ties.
"""

from typing import Literal, NamedTuple, get_args

# Causes come before symptoms, because the first of a trace's strong signals names its failure mode.
Kind = Literal[
    "false_success", "repeated_write", "loop", "tool_error", "error", "cut_off", "debris", "no_answer", "refusal",
    "missing_call", "ungrounded", "odd_call", "gave_up", "disagreement", "complaint", "feedback", "slow", "costly",
    "long", "writes",
]  # fmt: skip
KINDS: tuple[Kind, ...] = get_args(Kind)

READ = 4000
"""How many characters of a message are searched for phrases, which keeps the work bounded."""
STRONG = 1.5
"""The least weight at which a signal names a failure mode by itself."""
SHORT = 3
"""The most user turns in a short conversation. A long one has room to recover, and more ways to go right."""
VAGUE = "…?"
"""Ends a cause that is only a symptom, which may stand for several bugs."""


class Signal(NamedTuple):
    kind: Kind
    weight: float
    reason: str
    """Why this trace is suspect, in plain words."""
    cause: str = ""
    """What every trace with the same fault has in common, as the name of their group."""
