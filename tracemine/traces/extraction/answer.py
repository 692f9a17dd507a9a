"""The answer that a trace closes on.

It is sought from the root inwards: the outermost step that has it knows what the user saw, while a model's last words
may have been rewritten afterwards, or belong to a sub-task.
"""

from itertools import pairwise

from tracemine.text import as_text
from tracemine.traces.extraction.dialects.parts import Call, Said, last_words, user_turns
from tracemine.traces.extraction.dialects.plain import ANSWER_WORDS, Leaf, headline, is_object_repr, leaves
from tracemine.traces.extraction.dialects.prose import react
from tracemine.traces.extraction.tree import Step

_STATUSES = {"ok", "done", "success", "completed", "complete", "finished", "true", "false", "end", "__end__"}
_FINAL_TOOLS = ("final_answer", "final_result", "final_output")
_ENVELOPE_PATHS = (".text", ".content", ".completion", ".response", ".message", ".output", ".generation")


def find_answer(
    around: list[Step], last: Step | None, generations: list[Step], request: str | None
) -> tuple[str, str] | None:
    """Return the answer and where it was found. `around` encloses the last generation, outermost first."""
    said = (last_words(last.spoke) or _structured(last)) if last else None
    abandoned = last is not None and _was_abandoned(last, request)
    written = {last_words(generation.spoke) for generation in generations}
    for step in around[:1] if abandoned else around:
        if leaf := _answer_in(step, said, written, request):
            # An application may log only the start of a long answer.
            if said and len(said) > len(leaf.text) > 40 and said.startswith(leaf.text.rstrip(".… ")):
                break
            text = leaf.text if leaf.text == said else _without_remarks(leaf.text, generations)
            return text, f"output{leaf.path} of {step}"
    if last and said and not abandoned:
        return said, f"output of {last}"
    if any(step.row.level == "ERROR" for step in around):
        return None
    for step in around:
        returned = isinstance(step.output, dict | list | int | float) and not _is_empty_reply(step.output)
        if returned and not step.spoke and (step.parent is None or step.row.is_root):
            return as_text(step.output), f"output of {step}"
    return None


def _without_remarks(text: str, generations: list[Step]) -> str:
    """Drop what the model said beside its calls from a text that runs all of its words together."""
    for generation in generations:
        # Where a generation logs no output, the step around it does.
        parts = (generation if generation.output is not None else generation.parent or generation).spoke
        for remark, following in pairwise(parts):
            if isinstance(remark, Said) and isinstance(following, Call) and text.startswith(remark.text):
                text = text.removeprefix(remark.text).lstrip() or text
    return text


def _structured(generation: Step) -> str | None:
    """Return an answer that the model gave as JSON, or through a tool that exists only to carry it."""
    final = generation.spoke[-1] if generation.spoke else None
    if isinstance(final, Call) and final.name in _FINAL_TOOLS:
        is_lone = isinstance(final.args, dict) and len(final.args) == 1
        return as_text(next(iter(final.args.values())) if is_lone else final.args)
    output = generation.output
    if generation.spoke or _is_empty_reply(output):
        return None
    best = headline(output, ANSWER_WORDS)
    if best and (best.path in _ENVELOPE_PATHS or best.text == _longest(list(leaves(output, ANSWER_WORDS)))):
        return best.text
    return as_text(output)


def _is_empty_reply(output: object) -> bool:
    if not output:
        return True
    node = output[0] if isinstance(output, list) else output
    while isinstance(node, dict) and len(node) == 1 and isinstance(inner := next(iter(node.values())), dict):
        node = inner
    if not isinstance(node, dict):
        return False
    if isinstance(node.get("messages"), list):
        return True  # Had they held anything, they would have been read as messages.
    blank = any(node.get(key, True) in (None, "", []) for key in ("text", "content", "completion"))
    blank = blank or all(value in (None, "", [], {}) for key, value in node.items() if key != "status")
    return blank or not node.keys().isdisjoint(("role", "choices", "candidates", "object", "finish_reason"))


def _answer_in(step: Step, said: str | None, written: set[str | None], request: str | None) -> Leaf | None:
    output = step.output
    if step.row.level == "ERROR" and not said:
        return None
    if step.spoke:
        # A graph's state may hold its answer beside messages that end on some inner step's words.
        text = last_words(step.spoke)
        beside = headline(output, ANSWER_WORDS[:5])
        return beside if beside and not beside.text.startswith(("{", "[")) else Leaf("", text, 0) if text else None
    if isinstance(output, str):
        if is_object_repr(output) or output.startswith(("data: ", "event: ")) or (said and output.lower() in _STATUSES):
            return None
        text = last_words(react([Said("assistant", output)]))
        return Leaf("", text, 0) if text else None
    found = [
        leaf
        for leaf in leaves(output, ANSWER_WORDS)
        if leaf.text == said or (leaf.text != request and leaf.text.lower() not in _STATUSES)
    ]
    best = max(found, key=lambda leaf: (leaf.rank, leaf.text == said, len(leaf.text)), default=None)
    if not best or not best.rank:
        # No key tells, but a model's words do: the last model may only have reviewed what an earlier one wrote.
        return max((leaf for leaf in found if leaf.text in written), key=lambda leaf: len(leaf.text), default=None)
    if said and said.startswith("{") and best.text in said and best.text != _longest(found):
        return None  # The model's own JSON, of which this field is not the main part.
    return best


def _longest(found: list[Leaf]) -> str:
    return max((leaf.text for leaf in found), key=len)


def _was_abandoned(last: Step, request: str | None) -> bool:
    """Tell whether the last generation served a sub-task of a run that then failed or never ended."""
    around = last.lineage()[:-1]
    if request in user_turns(last.heard).values():
        return False
    return any(step.input is not None and (step.row.level == "ERROR" or step.is_running) for step in around[:-1])
