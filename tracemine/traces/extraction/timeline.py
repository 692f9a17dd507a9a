"""What happened between a trace's request and its answer, in order."""

import re
from collections import deque
from dataclasses import dataclass, field

from tracemine.text import as_text
from tracemine.traces.arguments import naming
from tracemine.traces.extraction.calls import UNNAMED, Ledger, is_spelt_out, match_spans, paired
from tracemine.traces.extraction.dialects import parts as read
from tracemine.traces.extraction.dialects.parts import Call, Part, Result, Said, is_reply, label, last_words, user_turns
from tracemine.traces.extraction.dialects.plain import FED_BACK, fed_back, orders
from tracemine.traces.extraction.opening import Opening
from tracemine.traces.extraction.tree import Step, within
from tracemine.traces.extraction.wording import is_data, is_question
from tracemine.traces.values import parsed

_names_calls = naming(r"tools? (?:used|called|executed|invoked|call|result|trace|history|log)|function call")
# Real tools may be named as classes too, so the name must also speak of a judgement.
_names_a_form = re.compile(
    r"(?=[A-Z])[A-Za-z]*(?:Grade|Route|Plan|Classif|Intent|Decision|Schema|Output|Response|Verdict|Score)[A-Za-z]*"
).fullmatch
_TOOL_NAME = re.compile(r"[A-Za-z][\w.-]+")
_ANY_STEP = "type!='GENERATION' && input"
_FORM_RECEIPT = "Returning structured response:"


@dataclass
class Timeline:
    parts: list[Part] = field(default_factory=list)
    found_in: dict[str, None] = field(default_factory=dict)
    """The kinds of place that calls were read from."""
    is_transcript: bool = False
    """One payload held every turn, so its last message needs no second opinion."""
    doubt: str | None = None
    """Where a call may be missing or may never have run, a filter for the steps to look in."""
    asked_again: Step | None = None
    """A model that was asked a further question inside the run, by the program or else by the user."""


def find_timeline(steps: list[Step], generations: list[Step], around: list[Step], opening: Opening) -> Timeline:
    """Return the calls, the text beside them and any further turns. `around` may retell the run in their output."""
    teller = next((step for step in around if step.spoke), None)
    retold = (teller and _after_request(teller.spoke, opening)) or opening.rest
    if user_turns(retold):
        # A user message that a step inside the run produced is the program prompting itself.
        inner = [s for s in within(steps, around[:1]) - {teller} if s.parent and s.type in ("SPAN", "CHAIN", "AGENT")]
        made = {text for step in inner for text in user_turns(step.spoke).values()}
        turns = user_turns(retold)
        if len(turns) == 1 and teller:
            # A person speaks after a reply, and not in the middle of the work.
            made |= {text for index, text in turns.items() if index and isinstance(retold[index - 1], Result)}
        if len(turns) == 1:
            made |= {*turns.values()} & {last_words(step.spoke) for step in generations}
        retold = [part for part in retold if not (isinstance(part, Said) and part.role == "user" and part.text in made)]
    has_calls = any(isinstance(part, Call) for part in retold)
    if user_turns(retold) and (has_calls or not any(step.type == "TOOL" for step in steps)):
        return _from_transcript(steps, paired(retold), f"output of {teller}" if teller else f"input of {opening.step}")
    timeline = _Assembly(steps, opening, retold).run(generations)
    places = [*(("output", s, s.output) for s in around[:1]), *(("metadata", s, s.row.metadata) for s in steps)]
    for side, step, value in places:
        if not timeline.found_in and (listed := _listed_calls(value)):
            timeline.parts += listed
            list(match_spans(steps, [call for call in listed if isinstance(call, Call) and not call.result]))
            timeline.doubt = None
            timeline.found_in[f"{side} of {step}"] = None
    # Bare names tell that the tools ran, but neither how often nor with what.
    for side, step, value in (
        () if timeline.found_in else (*places, *(("output", s, s.output) for s in generations[-1:]))
    ):
        if names := _listed_names(value):
            timeline.parts += [Call(name, None) for name in names]
            timeline.doubt, timeline.found_in = _ANY_STEP, {f"{side} of {step}": None}
            break
    return timeline


def _listed_calls(holder: object) -> list[Part]:
    """Return the calls that an application reports beside its answer, in a list of them or in a log of its steps."""
    parts: list[Part] = []
    for key, items in holder.items() if isinstance(holder, dict) else ():
        for item in items if isinstance(items, list) and key != "messages" else ():
            if isinstance(item, list) and len(item) == 2 and isinstance(item[0], dict):
                item = item[0] | {"result": item[1]}
            if isinstance(item, dict) and read.kind_of(item).endswith(("observation", "result")):
                parts += read.result(item)
            elif isinstance(item, dict) and (label(item, ("tool", "tool_name", "toolName")) or _names_calls(key)):
                parts += read.call(item)
    return [part for part in paired(parts) if isinstance(part, Call) and part.args is not None]


