"""The request that a trace opens with, and the turns before it.

It is sought from the root inwards: the outermost step that has it knows what the user sent, while a model's prompt is
often that request inside a template.
"""

from dataclasses import dataclass, field

from tracemine.models.trace import trace_row_id
from tracemine.text import as_text
from tracemine.traces.arguments import holds
from tracemine.traces.extraction.dialects import read_history
from tracemine.traces.extraction.dialects.parts import Part, is_reply, last_words, user_turns
from tracemine.traces.extraction.dialects.plain import REQUEST_WORDS, Leaf, headline, is_object_repr, leaves
from tracemine.traces.extraction.tree import Step

_GENERATIONS_READ = 8
_LEAVES_TRIED = 50


@dataclass
class Opening:
    step: Step | None = None
    request: str | None = None
    history: list[Part] = field(default_factory=list)
    rest: list[Part] = field(default_factory=list)
    """What the same payload holds after the request."""
    found_in: dict[str, str] = field(default_factory=dict)


def find_opening(steps: list[Step], generations: list[Step]) -> Opening:
    prompted = next((step for step in generations if user_turns(step.heard)), None)
    prompts = list(user_turns(prompted.heard).values()) if prompted else []
    around = prompted.lineage() if prompted else [step for step in steps if not step.aside and step.type != "TOOL"]
    for step in around:
        if opening := _in_messages(step, prompts) or _in_plain(step, prompts):
            leading = generations[:_GENERATIONS_READ]
            return _with_history(_untemplated(opening, leading) if step is prompted else opening, leading)
    for step in around:
        if turns := user_turns(step.spoke):
            history = step.spoke[: max(turns)]
            return Opening(step, turns[max(turns)], history, found_in={"request": f"output of {step}"})
        if step.input and step.input != {"args": [], "kwargs": {}}:
            return Opening(step, as_text(step.input), found_in={"request": f"input of {step}"})
    return Opening()


def _in_messages(step: Step, prompts: list[str]) -> Opening | None:
    if not (turns := user_turns(step.heard)):
        return None
    beside = headline(step.input, REQUEST_WORDS) if last_words(step.heard) else None
    if beside and beside.text not in turns.values():
        return Opening(step, beside.text, step.heard, found_in={"request": f"input{beside.path} of {step}"})
    # An input that was logged once the run was over also holds the turns that this trace went on to make.
    index = max([index for index, text in turns.items() if text in prompts[-1:]] or turns)
    history, rest = step.heard[:index], step.heard[index + 1 :]
    return Opening(step, turns[index], history, rest, {"request": f"input of {step}"})


def _in_plain(step: Step, prompts: list[str]) -> Opening | None:
    if not (leaf := _request_leaf(step, prompts)):
        return None
    history = read_history(step.input) if isinstance(step.input, dict) else []
    if history and user_turns(history).get(len(history) - 1) == leaf.text:
        history.pop()
    return Opening(step, leaf.text, history, found_in={"request": f"input{leaf.path} of {step}"})


def _request_leaf(step: Step, prompts: list[str]) -> Leaf | None:
    """Return the string that is the request, going by its key and by whether a model was asked it."""
    trusted = not prompts or step.parent is None or step.parent.row.id == trace_row_id(step.row.trace_id)
    if isinstance(step.input, str):
        is_request = trusted or any(step.input in prompt for prompt in prompts)
        is_whole_chat = len(set(prompts)) > 1 and step.input not in prompts and all(p in step.input for p in prompts)
        return Leaf("", step.input, 0) if is_request and not (is_whole_chat or is_object_repr(step.input)) else None
    found = sorted(leaves(step.input, REQUEST_WORDS), key=lambda leaf: (-leaf.rank, -len(leaf.text)))[:_LEAVES_TRIED]
    asked = [leaf for leaf in found if any(leaf.text in prompt for prompt in prompts[-2:])]
    candidates = (
        *(leaf for leaf in asked if leaf.rank or leaf.text == prompts[-1]),
        *(leaf for leaf in found if leaf.rank and trusted),
        # Without a telling key it takes a sentence, since single words fill a template, or else the only value.
        *(leaf for leaf in (asked if prompts else found) if leaf.text.count(" ") >= 2),
        *(leaf for leaf in found if len(found) == 1 and trusted and (asked or not prompts) and leaf.path == ".args[0]"),
    )
    return candidates[0] if candidates else None


def _untemplated(opening: Opening, generations: list[Step]) -> Opening:
    """Prefer a later prompt that the first one quotes, as when a router sees the request before the agent does."""
    for step in generations:
        later, quoting = _in_messages(step, []), opening.request or ""
        if later and later.request and 10 < len(later.request) < len(quoting) and later.request in quoting:
            return later
    return opening


def _with_history(opening: Opening, generations: list[Step]) -> Opening:
    """Take the earlier turns from a model's input when the request came without them."""
    if any(map(is_reply, opening.history)):
        opening.found_in["history"] = f"input of {opening.step}"
        return opening
    for step in generations:
        turns = user_turns(step.heard)
        if asked := [index for index, text in turns.items() if holds(text, opening.request or "")]:
            if any(map(is_reply, before := step.heard[: asked[-1]])):
                opening.history, opening.found_in["history"] = before, f"input of {step}"
            break
    return opening
