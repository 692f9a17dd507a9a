"""The turns of a conversation that an application logged under one span.

Steps of one kind may also be a program's sub-tasks or tries. They are turns when each is given words that came from
outside: nothing before it in the trace wrote them, and they quote no earlier turn.
"""

from itertools import pairwise

from tracemine.traces.arguments import leaves, naming, spaced
from tracemine.traces.extraction.opening import find_opening
from tracemine.traces.extraction.tree import Step, in_order
from tracemine.traces.extraction.wording import is_data, is_sentence, is_template

_names_a_turn = naming("turn|chat|message|exchange|interaction|conversation|ask|question|user|human")


def split_turns(steps: list[Step]) -> list[list[Step]]:
    """Return each turn as a tree of its own, or nothing where the trace is one run."""
    kinds: dict[tuple[Step | None, str], list[int]] = {}
    for index, step in enumerate(steps):
        if step.type not in ("GENERATION", "TOOL") and _names_a_turn(step.name) and not (step.tool or step.aside):
            kinds.setdefault((step.parent, spaced(step.name)), []).append(index)
    starts = next((found for found in kinds.values() if len(found) > 1), [])
    if not starts:
        return []
    asked = [find_opening([steps[index]], []) for index in starts]
    requests = [found.request for found in asked if found.request and not (found.is_guess and is_data(found.request))]
    if len(requests) < len(starts) or len(set(requests)) < 2 or any(map(is_template, requests)):
        return []
    outer = find_opening(steps[starts[0]].lineage()[:-1], []).request
    if outer and is_sentence(outer) and outer not in requests:
        return []
    for (start, before), (end, request) in pairwise(zip([0, *starts[1:]], requests, strict=True)):
        around = steps[end].lineage()
        written = [str(text) for step in steps[start:end] if step not in around for _, text in leaves(step.output)]
        if is_sentence(request) and any(request in text for text in written):
            return []
        if any(is_sentence(text) and text != request and text in request for text in (before, *written)):
            return []
    turns = [steps[start:end] for start, end in pairwise([*starts, len(steps)])]
    # Where each turn is one span, what follows the last is the session's own business.
    if all(turn[0] in turn[-1].lineage() for turn in turns[:-1]):
        turns[-1] = [step for step in turns[-1] if step.type == "TOOL" or turns[-1][0] in step.lineage()]
    return [in_order([step.row for step in turn]) for turn in turns]
