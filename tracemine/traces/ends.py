"""The two ends of a trace: the request that it opens with and the answer that it closes on.

Both are sought from the root inwards. The outermost step that has them knows what the user sent and saw; a model's
prompt is often that request inside a template, and its last words may belong to a sub-task.
"""

from dataclasses import dataclass, field
from typing import Any

from tracemine.models.trace import trace_row_id
from tracemine.text import as_text
from tracemine.traces.dialects import read_history
from tracemine.traces.dialects.parts import Call, Part, Said
from tracemine.traces.dialects.plain import ANSWER_WORDS, REQUEST_WORDS, Leaf, is_object_repr, leaves
from tracemine.traces.dialects.prose import react
from tracemine.traces.tree import Step

_STATUSES = {"ok", "done", "success", "completed", "complete", "finished", "true", "false", "end", "__end__"}
_FINAL_TOOLS = ("final_answer", "final_result", "final_output")
_PROMPTS_READ = 8


@dataclass
class Opening:
    history: list[Part] = field(default_factory=list)
    request: str | None = None
    rest: list[Part] = field(default_factory=list)
    """What the same payload holds after the request."""
    found_in: dict[str, str] = field(default_factory=dict)


def user_turns(parts: list[Part]) -> list[int]:
    return [index for index, part in enumerate(parts) if isinstance(part, Said) and part.role == "user"]


def text_at(parts: list[Part], index: int) -> str:
    return part.text if isinstance(part := parts[index], Said) else ""


def find_opening(steps: list[Step], generations: list[Step]) -> Opening:
    """Return the request and the turns before it."""
    leading = generations[:_PROMPTS_READ]
    prompts = [text_at(step.heard, index) for step in leading[:1] for index in user_turns(step.heard)]
    prompted = next((step for step in generations if user_turns(step.heard)), None)
    around = prompted.lineage() if prompted else [step for step in steps if not step.aside and step.type != "TOOL"]
    for step in around:
        if turns := user_turns(step.heard):
            # An input logged once the run was over holds the turns that this trace went on to make.
            asked = [index for index in turns if prompts and text_at(step.heard, index) == prompts[-1]]
            opening = _cut(step, (asked or turns)[-1])
        elif leaf := _request_leaf(step, prompts):
            history = read_history(step.input) if isinstance(step.input, dict) else []
            opening = Opening(history, leaf.text, [], {"request": f"input{leaf.path} of {step}"})
        else:
            continue
        if step is prompted:
            opening = _untemplated(opening, leading)
        return _with_history(opening, leading)
    for step in around:
        if turns := user_turns(step.spoke):
            return Opening(
                step.spoke[: turns[-1]], text_at(step.spoke, turns[-1]), [], {"request": f"output of {step}"}
            )
        if step.input and step.input != {"args": [], "kwargs": {}}:
            return Opening(request=as_text(step.input), found_in={"request": f"input of {step}"})
    return Opening()


def _cut(step: Step, index: int) -> Opening:
    parts = step.heard
    return Opening(parts[:index], text_at(parts, index), parts[index + 1 :], {"request": f"input of {step}"})


def _request_leaf(step: Step, prompts: list[str]) -> Leaf | None:
    """Return the string that is the request, going by its key and by whether a model was asked it."""
    outermost = step.parent is None or step.parent.row.id == trace_row_id(step.row.trace_id)
    if isinstance(step.input, str):
        is_request = outermost or not prompts or any(step.input in prompt for prompt in prompts)
        return Leaf("", step.input, 0) if is_request and not is_object_repr(step.input) else None
    found = sorted(leaves(step.input, REQUEST_WORDS), key=lambda leaf: (-leaf.rank, -len(leaf.text)))[:50]
    asked = [leaf for leaf in found if any(leaf.text in prompt for prompt in prompts[-2:])]
    exact = [leaf for leaf in asked if leaf.text == prompts[-1]]
    telling = [leaf for leaf in asked if leaf.rank] or [leaf for leaf in found if leaf.rank and outermost]
    # Without a telling key, only a sentence will do: a lone word is a value for a template, not a request.
    sentences = [leaf for leaf in (asked if prompts else found) if leaf.text.count(" ") >= 2]
    unchecked = [] if prompts else [leaf for leaf in found if leaf.rank or leaf.path == ".args[0]"]
    if telling and telling[0].rank > (exact[0].rank if exact else 0) and telling[0] in asked:
        return telling[0]
    return next(iter(exact or telling or sentences or unchecked), None)


