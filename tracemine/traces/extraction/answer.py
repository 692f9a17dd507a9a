"""The answer that a trace closes on: the text for a person that the run returned, or sent, or a model wrote last.

Where it lies and who wrote it are strong evidence, and its key and its form are weaker. A text that was made from a
model's words, by adding sources or by translation, takes over their evidence.
"""

import re
from dataclasses import replace
from itertools import pairwise

from tracemine.text import as_text, decoded
from tracemine.traces.arguments import are_alike, holds, looks_like_an_id, naming, spaced
from tracemine.traces.extraction.dialects import plain
from tracemine.traces.extraction.dialects.parts import Call, Said, label, last_words, user_turns
from tracemine.traces.extraction.dialects.plain import ANSWER_WORDS, REQUEST_WORDS, Leaf, headline, without_thought
from tracemine.traces.extraction.dialects.streams import joined_stream
from tracemine.traces.extraction.evidence import STEPS_READ, Candidate, Candidates, noted, texts_in
from tracemine.traces.extraction.timeline import has_receipt, is_form
from tracemine.traces.extraction.tree import Step
from tracemine.traces.extraction.wording import ABOUT_THE_CHAT, CHORE, PERSONAL, is_data, is_note, is_sentence
from tracemine.traces.values import first, parsed

# The share of a step, and the weight of a field in it; who wrote the text; what speaks for it, and against.
_RETURNED, _DELIVERED, _LATER_STEP, _METADATA, _INNER_STEP = 1, 0.7, 0.5, 0.45, 0.15
_FINAL_KEY, _ANSWER_KEY, _WHOLE, _LIKELY_KEY, _ANY_FIELD, _STAGE_KEY, _LISTED = 11, 10, 7.5, 6.5, 4, 2, 1
_LAST_MODEL, _EARLIER_MODEL, _CHORE_MODEL, _ASKED_DIRECTLY = 5.5, 2.5, 0.5, 1
_SENTENCE, _TO_A_PERSON, _REWORKED, _FLOW = 2, 1.5, 1, 2
_MATERIAL, _ABOUT_THE_CHAT, _DATA, _NOTE = -3.5, -2, -2, -8
_SUMMED_UP, _WHOLE_OUTPUT, _LEAST, _SURE = 2.5, 4.2, 4.1, 6.5

