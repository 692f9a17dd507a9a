"""The request that a trace opens with, and the turns before it.

It is the text that the run was given and that a model was then asked, bare or inside a template. Where it lies and
whether a model heard it are strong evidence, and its key and its form are weaker.
"""

import re
from dataclasses import dataclass, field, replace

from tracemine.text import as_text
from tracemine.traces.arguments import are_alike, holds, naming
from tracemine.traces.extraction import wording
from tracemine.traces.extraction.dialects import read_history
from tracemine.traces.extraction.dialects.chat import ROLES
from tracemine.traces.extraction.dialects.parts import Part, Said, is_reply, last_words, user_turns
from tracemine.traces.extraction.dialects.plain import REQUEST_WORDS, Leaf
from tracemine.traces.extraction.evidence import STEPS_READ, Candidate, Candidates, noted, texts_in
from tracemine.traces.extraction.tree import Step
from tracemine.traces.extraction.wording import fills, is_question, is_sentence, is_template

# The share of a step, and the weight of a field in it; what the models heard; what speaks for a text, and against.
_GIVEN, _EARLY_STEP, _METADATA, _RETURNED = 1, 0.5, 0.5, 0.35
_USERS_TURN, _REQUEST_KEY, _WHOLE, _LIKELY_KEY, _ANY_FIELD, _LISTED = 10, 8, 7, 6, 4.5, 2
_PROMPT, _IN_THE_PROMPT = 3, 2
_ASKED, _QUOTED, _MENTIONED, _LABELLED = 3, 3, 2, 1.5
_SENTENCE, _QUESTION = 1, 1
_ORDERS, _ONE_WORD, _UNHEARD, _TEMPLATE, _NOT_THE_USERS = -3, -3, -4, -8, -9
_LEAST, _SURE = 3, 5.5

_WEBHOOK_DEPTH = 14
_ARGUMENT = re.compile(r"(?:\.kwargs)?\.\w+|\.args\[\d\]")
_names_the_request = naming(
    "question|utterance|message|msg|query|pregunta|pergunta|frage|domanda|mensaje|mensagem"
    "|(?:user|chat|human) (?:input|text|prompt|request|content)"
)
_names_another_text = naming(
    "rewritten|search|standalone|condensed|expanded|enhanced|normali[sz]ed|translated|sql|answer|response|reply"
)
_names_an_outcome = naming("result|output|observation")


@dataclass
class Opening:
    step: Step | None = None
    request: str | None = None
    history: list[Part] = field(default_factory=list)
    rest: list[Part] = field(default_factory=list)
    """What the same payload holds after the request."""
    path: str = "input"
    is_guess: bool = False
    history_in: Step | None = None


def find_opening(steps: list[Step], generations: list[Step]) -> Opening:
    models = [step for step in generations[:STEPS_READ] if user_turns(step.heard)]
    around = models[0].lineage() if models else [step for step in steps if not step.aside and step.type != "TOOL"]
    prompt = _in_messages(models[0], None) if models else None
    outer = next((step for step in around if step.input is not None or step.heard), None)
    given = _in_messages(outer, prompt) if outer and outer.type != "GENERATION" else None
    # A function inside the run may be given the prompt that was made of the request.
    is_inner = outer and outer.parent and not outer.row.is_root and given and is_template(given.request or "")
    if given and not is_inner and not _beside_messages(given, prompt):
        # With no model logged, a function that takes a system prompt may be the call to one.
        is_prompted = not models and any(isinstance(x, Said) and x.role == "system" for x in given.history)
        given.is_guess = is_prompted and is_template(given.request or "")
        return _with_history(given, models)
    best = _Weighing(steps, around[:STEPS_READ], generations[:STEPS_READ], models, prompt).best()
    if best and best.weight >= _LEAST:
        best.is_guess |= not models and is_template(best.text)
        found = _turns_around(best, prompt) if best.step in around else prompt or Opening()
        return _with_history(Opening(best.step, best.text, found.history, found.rest, best.path, best.is_guess), models)
    for step in around:
        if asked := user_turns(step.spoke):
            return Opening(step, asked[max(asked)], step.spoke[: max(asked)], path="output")
        if step.input and step.input != {"args": [], "kwargs": {}} and step not in models:
            return Opening(step, as_text(step.input), is_guess=True)
    return _with_history(replace(prompt, is_guess=True), models) if prompt else Opening()