def _after_request(parts: list[Part], opening: Opening) -> list[Part]:
    """Return an output without the history and request that it may repeat."""
    turns = user_turns(parts)
    if not turns:
        return parts
    greeting = [part for part in parts[: min(turns)] if is_reply(part)]
    if greeting and greeting[0] not in opening.history:
        return parts
    repeats = [index for index, text in turns.items() if text == opening.request] or [max(turns)]
    earlier = list(user_turns(opening.history).values()).count(opening.request or "")
    return parts[(repeats[-1] if repeats[-1] == max(turns) else repeats[min(earlier, len(repeats) - 1)]) + 1 :]


def _from_transcript(steps: list[Step], parts: list[Part], source: str) -> Timeline:
    timeline = Timeline(found_in={source: None}, is_transcript=True)
    following: dict[Call | None, list[Call]] = {}
    previous = None
    for step, call, is_new in match_spans(steps, [part for part in parts if isinstance(part, Call)]):
        call.agent = step.agent
        timeline.found_in["tool spans"] = None
        if is_new:
            following.setdefault(previous, []).append(call)
        else:
            previous = call
    timeline.parts += following.get(None, ())
    for part in parts:
        timeline.parts += [part, *following.get(part, ())] if isinstance(part, Call) else [part]
    return timeline


def _listed_names(holder: object) -> list[str]:
    fields = holder.items() if isinstance(holder, dict) else ()
    lists = (v for k, v in fields if isinstance(v, list) and _names_calls(k) and "result" not in k.lower())
    return [name for names in lists for name in names if isinstance(name, str) and _TOOL_NAME.fullmatch(name)]


def is_form(call: Call) -> bool:
    """Tell a schema that a model filled in, which is named as a class or acknowledged as one, from a tool."""
    return has_receipt(call) or bool(_names_a_form(call.name))


def has_receipt(call: Call) -> bool:
    """Tell whether a framework took the call's arguments for the run's structured output."""
    told = call.result and call.result.value
    return call.name == "final_result" or (isinstance(told, str) and told.startswith(_FORM_RECEIPT))


