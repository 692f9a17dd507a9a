"""The request that a trace opens with, and the turns before it.

Every text that could be the request gets a weight. The outermost step that has it knows what the user sent, since a
model's prompt is often the request inside a template.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from tracemine.models.trace import trace_row_id
from tracemine.text import as_text
from tracemine.traces.arguments import are_alike, holds, is_prose
from tracemine.traces.extraction.dialects import read_history
from tracemine.traces.extraction.dialects.parts import Part, is_reply, last_words, user_turns
from tracemine.traces.extraction.dialects.plain import REQUEST_WORDS, Leaf, headline, is_object_repr, leaves
from tracemine.traces.extraction.tree import Step

# Weights, by what is known of a text.
_GIVEN = 50
_QUOTED_BY_THE_PROMPT = 40
_LABELLED_IN_THE_PROMPT = 35
_PROMPT = 30
_PREVIEW = 25
_UNASKED_WORD = 20
_ECHOED = 15
_WHOLE_INPUT = 10
_WRITTEN_BY_THE_RUN = 5

_STEPS_READ = 8
_LEAVES_TRIED = 50
_WEBHOOK_DEPTH = 14
_PLAINLY = REQUEST_WORDS[: REQUEST_WORDS.index("input") + 1]
_LABELLED = re.compile(
    r"^[#* ]{0,6}(?:(?:user|customer)(?:'s)? )?(?:question|query|request)\**:\**\s*(\S.*(?:\n(?![\w ]{1,20}:).+)*)"
    r"|<(?:user_)?(?:question|query)>\s*([^<]+)</",
    re.IGNORECASE | re.MULTILINE,
)
_USERS_LABEL = re.compile(r"\b(?:user|human|customer|question|query|request|q)\W{0,2}[:>][\s*\"']*$", re.IGNORECASE)
_TEMPLATE = re.compile(
    r"\s*(?:you are an?|summari[sz]e|classify|rewrite|extract|answer|given|based on|use)\b[^\n]{0,300}\n\s*\S",
    re.IGNORECASE,
)
"""How a program's prompt begins. A user's own words may too, so it only makes a reading a guess."""
_BY_POSITION = re.compile(r"\.args\[\d\]")
_MATERIAL = re.compile(r"\b(?:context|documents?|sources|passages|excerpts)\b[^\n]{0,30}[:>\n]", re.IGNORECASE)


@dataclass
class Opening:
    step: Step | None = None
    request: str | None = None
    history: list[Part] = field(default_factory=list)
    rest: list[Part] = field(default_factory=list)
    """What the same payload holds after the request."""
    path: str = "input"
    weight: int = _GIVEN
    history_in: Step | None = None
    has_rival: bool = False

    @property
    def is_guess(self) -> bool:
        return self.has_rival or self.weight in (
            _LABELLED_IN_THE_PROMPT,
            _UNASKED_WORD,
            _WHOLE_INPUT,
            _WRITTEN_BY_THE_RUN,
        )


def find_opening(steps: list[Step], generations: list[Step]) -> Opening:
    best = max(_openings(steps, generations), key=lambda opening: opening.weight, default=Opening())
    return _with_history(best, generations[:_STEPS_READ]) if best.weight > _ECHOED else best


def _openings(steps: list[Step], generations: list[Step]) -> Iterator[Opening]:
    prompted = next((step for step in generations if user_turns(step.heard)), None)
    prompts = list(user_turns(prompted.heard).values()) if prompted else []
    around = prompted.lineage() if prompted else [step for step in steps if not step.aside and step.type != "TOOL"]
    written = {last_words(step.spoke) for step in generations[:_STEPS_READ] if step.heard}
    for step in around:
        if opening := _in_messages(step, prompts) or _in_plain(step, prompts, written):
            text = opening.request or ""
            if step is prompted or (not prompted and step.type == "GENERATION"):
                is_own = bool(around[0].input) and any(last_words(outer.spoke) == text for outer in around[:-1])
                opening.weight = _WRITTEN_BY_THE_RUN if is_own else _PROMPT
                opening.has_rival = bool(_TEMPLATE.match(text))
                yield from () if is_own else _inside(opening, steps[: steps.index(step)], generations)
            elif prompts and _is_address(text) and _TEMPLATE.match(prompts[-1]):
                opening.has_rival = True
            elif prompts and text.isascii() and " " not in text and not any(text in prompt for prompt in prompts):
                opening.weight = _GIVEN if step.heard else _UNASKED_WORD
            elif prompts and Leaf(opening.path, text, 0).is_start_of(prompts[-1], longer_than=len(text)):
                opening.weight = _PREVIEW
            yield opening
            if opening.weight >= _PROMPT:
                return
    for step in around:
        if step.input and step.input != {"args": [], "kwargs": {}} and not user_turns(step.spoke):
            yield Opening(step, as_text(step.input), weight=_WHOLE_INPUT)
            return
        if turns := user_turns(step.spoke):
            yield Opening(step, turns[max(turns)], step.spoke[: max(turns)], path="output", weight=_ECHOED)
            return


def _inside(prompt: Opening, before: list[Step], generations: list[Step]) -> Iterator[Opening]:
    """Yield what may be the request inside a prompt that is a template."""
    text = prompt.request or ""
    for step in generations[:_STEPS_READ]:
        # A router may see the request, in a template, before the agent does.
        later = _in_messages(step, [])
        if later and later.request and 10 < len(later.request) < len(text) and later.request in text:
            later.weight = _QUOTED_BY_THE_PROMPT
            yield later
        elif later and later.request and (shared := _shared_question(text, later.request)):
            yield Opening(prompt.step, shared, prompt.history, prompt.rest, weight=_LABELLED_IN_THE_PROMPT)
    for step in before[:_STEPS_READ]:
        # What a step returns is mostly material for the prompt, but bare text may be speech that it wrote down.
        heard = step.output if isinstance(step.output, str) and "\n" not in step.output else None
        for side, value in (("input", step.input), ("metadata", step.row.metadata), ("output", heard)):
            for leaf in leaves(value, _PLAINLY) if step.type != "GENERATION" else ():
                if 10 < len(leaf.text) < len(text) - 8 and _stands_apart(leaf.text, text):
                    is_named = side != "output" and (leaf.rank or leaf.path in ("", ".args[0]", ".text", ".content"))
                    if is_named or _marks_of_a_request(leaf.text, [text]) > 0:
                        weight = _QUOTED_BY_THE_PROMPT if is_named else _LABELLED_IN_THE_PROMPT
                        yield Opening(step, leaf.text, prompt.history, prompt.rest, side + leaf.path, weight)
    if _MATERIAL.search(text) and len(labelled := _LABELLED.findall(text)) == 1:
        request = "".join(labelled[0]).strip()
        yield Opening(prompt.step, request, prompt.history, prompt.rest, weight=_LABELLED_IN_THE_PROMPT)


def _shared_question(prompt: str, other: str) -> str | None:
    """Return the one line, in the form of a request, that two different templates were both filled with."""
    if prompt in other or other in prompt or prompt[:20] == other[:20]:
        return None
    lines = (line.strip() for line in prompt.splitlines()[-_LEAVES_TRIED:])
    values = {line if line in other else line.partition(": ")[2] for line in lines}
    shared = [v for v in values if len(v) > 10 and _stands_apart(v, other) and _marks_of_a_request(v, [prompt]) > 0]
    return shared[0] if len(shared) == 1 else None


def _is_address(text: str) -> bool:
    return text.startswith(("http://", "https://")) and " " not in text


def _stands_apart(quoted: str, text: str) -> bool:
    """Tell a value that fills a template from some words of a sentence, such as a search for a part of it."""
    before, found, _ = text.partition(quoted)
    return bool(found) and before.rstrip(" ")[-1:] in ("", "\n", ":", "=", ">", '"', "'")


def _in_messages(step: Step, prompts: list[str]) -> Opening | None:
    if not (turns := user_turns(step.heard)):
        return None
    beside = headline(step.input, REQUEST_WORDS) if last_words(step.heard) else None
    if beside and beside.text not in turns.values():
        return Opening(step, beside.text, step.heard, path=f"input{beside.path}")
    # An input that was logged once the run was over also holds the turns that this trace went on to make.
    index = max([index for index, text in turns.items() if text in prompts[-1:]] or turns)
    history, rest = step.heard[:index], step.heard[index + 1 :]
    return Opening(step, turns[index], history, rest)


def _in_plain(step: Step, prompts: list[str], written: set[str | None]) -> Opening | None:
    if not (leaf := _request_leaf(step, prompts, written)):
        return None
    history = read_history(step.input) if isinstance(step.input, dict) else []
    if history and user_turns(history).get(len(history) - 1) == leaf.text:
        history.pop()
    is_plain = bool(prompts) and leaf.text not in prompts and _marks_of_a_request(leaf.text, prompts) <= 0
    others = islice(leaves(step.input, REQUEST_WORDS), _LEAVES_TRIED) if is_plain else ()
    has_rival = any(
        other.text != leaf.text
        and other.text.count(" ") >= 2
        and other.text in prompts[-1]
        and _marks_of_a_request(other.text, prompts) >= bool(leaf.rank)
        for other in others
    )
    if is_plain and not leaf.rank:
        # Two words may only fill a template, and words that no model heard may be the program's name for the step.
        is_heard = any(leaf.text in prompt or are_alike(leaf.text, prompt) for prompt in prompts[-2:])
        has_rival |= (bool(leaf.path) and leaf.text.count(" ") == 1) if is_heard else not leaf.path
    return Opening(step, leaf.text, history, path=f"input{leaf.path}", has_rival=has_rival)


def _marks_of_a_request(text: str, prompts: list[str]) -> int:
    """Weigh a text that has no telling key, such as one passed by position, by its form and its label in a prompt."""
    before, found, _ = (prompts[-1] if prompts else "").rpartition(text)
    is_labelled = bool(found and _USERS_LABEL.search(before[-40:]))
    return 2 * is_labelled + text.rstrip().endswith(("?", "\uff1f", "\u061f")) - 2 * text.startswith("You are ")


def _request_leaf(step: Step, prompts: list[str], written: set[str | None]) -> Leaf | None:
    """Return the string that is the request, going by its key and by whether a model was asked it."""
    trusted = not prompts or step.parent is None or step.parent.row.id == trace_row_id(step.row.trace_id)
    if isinstance(step.input, str):
        is_request = trusted or any(step.input in prompt for prompt in prompts)
        is_whole_chat = len(set(prompts)) > 1 and step.input not in prompts and all(p in step.input for p in prompts)
        return Leaf("", step.input, 0) if is_request and not (is_whole_chat or is_object_repr(step.input)) else None
    found = list(leaves(step.input, REQUEST_WORDS))
    if trusted and not any(leaf.rank for leaf in found):
        # A webhook buries its message. Earlier turns and settings lie as deep, so a model must have been asked it.
        buried = (leaf for leaf in leaves(step.input, REQUEST_WORDS, depth=_WEBHOOK_DEPTH) if leaf.rank)
        found += [leaf for leaf in buried if not prompts or holds(prompts[-1], leaf.text)]
    found = sorted(found, key=lambda leaf: (-leaf.rank, "][" in leaf.path, -len(leaf.text)))[:_LEAVES_TRIED]
    # A state that is logged late also holds what the run made of the request. A model may also repeat it unchanged.
    found = [leaf for leaf in found if leaf.text not in written or any(leaf.text in prompt for prompt in prompts)]
    questions = [leaf for leaf in found if _marks_of_a_request(leaf.text, []) > 0 and "][" not in leaf.path]
    asked = [leaf for leaf in found if any(leaf.text in prompt for prompt in prompts[-2:])]
    told = [
        leaf
        for leaf in found
        if _is_address(leaf.text) or (prompts and is_prose(leaf.text) and are_alike(leaf.text, prompts[-1]))
    ]
    candidates = (
        *(leaf for leaf in asked if leaf.rank or leaf.text == prompts[-1]),
        *(leaf for leaf in found if leaf.rank and trusted),
        # Without a telling key it takes a sentence, since single words fill a template, or else the only value.
        *sorted(
            (leaf for leaf in (asked if prompts else found) if leaf.text.count(" ") >= 2),
            key=lambda leaf: (-_marks_of_a_request(leaf.text, prompts), not "".join(prompts[-1:]).endswith(leaf.text)),
        ),
        *(leaf for leaf in found if len(found) == 1 and trusted and (asked or not prompts) and leaf.path == ".args[0]"),
        *(leaf for leaf in asked if len(found) == 1 and trusted and " " in leaf.text),
        # No model need see what the user sent: it may be rewritten first, or be the address of what is read.
        *(leaf for leaf in told if len(told) == 1 and trusted and _BY_POSITION.fullmatch(leaf.path)),
        *(leaf for leaf in questions if len(questions) == 1 and trusted and leaf.path.count(".") == 1),
    )
    return candidates[0] if candidates else None


def _with_history(opening: Opening, generations: list[Step]) -> Opening:
    """Take the earlier turns from a model's input when the request came without them."""
    if any(map(is_reply, opening.history)):
        opening.history_in = opening.step
        return opening
    for step in generations:
        turns = user_turns(step.heard)
        if asked := [index for index, text in turns.items() if holds(text, opening.request or "")]:
            if any(map(is_reply, before := step.heard[: asked[-1]])):
                opening.history, opening.history_in = before, step
            break
    return opening
