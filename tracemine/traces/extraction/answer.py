"""The answer that a trace closes on.

Every text that could be it gets a weight, first from its place and then from the evidence for and against it. The
outermost step usually knows what the user saw, since a model's last words may have been rewritten or serve a sub-task.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

from tracemine.text import as_text, decoded
from tracemine.traces.arguments import are_alike, holds, is_prose, naming
from tracemine.traces.extraction.dialects.parts import Call, Said, label, last_words, user_turns
from tracemine.traces.extraction.dialects.plain import (
    ANSWER_WORDS,
    REQUEST_WORDS,
    Leaf,
    headline,
    is_object_repr,
    leaves,
    react,
    streamed,
    without_thought,
)
from tracemine.traces.extraction.tree import Step
from tracemine.traces.values import first, parsed

# Weights by place. Below that of the last model's words, a reading is a guess.
_QUESTION_TO_A_PERSON = 70
_ENCLOSING = 50
_REWORKED = 32
_UNRELATED = 31
_LAST_MODEL = 30
_STREAM = 26
_LEFT_BLANK = 25
_LATER_STEP = 24
_SENT_BY_A_CALL = 22
_EARLIER_MODEL = 20
_WHOLE_OUTPUT = 2
# What the evidence adds, and what it takes off.
_DELIVERED = 12
_NO_SENTENCE = 8
_ABOUT_THE_REPLY = 15
_RECEIPT = 35

_STEPS_READ = 8
_PLAINLY = ANSWER_WORDS[:5]
_STATUSES = {"ok", "done", "success", "completed", "complete", "finish", "finished", "true", "false", "end", "__end__"}
_FLAGS = ("ok", "success", "status", "status_code")
FINAL_TOOLS = ("final_answer", "final_result", "final_output")
_FINAL_ACTIONS = (*FINAL_TOOLS, "finish", "final", "answer", "respond", "reply")
_DONE = re.compile(
    r"(?:\w+ ){0,2}(?:sent|posted|processed|saved|queued|delivered|handled)(?: successfully| to \S+)?[.!]?"
    r"|(?:https?:/|\.{0,2}|[\w-]+)/[\w./-]+\.(?:mp3|wav|ogg|pdf|md|txt|json|docx)|[\da-f-]{24,}|(?:job|task|run|msg)[_-]\w+",
    re.IGNORECASE,
)
"""That a reply was dealt with, or the file or the record in which it was put."""
_ENVELOPE_PATHS = (".text", ".content", ".completion", ".response", ".message", ".output", ".generation")
_THOUGHTS = ("thought", "thoughts", "thinking", "reasoning", "action")
_names_the_answer = naming("answer|reply|response|final|respuesta|resposta|antwort|reponse|risposta")
_names_the_end = naming("final")
_names_a_stage = naming(
    "draft|initial|intermediate|tool|search|sql|router?|plan(?:ner)?|retriev\\w+|reasoning|thought|critique|validation"
    "|guardrail|api|http|user|input|reference|feedback|evaluation|title"
)
_names_a_writer = naming(
    r"answer\w*|reply|respon\w+|generat\w+|synthesi\w+|compose|final\w*|llm|completion"
    "|(?:assistant|bot|ai) message"
)
_names_a_review = naming(r"critic|critique|reviewer|grade|grader|grading|verif\w+|fact check\w*")
_names_a_sender = naming(r"reply|respond|send (?:answer|response)|(?:message|tell|ask|to) user")
_names_a_delivery = naming("send|post|deliver|speak|tts|text to speech|reply|(?:save|store) message")
_CHORE = re.compile(
    r"\b(?:generate|create|write|suggest|give)\b[^.\n]{0,60}\b(?:title|(?:follow.?up|related) questions)\b"
    r"|\bextract\b[^.\n]{0,60}\b(?:memor(?:y|ies)|facts|preferences)\b|\bupdate\b[^.\n]{0,30}\bmemor(?:y|ies)\b"
    r"|\bsummari[sz]e (?:the|this) (?:\w+ )?(?:conversation|chat|exchange)\b"
    r"|\byou are an? [\w -]{0,30}(?:evaluator|judge|grader|critic)\b"
    r"|\b(?:rate|score|grade|evaluate) (?:the|this) (?:\w+ )?(?:answer|response|reply)\b",
    re.IGNORECASE,
)
_INTERRUPT_VALUE = re.compile(r"""Interrupt\(value=('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")


@dataclass(slots=True)
class Answer:
    text: str
    step: Step
    path: str
    weight: float
    is_guess: bool = False


def find_answer(
    steps: list[Step], around: list[Step], last: Step | None, generations: list[Step], request: str | None
) -> Answer | None:
    """Return the weightiest answer. `around` encloses the last generation, outermost first."""
    found = list(_Evidence(steps, around, last, generations, request).answers())
    best = max(found, key=lambda answer: answer.weight, default=None)
    if not best or not best.text:
        return None
    has_rival = any(answer.text != best.text for answer in found)
    best.is_guess |= best.weight < _LAST_MODEL and (has_rival or best.step is not last)
    return best


class _Evidence:
    def __init__(
        self, steps: list[Step], around: list[Step], last: Step | None, generations: list[Step], request: str | None
    ) -> None:
        self.steps, self.around, self.last, self.generations, self.request = steps, around, last, generations, request
        self.said = _words(last) if last else None
        written = {last_words(generation.spoke) or "" for generation in generations}
        self.written = (written | {text.strip() for text in written}) - {""}

    @cached_property
    def _prompts(self) -> list[str]:
        """What the program and the user told the last model."""
        heard = self.last.heard if self.last else ()
        return [part.text for part in heard if isinstance(part, Said) and part.role != "assistant"]

    @cached_property
    def _later(self) -> list[Step]:
        """The plain steps that returned something after the last model, latest first."""
        later = self.steps[self.steps.index(self.last) + 1 :] if self.last else self.steps
        later = [s for s in later if s.output and s.type not in ("TOOL", "GENERATION") and not (s.tool or s.aside)]
        return later[: -_STEPS_READ - 1 : -1]

    @cached_property
    def _delivered(self) -> set[str]:
        """The texts that were handed to a step that sends or speaks them."""
        senders = [s for s in self.steps if s.is_leaf and s.type in ("SPAN", "EVENT") and _names_a_delivery(s.name)]
        return {leaf.text for step in senders[-_STEPS_READ:] for leaf in leaves(step.input, ANSWER_WORDS)}

    def answers(self) -> Iterator[Answer]:
        if (waiting := waiting_step(self.steps, self.last)) and (question := _question(waiting, self.around)):
            yield Answer(question, waiting, "", _QUESTION_TO_A_PERSON)
        abandoned = self.last is not None and _was_abandoned(self.last, self.request)
        is_doubted = False
        for step in self.around[:1] if abandoned else self.around:
            # It takes a step that calls its text the answer to overrule a doubtful one around it.
            if (answer := self._returned(step)) and (not is_doubted or _names_the_answer(answer.path)):
                is_doubted = answer.is_guess = is_doubted or answer.is_guess
                yield answer
                if answer.weight >= _ENCLOSING:
                    return
        if self.last and self.said and not abandoned:
            yield from self._spoken(self.last, self.said)
        if self.last and not self.said and (sent := _sent(self.last)):
            yield Answer(sent, self.last, "", _SENT_BY_A_CALL, is_guess=True)
        if not any(step.failed for step in self.around):
            yield from () if abandoned else self._passed_on()
            yield from self._whole_outputs()

    def _returned(self, step: Step) -> Answer | None:
        """Weigh what an enclosing step returned."""
        output, said = step.output, self.said
        if step.failed and not said:
            return None
        if text := streamed(output):
            return Answer(without_thought(text), step, "", _STREAM)
        if not (leaf := self._leaf(step)):
            if told := _apology(output):
                return Answer(told.text, step, told.path, _ENCLOSING, is_guess=True)
            is_blank = isinstance(output, dict) and any(v == "" and _names_the_answer(k) for k, v in output.items())
            return Answer("", step, "", _LEFT_BLANK) if is_blank else None
        if said and leaf.is_start_of(said, longer_than=40):
            return None
        if leaf.text == said:
            return Answer(said, step, leaf.path, _ENCLOSING)
        if whole := self._uncut(leaf):
            return whole
        text = _without_remarks(without_thought(leaf.text), self.generations)
        if self._is_receipt(leaf, output):
            return Answer(text, step, leaf.path, _ENCLOSING - _RECEIPT)
        is_unrelated = self._is_unrelated(leaf)
        return Answer(text, step, leaf.path, _UNRELATED if is_unrelated and leaf.path else _ENCLOSING, is_unrelated)

    def _uncut(self, leaf: Leaf) -> Answer | None:
        """Return the text of which a step logged only the start, from the step or the model that returned it whole."""
        if leaf.text in self.written:
            return None
        for step in (*self.around, *self._later, *self.generations[: -_STEPS_READ - 1 : -1]):
            whole = self._leaf(step)
            # A text that only ends sooner may be the reply without a note that an inner step had after it.
            if whole and leaf.is_start_of(whole.text, longer_than=len(leaf.text) if len(leaf.text) % 50 else 0):
                return Answer(whole.text, step, whole.path, _ENCLOSING)
        return None

    def _is_unrelated(self, leaf: Leaf) -> bool:
        """Tell a text that nothing marks as the answer: not its key, and no likeness to the model's reply."""
        if not _is_sentence(said := self.said or "") or (_names_the_answer(leaf.path) and leaf.text[0] not in "[<*"):
            return False
        return leaf.text not in self.written and not are_alike(leaf.text, said)

    def _is_receipt(self, leaf: Leaf, output: object) -> bool:
        """Tell a program's note of its success, such as {"ok": true, "message": "Sent"}, from the model's reply."""
        if not (self.said and _is_sentence(self.said)) or _names_the_answer(leaf.path):
            return False
        if not leaf.path:
            return bool(_DONE.fullmatch(leaf.text)) and not holds(self.said, leaf.text)
        is_flagged = isinstance(output, dict) and not output.keys().isdisjoint(_FLAGS) and len(leaf.text) < 60
        is_own = leaf.text not in self.written and not re.search(r"\d", leaf.text)
        return is_own and (
            is_flagged or (leaf.text.isascii() and " " not in leaf.text and not holds(self.said, leaf.text))
        )

    def _spoken(self, last: Step, said: str) -> Iterator[Answer]:
        """Weigh the last model's words, against those of the models before it."""
        if self.around and self.around[0].output == decoded(said):
            yield Answer(said, last, "", _ENCLOSING)
            return
        earlier = [
            Answer(text, step, "", _EARLIER_MODEL - age / _STEPS_READ - _ABOUT_THE_REPLY * _names_a_review(step.name))
            for age, step in enumerate(reversed(self.generations[-_STEPS_READ:]))
            if step is not last and (text := last_words(step.spoke)) and _is_sentence(text)
        ]
        for answer in earlier:
            if answer.text in self._delivered and said not in self._delivered and answer.text != said:
                # A note that work has begun is sent too, but no model is then told it as something that was said.
                is_recalled = len(answer.text) > len(said) and any(answer.text in text for text in self._prompts)
                answer.weight, answer.is_guess = answer.weight + _DELIVERED * is_recalled, True
        prompts = [text for text in self._prompts if text != self.request]
        # A reviewer that writes the reply anew keeps most of its words.
        may_review = not _is_sentence(said) or self._reviews()
        reviews = may_review and any(
            answer.text in text and not (_is_sentence(said) and are_alike(answer.text, said))
            for answer in earlier
            for text in prompts
        )
        # A chore is a short prompt of its own, or one more turn that the program adds after the reply.
        follows = any(answer.text == last_words(last.heard[:-1]) for answer in earlier)
        orders = prompts if len(last.heard) <= 2 else prompts[-1:] * follows
        is_chore = any(_CHORE.search(text[:200].replace(self.request or "", "")) for text in orders)
        against = _NO_SENTENCE * (not _is_sentence(said)) + _ABOUT_THE_REPLY * bool(earlier and (reviews or is_chore))
        yield Answer(said, last, "", _LAST_MODEL - against, self._is_doubtful(last, said, earlier))
        yield from earlier

    def _is_doubtful(self, last: Step, said: str, earlier: list[Answer]) -> bool:
        """Tell whether the user may have seen other words: some that the run returned, or an unused earlier reply."""
        output = self.around[0].output if self.around and not self.around[0].spoke else None
        returned = [leaf.text for leaf in leaves(output, ANSWER_WORDS)] if isinstance(output, dict) else []
        if returned and any(text in said for text in returned if _is_sentence(text)):
            return False
        if any(_is_sentence(text) and text != self.request and not _DONE.fullmatch(text) for text in returned):
            return True
        told = "\n".join(self._prompts)
        return any(
            answer.text != said
            and answer.text not in told
            and self.request in user_turns(answer.step.heard).values()
            and not any(isinstance(part, Call) for part in last.heard)
            for answer in earlier[:1]
        )

    def _passed_on(self) -> Iterator[Answer]:
        """Weigh what the plain steps after the last model returned: not every model call is logged as one."""
        if any(step.is_running for step in self.around[:1]):
            return
        for age, step in enumerate(self._later):
            if step not in self.around and (leaf := self._leaf(step)) and not leaf.text.startswith(("{", "[")):
                if self._is_reworked(step, leaf.text):
                    yield Answer(leaf.text, step, leaf.path, _REWORKED - age / _STEPS_READ, is_guess=True)
                is_named = _names_the_answer(leaf.path) or _names_a_writer(step.name) or bool(step.spoke)
                if (is_named or leaf.path.endswith(".output")) and not _names_a_stage(step.name):
                    against = age / _STEPS_READ + _NO_SENTENCE * (not _is_sentence(leaf.text))
                    yield Answer(without_thought(leaf.text), step, leaf.path, _LATER_STEP - against)

    def _is_reworked(self, step: Step, text: str) -> bool:
        """Tell whether a step took the model's reply and returned it changed, as when names are put back in."""
        if not self.said or text in self.said or not _is_sentence(self.said):
            return False
        # A translation keeps no words, so it takes the run's own output to show that it was passed on.
        returned = (leaf.text for outer in self.around[:1] for leaf in leaves(outer.output, ANSWER_WORDS))
        is_as_long = _is_sentence(text) and len(self.said) / 2 < len(text) < len(self.said) * 2
        if not (are_alike(text, self.said) or (is_as_long and text in returned)):
            return False
        return any(leaf.text == self.said for leaf in leaves(step.input, ANSWER_WORDS))

    def _whole_outputs(self) -> Iterator[Answer]:
        for step in self.around:
            returned = isinstance(step.output, dict | list | int | float) and not _is_empty_reply(step.output)
            if (
                returned
                and not step.spoke
                and not _reports_failure(step.output)
                and (not step.parent or step.row.is_root)
            ):
                yield Answer(as_text(step.output), step, "", _WHOLE_OUTPUT)
        # Elsewhere this is how a logger spells that nothing was returned.
        if len(self.steps) == 1 and (step := self.steps[0]).row.output == "null" and isinstance(step.input, str):
            yield Answer("null", step, "", _WHOLE_OUTPUT)

    def _leaf(self, step: Step) -> Leaf | None:
        """Return the text in a step's output that is most like an answer."""
        output, said = step.output, self.said
        if leaf := self._in_tuple(output):
            return leaf
        if step.spoke:
            # A graph's state may hold its answer beside messages that end on some inner step's words.
            beside = headline(output, _PLAINLY)
            if beside and not beside.text.startswith(("{", "[")) and not _names_a_stage(beside.path):
                return beside
            text, final = last_words(step.spoke), step.spoke[-1]
            # A sub-agent's report is often given the user's role, for the next model to read.
            if isinstance(final, Said) and final.text != self.request and final.text in self.written:
                text = final.text
            if text and text.lower() in _STATUSES:
                # A supervisor's word that the work is over follows the reply.
                before = last_words(step.spoke[:-1])
                text = before if before and before in self.written and _is_sentence(before) else text
            if said and text not in self.written and isinstance(output, dict) and _is_sentence(said):
                # Messages that no model wrote, and that are unlike its reply, are a log of the steps.
                kept = (leaf for leaf in leaves(output, ANSWER_WORDS, depth=1) if leaf.text == said)
                kept = (leaf for leaf in kept if not _names_a_stage(leaf.path) and len(said) > len(text or ""))
                if (leaf := next(kept, None)) and not are_alike(said, text or ""):
                    return leaf
            return Leaf("", text, 0) if text else None
        if isinstance(output, str):
            is_status = said and output.lower() in _STATUSES
            if is_status or is_object_repr(output) or output.startswith(("data: ", "event: ")):
                return None
            text = last_words(react([Said("assistant", output)]))
            return Leaf("", text, 0) if text else None
        found = [
            leaf
            for leaf in leaves(output, ANSWER_WORDS)
            if leaf.text == said or (leaf.text != self.request and leaf.text.lower() not in _STATUSES)
        ]
        telling = [leaf for leaf in found if leaf.rank or self._is_written(leaf) or _names_the_end(leaf.path)]
        has_reply = any(leaf.text == said for leaf in found)
        telling = [leaf for leaf in telling if not self._is_material(leaf, has_reply)]
        if _reports_failure(output):
            telling = [leaf for leaf in telling if _names_the_answer(leaf.path) or leaf.text in self.written]
        best = max(telling, key=self._merit, default=None)
        if best and said and said.startswith("{") and best.text in said and best.text != _longest(found):
            return None if not _names_the_answer(best.path) else best  # The model's own JSON, and not its main part.
        return best

    def _is_written(self, leaf: Leaf) -> bool:
        """Tell a model's words, which the program may have followed with its sources."""
        said = self.said or ""
        return leaf.text in self.written or (leaf.text.startswith(said) and _is_sentence(said))

    def _is_material(self, leaf: Leaf, has_reply: bool) -> bool:
        """Tell a passage, a row or a specialist's report that the last model was given to write its reply from."""
        said = self.said or ""
        if leaf.text == said or len(leaf.text) <= 20 or not _is_sentence(said):
            return False
        if leaf.text in self.written or _names_the_answer(leaf.path):
            # A key such as `billing_answer` tells whose it is. A bare `answer` may be what the last model reviewed.
            is_qualified = "_" in leaf.path and not _names_the_end(leaf.path)
            if not (has_reply and is_qualified and len(said) > len(leaf.text)) or self._reviews():
                return False
        return any(leaf.text in prompt for prompt in self._prompts)

    def _reviews(self) -> bool:
        return self.last is not None and any(_names_a_review(step.name) for step in self.last.lineage()[-2:])

    def _in_tuple(self, output: object) -> Leaf | None:
        """Return the reply among the several values that a function returned, such as (answer, sources)."""
        if not isinstance(output, list) or not 1 < len(output) < 6 or not any(isinstance(v, str) for v in output):
            return None
        if all(isinstance(item, str) for item in output) and self.said not in output:
            return None  # The pieces of a stream.
        found = [leaf for leaf in leaves(output, ANSWER_WORDS) if leaf.text != self.request]
        found = [leaf for leaf in found if leaf.text == self.said or (leaf.text in output and " " in leaf.text)]
        if self.said and (self.said == output[0] or _is_sentence(self.said)):
            found.sort(key=lambda leaf: (leaf.text != self.said, leaf.text not in output))
            # The model's words may be there only as a draft or a record, beside what was made of them.
            own = (leaf for leaf in found if leaf.text in output and are_alike(leaf.text, self.said or ""))
            return next(chain(own, found), None)
        return max(found, key=lambda leaf: (_is_sentence(leaf.text), leaf.text in output), default=None)

    def _merit(self, leaf: Leaf) -> tuple[int, bool, int]:
        """Weigh one field of an object against the others, by its key, its form, and which model wrote it."""
        key, is_sentence = leaf.path.rpartition(".")[2], _is_sentence(leaf.text)
        merit = leaf.rank + 5 * self._is_written(leaf) - 8 * _names_a_stage(leaf.path)
        merit += 15 * (_names_the_end(key) and (is_sentence or leaf.rank > 0)) + 2 * is_sentence
        if is_sentence and leaf.text.strip() == (self.said or "").strip():
            merit += 1 + 3 * (len(leaf.text) >= max(map(len, self.written), default=0) - 2)
        merit -= 4 * leaf.text.startswith(("{", "[")) + leaf.path.count(".") + leaf.path.count("[")
        return merit, bool(leaf.rank) and leaf.text == self.said, len(leaf.text)


def waiting_step(steps: list[Step], last: Step | None) -> Step | None:
    """Return the step at which the run stopped to wait for a person, unless a model went on after it."""
    later = steps[steps.index(last) + 1 :] if last else steps
    return next((step for step in reversed([*(last.lineage() if last else ()), *later]) if step.waits), None)


def _question(waiting: Step, around: list[Step]) -> str | None:
    for step in (waiting, *around):
        if isinstance(step.output, dict) and (pauses := step.output.get("__interrupt__")):
            pause = parsed(pauses[0] if isinstance(pauses, list) else pauses)
            value = pause.get("value") if isinstance(pause, dict) else None
            if leaf := headline(value if isinstance(value, dict) else {"question": value}, REQUEST_WORDS):
                return leaf.text
    found = _INTERRUPT_VALUE.search(waiting.row.status_message or "")
    held = parsed(f"{{'value': {found[1]}}}") if found else None
    return held["value"] if isinstance(held, dict) else None


def _is_sentence(text: str) -> bool:
    return not text.startswith(("{", "[", "```json")) and (text.count(" ", 0, 200) >= 3 or is_prose(text))


def _reports_failure(output: object) -> bool:
    return isinstance(output, dict) and (bool(output.get("error")) or output.get("success") is False)


def _apology(output: object) -> Leaf | None:
    """Return the sentence that a program shows beside a bare flag of failure."""
    leaf = headline(output, ANSWER_WORDS) if isinstance(output, dict) and output.get("error") is True else None
    return leaf if leaf and _is_sentence(leaf.text) else None


def _words(generation: Step) -> str | None:
    """Return a model's answer, which it may have given as JSON, or through a tool that exists only to carry it."""
    final = generation.spoke[-1] if generation.spoke else None
    if isinstance(final, Call) and final.name in FINAL_TOOLS:
        return carried_answer(final.args)
    text = last_words(generation.spoke)
    output = decoded(text) if generation.spoke else generation.output
    action = label(output, ("action", "tool", "name")) if isinstance(output, dict) else None
    if action and action.lower().replace(" ", "_") in _FINAL_ACTIONS:
        held = first(output, ("action_input", "input", "args", "arguments"))
        if named := headline({"answer": held} if isinstance(held, str) else held or output, ANSWER_WORDS):
            return named.text
    best = headline(output, ANSWER_WORDS)
    if best and _names_the_answer(best.path) and not output.keys().isdisjoint(_THOUGHTS):
        return best.text
    if generation.spoke or _is_empty_reply(output):
        return text
    if best and (best.path in _ENVELOPE_PATHS or best.text == _longest(list(leaves(output, ANSWER_WORDS)))):
        return without_thought(best.text)
    return as_text(output)


def _sent(generation: Step) -> str | None:
    """Return the words that a model's last call passes to the user, where it may speak only through a tool."""
    final = generation.spoke[-1] if generation.spoke else None
    leaf = headline(final.args, ANSWER_WORDS) if isinstance(final, Call) and _names_a_sender(final.name) else None
    return leaf.text if leaf else None


def _without_remarks(text: str, generations: list[Step]) -> str:
    """Drop what the model said beside its calls from a text that runs all of its words together."""
    for generation in generations:
        # Where a generation logs no output, the step around it does.
        parts = (generation if generation.output is not None else generation.parent or generation).spoke
        for remark, following in pairwise(parts):
            if isinstance(remark, Said) and isinstance(following, Call) and text.startswith(remark.text):
                text = text.removeprefix(remark.text).lstrip() or text
    return text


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


def _longest(found: list[Leaf]) -> str:
    return max((leaf.text for leaf in found), key=len)


def _was_abandoned(last: Step, request: str | None) -> bool:
    """Tell whether the last generation served a sub-task of a run that then failed or never ended."""
    around = last.lineage()[:-1]
    if request in user_turns(last.heard).values():
        return False
    return any(step.input is not None and (step.row.level == "ERROR" or step.is_running) for step in around[:-1])


def carried_answer(args: object) -> str:
    """Return the answer in a call to one of FINAL_TOOLS."""
    if named := headline(args, _PLAINLY[:2]):
        return named.text
    return as_text(next(iter(args.values())) if isinstance(args, dict) and len(args) == 1 else args)