class _Weighing:
    def __init__(
        self, steps: list[Step], around: list[Step], generations: list[Step], models: list[Step], prompt: Opening | None
    ) -> None:
        self.steps, self.around, self.generations, self.models, self.prompt = steps, around, generations, models, prompt
        self.found = Candidates(_field_weight)
        self.asked = [list(user_turns(step.heard).values())[-1].strip() for step in models]
        heard = [part for step in generations[:2] for part in step.heard if isinstance(part, Said)]
        self.systems = [part.text.strip() for part in heard if part.role == "system"]
        self.given: set[str] = set()
        """The texts in the outermost input that has any."""
        self.made: set[str] = set()
        """What the run made of one of those, such as a translation."""

    def best(self) -> Candidate | None:
        for step in self.around:
            self._add_given(step)
            # Most runs are given one text, which a model is then asked. That leaves nothing to weigh.
            sole = self.found.get(*self.given) if len(self.given) == 1 else None
            is_heard = sole and all(sole.text in text for text in self.asked[:1]) and not sole.text.endswith("...")
            if sole and is_heard and (sole.weight >= _WHOLE or (is_question(sole.text) and sole.weight > _LEAST)):
                return sole
        self._add_early()
        self._add_prompts()
        self.found.mend([text for text in self.asked if "\n" in text and is_template(text)])
        for candidate in self.found:
            self._judge(candidate)
        values = [c.text.strip() for c in self.found if c.marks.get("heard") and c.weight >= _SURE and len(c.text) > 2]
        for candidate in self.found:
            if any(self._wraps(candidate.text.strip(), value) for value in values):
                candidate.mark(wraps=_TEMPLATE)
        return self.found.best(_SURE)

    def _wraps(self, text: str, value: str) -> bool:
        if text in self.given:
            return value in self.given and fills(value, text)
        return (value != text and value in text) if value in self.given else fills(value, text)

    def _add_given(self, step: Step) -> None:
        is_model = step.type == "GENERATION"
        share = _EARLY_STEP if self.given or (is_model and self.models) else _GIVEN
        turn = _in_messages(step, self.prompt)
        found = _beside_messages(turn, self.prompt) if turn else texts_in(step.input, REQUEST_WORDS, _WEBHOOK_DEPTH)
        self.found.add_all(found, step, "input", share)
        texts = {leaf.text.strip() for leaf in found}
        if turn and turn.request and not is_model and not (found and last_words(turn.rest)):
            self.found.add(turn.request, step, "input", place=share * _USERS_TURN)
            texts.add(turn.request.strip())
        if not self.given and not is_model and (not step.parent or step.row.is_root or not self.models):
            self.given = {text for text in texts if not _is_a_word(text) or text in self.asked} or texts

    def _add_early(self) -> None:
        """Add what the steps before the first model took, noted or wrote down, and what the run gives back."""
        before = self.steps[: self.steps.index(self.models[0]) + 1] if self.models else self.steps
        first = self.given
        for step in before[:STEPS_READ]:
            self.found.add_all(noted(step, REQUEST_WORDS), step, "metadata", _METADATA)
            if step.type == "TOOL":
                continue
            returned = texts_in(step.output, REQUEST_WORDS, depth=1)
            echoed = [leaf for leaf in returned if _names_the_request(leaf.path) and "message" not in leaf.path]
            if step in self.models:
                self.found.add_all([x for x in echoed if fills(x.text, self.asked[0])], step, "output", _RETURNED)
                continue
            if step in self.around:
                self.found.add_all(echoed, step, "output", _RETURNED)
                self.made |= {last_words(step.spoke) or ""} if step.input else set()
                continue
            taken = texts_in(step.input, REQUEST_WORDS) if step.type != "GENERATION" else []
            self.found.add_all(taken, step, "input", _EARLY_STEP)
            # Where the run's own input was not logged, the first step that took a request stands for it.
            first = first or {x.text for x in taken if _names_the_request(x.path) and is_sentence(x.text)}
            if any(leaf.text in first and is_sentence(leaf.text) for leaf in taken):
                self.made |= {leaf.text for leaf in returned} - first
            # What a step returns is mostly material for the prompt, but it may be speech that it wrote down.
            lines = [leaf for leaf in returned if self.models and "\n" not in leaf.text]
            self.found.add_all(lines, step, "output", _RETURNED)

    def _add_prompts(self) -> None:
        for step, text in zip(self.models, self.asked, strict=True):
            # A router may see the request, in a template, before the agent does.
            if text in self.asked[0]:
                self.found.add(list(user_turns(step.heard).values())[-1], step, "input", place=_PROMPT)
            # A state that is logged late also holds what the run made of the request. A model may repeat it unchanged.
            if (written := last_words(step.spoke)) and written.strip() not in text:
                self.made.add(written.strip())
        for text in self.asked[:1] or self.systems[:1]:
            for value in wording.fillings(text, self.asked[1:]):
                self.found.add(value, (self.models or self.generations)[0], "input", place=_IN_THE_PROMPT)
        if self.prompt and is_template(self.asked[0]):
            # A program may add its material as one more turn.
            for text in user_turns(self.prompt.history[-1:]).values():
                self.found.add(text, self.models[0], "input", place=_IN_THE_PROMPT, heard=_ASKED)

    def _judge(self, candidate: Candidate) -> None:
        """Add the evidence of what the models heard and wrote, and of a text's own form."""
        text = candidate.text.strip()
        quoting = [prompt for prompt in (*self.asked, *self.systems) if holds(prompt, text)]
        if any(wording.is_labelled(text, prompt) for prompt in quoting):
            candidate.mark(heard=_ASKED + _LABELLED)
        elif text in self.asked:
            candidate.mark(heard=_ASKED)
        elif any(prompt in self.asked or is_question(text) for prompt in quoting):
            candidate.mark(heard=_QUOTED if any(fills(text, prompt) for prompt in quoting) else _MENTIONED)
        elif self.models and "heard" not in candidate.marks:
            candidate.mark(unheard=self._unheard(candidate, text))
        is_a_word = _is_a_word(text) and text not in self.asked and self.given != {text}
        form = _SENTENCE * is_sentence(text) + _QUESTION * is_question(text) + _ORDERS * is_template(text)
        candidate.mark(form=form + _ONE_WORD * is_a_word)
        if text in self.made or (text not in self.asked and text in self.systems):
            candidate.mark(whose=_NOT_THE_USERS)

    def _unheard(self, candidate: Candidate, text: str) -> float:
        """Weigh a text that no model was asked. It may have been masked or rewritten first."""
        earlier = list(user_turns(self.prompt.history).values()) if self.prompt else []
        if text in earlier or (earlier and all(turn in text for turn in (*earlier, self.asked[0]))):
            return _NOT_THE_USERS
        if any(text in system for system in self.systems):
            return _UNHEARD / 4
        if text in self.given and is_sentence(text) and any(are_alike(text, prompt) for prompt in self.asked[:2]):
            return _QUOTED
        is_buried = candidate.path.count(".") > 2 and not _names_the_request(candidate.path)
        return _UNHEARD * (is_buried or _is_a_word(text) or (" " in text and wording.is_note(text)))