def _untemplated(opening: Opening, generations: list[Step]) -> Opening:
    """Prefer a later prompt that the first one quotes, as when a classifier sees the request before the agent does."""
    for step in generations[1:]:
        if turns := user_turns(step.heard):
            text = text_at(step.heard, turns[-1])
            if opening.request and len(text) > 10 and text != opening.request and text in opening.request:
                return _cut(step, turns[-1])
    return opening


def _with_history(opening: Opening, generations: list[Step]) -> Opening:
    """Take the earlier turns from a model's input when the request came without them."""
    source = opening.found_in["request"]
    for step in generations if not _has_reply(opening.history) else ():
        asked = [index for index in user_turns(step.heard) if (opening.request or "") in text_at(step.heard, index)]
        if asked and _has_reply(step.heard[: asked[-1]]) and user_turns(step.heard[: asked[-1]]):
            opening.history, source = step.heard[: asked[-1]], f"input of {step}"
        if asked:
            break
    if user_turns(opening.history) or _has_reply(opening.history):
        opening.found_in["history"] = source
    return opening


def _has_reply(parts: list[Part]) -> bool:
    return any(isinstance(part, Call) or (isinstance(part, Said) and part.role == "assistant") for part in parts)


def last_words(parts: list[Part]) -> str | None:
    """Return the assistant's text that the parts end on."""
    last = next((part for part in reversed(parts) if isinstance(part, Said | Call)), None)
    return last.text if isinstance(last, Said) and last.role == "assistant" and last.text.strip() else None


def find_answer(around: list[Step], last: Step | None, request: str | None) -> tuple[str, str] | None:
    """Return the answer and where it was found, given the last generation and the steps around it, outermost first."""
    said = last and (last_words(last.spoke) or _structured(last))
    for step in around:
        if any(isinstance(part, Said | Call) for part in step.spoke):
            if text := last_words(step.spoke):
                return text, f"output of {step}"
        elif leaf := _answer_leaf(step, said, request):
            # An application may log only the start of a long answer.
            if not (said and len(said) > len(leaf.text) > 40 and said.startswith(leaf.text.rstrip(".… "))):
                return leaf.text, f"output{leaf.path} of {step}"
            break
    if last and said and not _abandoned(last, request):
        return said, f"output of {last}"
    for step in around:
        if isinstance(step.output, dict | list) and step.output and not step.spoke and step.row.level != "ERROR":
            return as_text(step.output), f"output of {step}"
    return None


def _structured(generation: Step) -> str | None:
    """Return an answer that the model gave as JSON, or through a tool that exists only to carry it."""
    final = generation.spoke[-1] if generation.spoke else None
    if isinstance(final, Call) and final.name in _FINAL_TOOLS:
        is_lone = isinstance(final.args, dict) and len(final.args) == 1
        return as_text(next(iter(final.args.values())) if is_lone else final.args)
    output = generation.output
    if not output or generation.spoke or (isinstance(output, dict) and ("role" in output or "choices" in output)):
        return None
    texts = list(leaves(output, ANSWER_WORDS))
    best = max(texts, key=lambda leaf: leaf.rank, default=None)
    return best.text if best and best.rank and best is _longest(texts) else as_text(output)


def _answer_leaf(step: Step, said: str | None, request: str | None) -> Leaf | None:
    output: Any = step.output
    if step.row.level == "ERROR" and not said:
        return None
    if isinstance(output, str):
        if is_object_repr(output) or output.startswith(("data: ", "event: ")) or (said and output.lower() in _STATUSES):
            return None
        text = last_words(react([Said("assistant", output)]))
        return Leaf("", text, 0) if text else None
    found = [leaf for leaf in leaves(output, ANSWER_WORDS) if leaf.text != request or leaf.text == said]
    found = [leaf for leaf in found if leaf.text.lower() not in _STATUSES or leaf.text == said]
    best = max(found, key=lambda leaf: (leaf.rank, leaf.text == said, len(leaf.text)), default=None)
    if said and said.startswith("{") and best and best.text in said and best is not _longest(found):
        return None  # The model's own JSON, of which this field is not the main part.
    return best if best and best.rank else next((leaf for leaf in found if leaf.text == said), None)


def _longest(found: list[Leaf]) -> Leaf:
    return max(found, key=lambda leaf: len(leaf.text))


def _abandoned(last: Step, request: str | None) -> bool:
    """Tell whether the last generation served a sub-task of a run that then failed or never ended."""
    if any(text_at(last.heard, index) == request for index in user_turns(last.heard)):
        return False
    return any(
        step.input is not None and (step.row.level == "ERROR" or is_running(step)) for step in last.lineage()[:-1]
    )


def is_running(step: Step) -> bool:
    row = step.row
    return not (row.ended_at or row.output or row.type == "EVENT" or row.id == trace_row_id(row.trace_id))
