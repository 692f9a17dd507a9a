"""The request that a trace opens with, the turns before it, and the answer that it closes on.

Each is sought from the root inwards, since the outermost step that has it knows what the user sent or saw. A model's
prompt is often the request inside a template, and its last words may have been rewritten, or belong to a sub-task.
"""

from dataclasses import dataclass, field
from itertools import pairwise

from tracemine.models.trace import trace_row_id
from tracemine.text import as_text
from tracemine.traces.arguments import holds
from tracemine.traces.extraction.dialects import read_history
from tracemine.traces.extraction.dialects.parts import Call, Part, Said, is_reply, last_words, user_turns
from tracemine.traces.extraction.dialects.plain import (
    ANSWER_WORDS,
    REQUEST_WORDS,
    Leaf,
    headline,
    is_object_repr,
    leaves,
    react,
)
from tracemine.traces.extraction.tree import Step

_GENERATIONS_READ = 8
_LEAVES_TRIED = 50

_STATUSES = {"ok", "done", "success", "completed", "complete", "finished", "true", "false", "end", "__end__"}
_FINAL_TOOLS = ("final_answer", "final_result", "final_output")
_ENVELOPE_PATHS = (".text", ".content", ".completion", ".response", ".message", ".output", ".generation")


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