FINAL_TOOLS = ("final_answer", "final_result", "final_output")
_FINAL_ACTIONS = (*FINAL_TOOLS, "finish", "final", "answer", "respond", "response", "reply")
_ANSWER = "answer|reply|response|respuesta|resposta|antwort|reponse|risposta"
_PLAIN_KEY = re.compile(rf"(?:(?:ai|bot|assistant|agent|full) )?(?:{_ANSWER})(?: text)?|(?:ai|bot|assistant)(?: \w+)?")
_names_the_answer = naming(_ANSWER)
_names_a_size = naming(rf"(?:{_ANSWER}|text|content|output) (?:length|len|chars?)")
_RUN_FIGURE = re.compile(
    r"status|timestamp|created at|(?:total |time )?(?:duration|elapsed|latency|tokens|iterations)(?: (?:ms|s|seconds))?"
)
_names_the_end = naming("final")
_names_a_stage = naming(
    r"draft|initial|intermediate|tool|search|sql|router?|plan(?:ner)?|retriev\w+|thought|critique|validation|guardrail"
    r"|api|http|user|input|reference|feedback|evaluation|title|raw \w+|original|prompt|question|query|debug|log|rating"
    "|score|grade|verdict|intent|category"
)
_names_a_writer = naming(rf"(?:{_ANSWER})\w*|respond|generat\w+|synthesi\w+|compose|final\w*|llm|completion|assistant")
_names_a_review = naming(r"critic|critique|reviewer|grade|grader|grading|verif\w+|fact check\w*")
_names_a_sender = naming(r"reply|respond|send (?:answer|response)|(?:message|tell|ask|to) user")
_names_a_delivery = naming("send|post|deliver|speak|say|tts|reply|respond|emit|publish|(?:assistant|bot|ai) message")
_RECORD_FIELD = re.compile(r"\w\[0\]\.")
_INTERRUPT_VALUE = re.compile(r"""Interrupt\(value=('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")


def find_answer(
    steps: list[Step], around: list[Step], last: Step | None, generations: list[Step], request: str | None
) -> Candidate | None:
    """Return the weightiest answer. `around` encloses the last generation, outermost first."""
    if (waiting := waiting_step(steps, last)) and (question := _question(waiting, around)):
        return Candidate(question, waiting, "output")
    # Most runs return the last model's words, in the field that weighs most. That leaves nothing to weigh.
    outer = next((step for step in around if step.output is not None), None)
    top = max(_fields(outer), key=_field_weight, default=None) if outer and last else None
    if outer and last and top and top.text == _words(last) and is_sentence(top.text) and _field_weight(top) > _LEAST:
        return Candidate(top.text, outer, f"output{top.path}")
    best = _Weighing(steps, around, last, generations, request).best()
    return best if best and best.weight >= _LEAST else None


class _Weighing:
    def __init__(
        self, steps: list[Step], around: list[Step], last: Step | None, generations: list[Step], request: str | None
    ) -> None:
        self.steps, self.around, self.last, self.generations, self.request = steps, around, last, generations, request
        self.found = Candidates(_field_weight)
        self.written = {step: text for step in generations[-STEPS_READ:] if (text := _words(step))}
        self.is_abandoned = last is not None and _was_abandoned(last, request)
        self.writer = self._writer()
        self.said = self.written[self.writer] if self.writer else ""
        self.around = self.writer.lineage()[:-1] if self.writer else around
        self.made: set[str] = set()
        """What a later step returned on being given the reply."""

    def best(self) -> Candidate | None:
        self._add_returned()
        self._add_written()
        if not any(step.failed or step.is_running for step in self.around[:1]) and not self.is_abandoned:
            self._add_passed_on()
        self.found.mend()
        if not self.said:
            self._add_flow()
        given = {leaf.text for step in self.around[:1] for leaf in texts_in(step.input, ANSWER_WORDS, 2)}
        for candidate in self.found:
            self._judge(candidate, is_given=candidate.text == self.request or candidate.text in given)
        if is_sentence(self.said) and (reply := self.found.get(self.said)):
            self._follow(reply)
        if (best := self.found.best(_SURE)) and best.text == self.said:
            best.is_guess |= self._is_only_last(best)
        return self._whole_around(best) if best and best.is_guess else best

    def _whole_around(self, best: Candidate) -> Candidate:
        """Return the whole object, where nothing tells one of its fields from the next."""
        peers = [x for x in self.found if x.step is best.step and x.marks == best.marks]
        whole = next((x for x in self.found if x.step is best.step and "whole" in x.marks), None)
        return replace(whole, is_guess=True) if whole and len(peers) > 1 and "author" not in best.marks else best

    def _is_only_last(self, best: Candidate) -> bool:
        """Tell whether nothing but their order puts the last model's words above an earlier reply or a refusal."""
        place = best.marks.get("place", 0)
        if is_data(best.text):
            return not place and any(step.output is not None for step in self.around[:1])
        if not place and self.writer and self._is_asked(self.writer):
            return False
        replies = (self.found.get(text) for step, text in self.written.items() if self._is_asked(step))
        return any(x and x is not best and is_sentence(x.text) and x.marks.get("place", 0) >= place for x in replies)

    def _writer(self) -> Step | None:
        """Return the model that replied: the last, unless it only grades, names or files what another wrote."""
        models = list(self.written)
        is_a_form = self.last and any(isinstance(part, Call) and is_form(part) for part in self.last.spoke)
        if self.is_abandoned or not models or not (self.last is models[-1] or is_a_form):
            return None
        while self._is_chore(models[-1], [text for step in models[:-1] if is_sentence(text := self.written[step])]):
            models.pop()
        return models[-1]

    def _is_chore(self, model: Step, earlier: list[str]) -> bool:
        words, told, request = self.written[model], _told(model), self.request or ""
        if not earlier:
            return False
        shown = [text for text in earlier if any(text[:200].strip() in prompt for prompt in told)]
        is_brief = len(words) < min(60, len(earlier[-1]) / 2) and words[-1].isalpha() and not PERSONAL.search(words)
        if is_brief and (" " in words or not self._is_asked(model)) and any(request in text for text in told):
            return True
        if not is_sentence(words):
            return bool(shown) or is_note(words)
        # A reviewer that writes the reply anew keeps most of its words.
        if shown and (ABOUT_THE_CHAT.match(words) or any(_names_a_review(step.name) for step in model.lineage()[-2:])):
            return not any(are_alike(text, words) for text in shown)
        # A chore is a short prompt of its own, or one more turn that the program adds after the reply.
        orders = told if len(model.heard) <= 2 else told[-1:] * (last_words(model.heard[:-1]) in earlier)
        return any(CHORE.search(f"{text[:200]}\n{text[-100:]}".replace(request, "")) for text in orders)

    def _is_asked(self, model: Step) -> bool:
        return self.request in list(user_turns(model.heard).values())[-1:]

    def _add_returned(self) -> None:
        is_told = False
        for step in self.around[:1] if self.is_abandoned else self.around:
            if step.failed and not self.said:
                continue
            is_root = not step.parent or step.row.is_root
            # An outer step that only reports on the run leaves the next one to say what was returned.
            share = _INNER_STEP if is_told else _RETURNED if is_root else _share(step) * 1.5
            for leaf in _fields(step):
                text = _without_remarks(leaf.text, self.generations)
                # That a step agrees with the model inside it says nothing of what became of those words.
                if is_root or text != self.said:
                    self.found.add(text, step, f"output{leaf.path}", place=share * _field_weight(leaf))
                is_told = is_told or (is_sentence(text) and not is_note(text) and text != self.request)
            if is_root and isinstance(step.output, dict | list | int | float) and not step.spoke:
                self._add_whole(step)
            if is_root and (summary := self._summed_up(step)):
                self.found.add(summary, step, "output", place=_SUMMED_UP)
            self.found.add_all(noted(step, ANSWER_WORDS), step, "metadata", _METADATA)
        # Elsewhere this is how a logger spells that nothing was returned.
        if len(self.steps) == 1 and (step := self.steps[0]).row.output == "null" and isinstance(step.input, str):
            self.found.add("null", step, "output", whole=_WHOLE_OUTPUT)

    def _summed_up(self, step: Step) -> str | None:
        """Return the text of one message that tells the whole turn. Its calls have run, so it is no remark on them."""
        said, calls = next(iter(step.spoke), None), step.spoke[1:]
        if not (isinstance(said, Said) and calls and all(isinstance(part, Call) for part in calls)):
            return None
        ran = sum(step.type == "TOOL" and step.output is not None for step in self.steps)
        return said.text if len(self.generations) < 2 and ran >= len(calls) else None

    def _add_whole(self, step: Step) -> None:
        """An object is the answer where a model filled it in, or where nothing in it or before it is."""
        if self.last in self.written and step.output == decoded(_unfenced(text := self.written[self.last])):
            self.found.add(text, step, "output", place=_FINAL_KEY, author=_LAST_MODEL)
        elif not (_is_empty_reply(step.output) or _reports_failure(step.output) or any(s.failed for s in self.around)):
            self.found.add(as_text(step.output), step, "output", whole=_WHOLE_OUTPUT)

    def _add_written(self) -> None:
        is_past = False
        for age, (step, text) in enumerate(reversed(self.written.items())):
            is_past = is_past or step is self.writer
            weight = _LAST_MODEL if step is self.writer else _EARLIER_MODEL - age / 8 if is_past else _CHORE_MODEL
            self.found.add(text, step, "output", author=weight + _ASKED_DIRECTLY * (is_past and self._is_asked(step)))

    def _add_passed_on(self) -> None:
        """Add what plain steps sent or returned, since not every model call is logged as one."""
        model = self.writer or self.last
        later = set(self.steps[self.steps.index(model) + 1 :] if model else self.steps)
        # A step may be open all through a model's call without being logged as its parent.
        later |= {step for step in self.steps if model and step.is_leaf and step.outlasts(model)}
        inner = [s for s in self.steps if s.type not in ("GENERATION", "TOOL") and not (s.tool or s.aside)]
        for age, step in enumerate(s for s in inner[: -STEPS_READ - 1 : -1] if s not in self.around):
            is_sender = step.is_leaf and _names_a_delivery(step.name)
            taken = texts_in(step.input, ANSWER_WORDS) if is_sender or step in later else []
            for leaf in taken if is_sender else ():
                # Before the last model, what no model wrote is a word that the work has begun.
                if is_sentence(leaf.text) and (step in later or leaf.text in self.written.values()):
                    self.found.add(leaf.text, step, f"input{leaf.path}", place=_DELIVERED * _WHOLE - age / 8)
            if step in later:
                self.found.add_all(fields := _fields(step), step, "output", _share(step) - age / 80)
                self.found.add_all(noted(step, ANSWER_WORDS), step, "metadata", _share(step) * 0.8)
                if any(leaf.text.strip() == self.said.strip() for leaf in taken):
                    self.made |= {leaf.text for leaf in fields if _field_weight(leaf) > _ANY_FIELD}

    def _add_flow(self) -> None:
        """Of two returned texts, the one that went into the other is material, unless it went in as the reply."""
        returned = {x.text: x for x in self.found if x.step in self.around[:1] and is_sentence(x.text)}
        for step in self.steps[1:][-STEPS_READ:] if len(returned) > 1 else ():
            taken = [leaf for leaf in texts_in(step.input, ANSWER_WORDS) if leaf.text in returned]
            if taken and returned.keys() & {x.text for x in _fields(step)} - {x.text for x in taken}:
                for leaf in taken:
                    returned[leaf.text].mark(flow=_FLOW if _field_weight(leaf) > _WHOLE else -_FLOW)

    def _judge(self, candidate: Candidate, *, is_given: bool) -> None:
        """Add the evidence of a text's own form."""
        text, marks = candidate.text, candidate.marks
        is_own = "author" not in marks
        if "whole" in marks:
            return
        if is_data(text):
            candidate.mark(form=0 if text == self.said else _DATA)
        elif (is_own and is_given) or (text != self.said and is_note(text)):
            candidate.mark(form=_NOTE * (1 + is_given) if self.said or is_given else _DATA)
        elif is_sentence(text):
            candidate.mark(form=_SENTENCE + _TO_A_PERSON * bool(is_own and PERSONAL.search(text)))
            candidate.mark(voice=_ABOUT_THE_CHAT * bool(ABOUT_THE_CHAT.match(text)))
        elif is_own and marks["place"] > _ANY_FIELD and (holds(self.said, text) or looks_like_an_id(text)):
            candidate.mark(form=_SENTENCE)

    def _follow(self, reply: Candidate) -> None:
        """Weigh down what went into the model's reply, and give its evidence to what was made of it."""
        told = _told(self.writer) if self.writer else []
        for candidate in self.found:
            text, marks = candidate.text, candidate.marks
            if candidate is reply or marks.get("form", 0) <= 0:
                continue
            if len(text) > 20 and any(text in prompt for prompt in told):
                is_outranked = marks.get("place", 0) >= _ANSWER_KEY and not _names_the_answer(reply.path)
                if ("place" in reply.marks and not is_outranked) or "author" not in marks:
                    candidate.mark(used=_MATERIAL)
            elif "author" not in marks and len(text) > len(self.said) / 2 and marks["place"] > _STAGE_KEY:
                is_passed_on = candidate.step in self.around or candidate.path.startswith("input")
                is_as_long = len(text) < len(self.said) * 2
                is_like = are_alike(text, self.said)
                if (is_like and is_passed_on) or (text in self.made and (is_like or is_as_long)):
                    candidate.mark(author=reply.marks["author"], rework=_REWORKED)


def _share(step: Step) -> float:
    return _LATER_STEP * (1.25 if _names_a_writer(step.name) else 0.4 if _names_a_stage(step.name) else 1)


def _fields(step: Step) -> list[Leaf]:
    """Return the texts in a step's output. One with no path is the whole of it."""
    output = joined_stream(step.output)
    if isinstance(output, str) and (output is not step.output or not step.spoke):
        is_text = not plain.is_object_repr(output)
        return [Leaf("", text, 0)] if is_text and (text := last_words(plain.react([Said("assistant", output)]))) else []
    is_plain = not step.spoke or (isinstance(output, list) and any(isinstance(item, str) for item in output))
    found = texts_in(output, ANSWER_WORDS, depth=5 if is_plain else 1)
    for leaf in found:
        leaf.text = without_thought(leaf.text)
    if _reports_failure(output):
        return [leaf for leaf in found if _names_the_answer(leaf.path) or PERSONAL.search(leaf.text)]
    if is_plain:
        return found
    # A graph's state may hold its answer beside messages that end on some inner step's words.
    named = [leaf for leaf in found if _field_weight(leaf) >= _ANSWER_KEY and not is_data(leaf.text)]
    spoken = {part.text for part in step.spoke if isinstance(part, Said)}
    beside = named or [leaf for leaf in found if is_sentence(leaf.text) and leaf.text not in spoken]
    return [*beside, Leaf("", text, 0, is_listed=bool(named))] if (text := last_words(step.spoke)) else beside


def _field_weight(leaf: Leaf) -> float:
    keys = [spaced(key) for key in leaf.path.split(".")[1:]]
    # A list of records is material, even if there is only one in it.
    if leaf.is_listed or (not leaf.rank and _RECORD_FIELD.search(leaf.path)):
        return _LISTED
    if not keys:
        return _WHOLE - 0.5 * (leaf.path not in ("", "[0]"))
    if _names_the_end(keys[-1]) and (leaf.rank or is_sentence(leaf.text)):
        return _FINAL_KEY
    if _names_a_stage(leaf.path):
        return _STAGE_KEY
    is_plain = any(_PLAIN_KEY.fullmatch(key) for key in keys[-2 if leaf.rank else -1 :])
    weight = _ANSWER_KEY if is_plain else _LIKELY_KEY + leaf.rank / 30 if leaf.rank else _ANY_FIELD
    return weight - (len(keys) - 1) / 4


def _told(model: Step) -> list[str]:
    """Return what the program and the user told a model."""
    return [part.text for part in model.heard if isinstance(part, Said) and part.role != "assistant"]


def _words(generation: Step) -> str | None:
    """Return a model's answer, which it may have given as JSON, or through a tool that exists only to carry it."""
    final = generation.spoke[-1] if generation.spoke else None
    if isinstance(final, Call) and (final.name in FINAL_TOOLS or has_receipt(final)):
        return carried_answer(final.args)
    if isinstance(final, Call) and (final.name in _FINAL_ACTIONS or _names_a_sender(final.name) or is_form(final)):
        named = headline(final.args, ANSWER_WORDS)
        return named.text if named else None
    # A graph's node may be logged as a model, and return a state whose messages are only the history.
    beside = headline(generation.output, ANSWER_WORDS) if user_turns(generation.spoke) else None
    text = beside.text if beside and _field_weight(beside) >= _ANSWER_KEY else last_words(generation.spoke)
    output = decoded(_unfenced(text)) if generation.spoke else generation.output
    action = label(output, ("action", "tool", "tool_name", "name")) if isinstance(output, dict) else None
    if action and action.lower().replace(" ", "_") in _FINAL_ACTIONS:
        held = first(output, ("action_input", "input", "args", "tool_args", "arguments"))
        if named := headline({"answer": held} if isinstance(held, str) else held or output, ANSWER_WORDS):
            return named.text
    if best := headline(output, ANSWER_WORDS):
        is_named = _field_weight(best) >= _ANSWER_KEY
        is_main = best.path != ".summary" and all(len(x.text) <= len(best.text) for x in texts_in(output, ANSWER_WORDS))
        is_wrapped = (is_named and "thought" in output) or (not generation.spoke and best.path[1:] in ANSWER_WORDS)
        if is_wrapped or (is_sentence(best.text) and (is_named or is_main)):
            return without_thought(best.text)
    return text if generation.spoke or isinstance(output, str) or _is_empty_reply(output) else as_text(output)


def _unfenced(text: str | None) -> str | None:
    return text and text.strip().removeprefix("```json").removesuffix("```")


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


def _reports_failure(output: object) -> bool:
    return isinstance(output, dict) and (bool(output.get("error")) or output.get("success") is False)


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
    if isinstance(node.get("messages"), list) or any(v == "" and _names_the_answer(k) for k, v in node.items()):
        return True  # Had they held anything, they would have been read as messages.
    if any(map(_names_a_size, node)) and not any(isinstance(v, str) and is_sentence(v) for v in node.values()):
        return True  # The reply was measured, and not logged.
    blank = any(node.get(key, True) in (None, "", []) for key in ("text", "content", "completion"))
    blank = blank or all(
        value in (None, "", [], {}) for key, value in node.items() if not _RUN_FIGURE.fullmatch(spaced(key))
    )
    return blank or not node.keys().isdisjoint(("role", "choices", "candidates", "object", "finish_reason"))


def _was_abandoned(last: Step, request: str | None) -> bool:
    """Tell whether the last generation served a sub-task of a run that then failed or never ended."""
    around = last.lineage()[:-1]
    if request in user_turns(last.heard).values():
        return False
    return any(step.input is not None and (step.row.level == "ERROR" or step.is_running) for step in around[:-1])


def carried_answer(args: object) -> str:
    """Return the answer in a call to one of FINAL_TOOLS."""
    if named := headline(args, ANSWER_WORDS[:2]):
        return named.text
    return as_text(next(iter(args.values())) if isinstance(args, dict) and len(args) == 1 else args)