def _is_a_word(text: str) -> bool:
    return text.isascii() and " " not in text and not text.startswith("http")


def _field_weight(leaf: Leaf) -> float:
    holder, _, key = leaf.path.rpartition(".")
    if leaf.is_listed or _names_another_text(key):
        return _LISTED + bool(leaf.rank)
    if not leaf.path:
        return _WHOLE
    if (leaf.rank or (ROLES.get(key) == "user" and " " in leaf.text)) and not _names_an_outcome(holder):
        return (_REQUEST_KEY if _names_the_request(key) else _LIKELY_KEY) + leaf.rank / 30
    return _ANY_FIELD + 0.5 * (leaf.path == ".args[0]")


def _in_messages(step: Step, prompt: Opening | None) -> Opening | None:
    if not (turns := user_turns(step.heard)):
        return None
    # An input that was logged once the run was over also holds the turns that this trace went on to make.
    index = max([index for index, text in turns.items() if prompt and text == prompt.request] or turns)
    return Opening(step, turns[index], step.heard[:index], step.heard[index + 1 :])


def _beside_messages(turn: Opening, prompt: Opening | None) -> list[Leaf]:
    """Return the arguments that may be the request, where the messages are only its history or its template."""
    given = turn.step.input if turn.step and isinstance(turn.step.input, dict) else {}
    found = texts_in(given, REQUEST_WORDS, depth=2)
    found = [leaf for leaf in found if _ARGUMENT.fullmatch(leaf.path) and (leaf.rank or "[" in leaf.path)]
    if last_words(turn.rest):
        spoken = {part.text for part in (*turn.history, *turn.rest) if isinstance(part, Said)} | {turn.request}
        asked = (prompt and prompt.request) or ""
        return [x for x in found if x.text not in spoken and (x.rank or " " in x.text or holds(asked, x.text))]
    return [leaf for leaf in found if _names_the_request(leaf.path) and fills(leaf.text, turn.request or "")]


def _turns_around(request: Candidate, prompt: Opening | None) -> Opening:
    """Return the turns before and after the request in the step that was given it."""
    step = request.step
    if turn := _in_messages(step, prompt):
        return Opening(history=step.heard) if request.path != "input" and last_words(turn.rest) else turn
    if not request.path.startswith("input"):
        return prompt or Opening()
    history = read_history(step.input) if isinstance(step.input, dict) else []
    return Opening(history=history[:-1] if user_turns(history).get(len(history) - 1) == request.text else history)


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