class _Assembly:
    """Puts a run together from its generations and tool spans, when no one payload tells all of it."""

    def __init__(self, steps: list[Step], opening: Opening, retold: list[Part]) -> None:
        self.steps, self.opening, self.retold = steps, opening, retold
        self.placed: dict[Step | None, list[Part]] = {}
        self.ledger = Ledger()
        self.timeline = Timeline()
        self.asked = opening.request
        self.reply: str | None = None
        """What the model last said, until it is known whether the user saw it."""
        self.replies: set[str] = set()
        self.unclaimed: dict[Step, list[Result]] = {}
        """The results in each model's input that answer no call that a model is known to have made."""
        self.later_turns = set(user_turns(retold).values())
        asker = opening.step
        self.answering = within(steps, [asker] if asker else [])
        """The steps that serve the first request. A user message that is new there is the program's own prompt."""
        twins = [
            s
            for s in steps
            if asker and asker.type != "GENERATION" and (s.parent, s.name) == (asker.parent, asker.name)
        ]
        self.in_turn_spans = within(steps, twins)

    def run(self, generations: list[Step]) -> Timeline:
        for part in paired(self.opening.history):
            if isinstance(part, Call):
                self.ledger.add(part)
        for number, step in enumerate(generations):
            self._hear(step, is_first=number == 0)
            self._speak(step)
        for parts in (self.opening.rest, self.retold):
            self._place(None, self.ledger.recap(parts), "messages")
        calls = [part for parts in self.placed.values() for part in parts if isinstance(part, Call)]
        retold = deque(self.placed.pop(None, ()))
        untimed = {part for part in retold if isinstance(part, Call)}
        spanned, unrequested = set(), {}
        for step, call, is_new in match_spans(self.steps, calls, self._offered(generations)):
            spanned.add(call)
            call.agent = call.agent or step.agent
            self.timeline.found_in["tool spans"] = None
            if is_new:
                self.placed.setdefault(step, []).append(call)
                unrequested[step] = call
            # A retelling has no times, so its calls take their place from their spans.
            while call in untimed:
                self.placed.setdefault(step, []).append(part := retold.popleft())
                untimed -= {part} if isinstance(part, Call) else set()
        self._give_results(unrequested)
        # The last model's calls may only be waiting to run.
        earlier = (part for step in generations[:-1] for part in self.placed.get(step, ()))
        idle = {part for part in earlier if isinstance(part, Call) and not (part.result or part in spanned)}
        forms = {call for call in calls if call not in spanned and (is_form if call in idle else has_receipt)(call)}
        parts = [*(part for step in self.steps for part in self.placed.get(step, ())), *retold]
        self.timeline.parts = [part for part in parts if not (isinstance(part, Call) and part in forms)]
        self.timeline.doubt = self._doubt(generations, {*calls, *spanned} - forms, idle - forms)
        return self.timeline

    def _offered(self, generations: list[Step]) -> set[str]:
        """Return the names that make a plain span a tool: a model was given it, asked for it or saw its result."""
        names = {part.name for step in generations[:1] for part in step.heard if isinstance(part, read.Definition)}
        said = ""
        ran: list[Step] = []
        for step in self.steps:
            if step in self.unclaimed:
                names |= {span.name for span in ran if is_spelt_out(span, said)}
                for result in self.unclaimed[step][-len(ran) :] if ran and not orders(said) else ():
                    told = parsed(result.value)
                    names.add(next((span.name for span in ran if told and span.output == told), ""))
                said, ran = last_words(step.spoke) or ("" if step.spoke else as_text(step.output)), []
                names.update((order.name for order in orders(said)), _listed_names(step.output))
            elif not step.tool and (step.type == "TOOL" or (step.is_leaf and step.type == "SPAN")):
                ran.append(step)
        for root in self.steps[:1] if any(step.type == "SPAN" and step.parent for step in self.steps) else ():
            names.update(_listed_names(root.output), _listed_names(root.row.metadata))
        return names - {""}

    def _doubt(self, generations: list[Step], calls: set[Call], idle: set[Call]) -> str | None:
        if not calls:
            said = {(last_words(step.spoke) or "").strip() for step in generations[:-1]}
            for step in self.steps:
                if step.name in said and step.is_leaf and step.type == "SPAN" and step.output is not None:
                    return "name=='{}'".format(step.name.replace("'", "\\'"))
        if any(call.name == UNNAMED for call in calls):
            return _ANY_STEP
        is_missed = not calls and any(fed_back(part) for step in generations[1:] for part in step.heard[1:][-1:])
        # In a trace that shows other calls running, one that it does not show was most likely dropped.
        return "type=='TOOL'" if is_missed or (idle and any(call.result for call in calls)) else None

    def _give_results(self, calls: dict[Step, Call]) -> None:
        """Give spans that logged no result the ones that the next model was shown."""
        ran: list[Call] = []
        for step in self.steps if calls else ():
            if step in calls:
                ran.append(calls[step])
            elif ran and step in self.unclaimed:
                for call, result in zip(ran, self.unclaimed[step][-len(ran) :], strict=False):
                    if len(ran) <= len(self.unclaimed[step]) and result.name in (None, call.name):
                        call.result = call.result or result
                ran = []

    def _hear(self, step: Step, *, is_first: bool) -> None:
        """Take results, calls that no output showed, and a new user turn from a model's input."""
        parts = self.ledger.recap(step.heard)
        self.unclaimed[step] = [part for part in parts if isinstance(part, Result)]
        turns = user_turns(parts)
        last = max(turns, default=-1)
        if turns and not is_first and not step.tool and self._is_new_turn(step):
            reply = [Said("assistant", self.reply)] if self.reply else []
            self.placed.setdefault(step, []).extend([*reply, parts[last]])
            self.asked, self.reply = turns[last], None
        elif not is_first:
            # What the program told the model since does not make the calls before it history.
            last = max((index for index, text in turns.items() if text == self.asked), default=last)
        self._place(step, parts[last + 1 :], "generations")

    def _is_new_turn(self, step: Step) -> bool:
        turns = user_turns(step.heard)
        text = turns[last := max(turns)]
        if any(isinstance(part, Call | Result) for part in step.heard[last:]) or FED_BACK.match(text.lstrip("<")):
            return False
        if is_data(text) and not is_data(self.asked or ""):
            return False
        follows_reply = self.reply is not None and last_words(step.heard[:last]) == self.reply
        if step in self.answering:
            if follows_reply and is_question(text) and text not in (self.asked, *self.later_turns):
                self.timeline.asked_again = step
            return text in self.later_turns
        in_new_span = step in self.in_turn_spans and self.reply is not None and text != self.asked
        return (follows_reply or in_new_span) and text not in self.replies

    def _speak(self, step: Step) -> None:
        parts = step.spoke
        if turns := user_turns(parts):
            parts = parts[max(turns) + 1 :]
        if turns or any(isinstance(part, Result) for part in parts):
            parts = self.ledger.recap(parts)
        self._place(step, [p for p in parts if not (isinstance(p, Call) and self.ledger.is_echo(p))], "generations")
        if parts and isinstance(parts[-1], Said) and not step.tool:
            self.reply = parts[-1].text
            self.replies.add(self.reply)

    def _place(self, step: Step | None, parts: list[Part], source: str) -> None:
        """Keep the calls, each with the text just before it. Other text is the answer or a step's inner working."""
        for before, part in zip([None, *parts], parts, strict=False):
            if isinstance(part, Call):
                part.agent = step.agent if step else None
                part.opens_message = part.opens_message or before is None
                self.ledger.add(part)
                self.timeline.found_in[source] = None
                beside = [before] if isinstance(before, Said) and before.role == "assistant" else []
                self.placed.setdefault(step, []).extend([*beside, part])
