"""What happened in a trial, and its deterministic verdicts, each on the part that its checks look at."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple, Self

from tracemine.agents.recordings import NOT_RECORDED
from tracemine.agents.replies import is_error_report, is_hollow, taken_together
from tracemine.cases.case import Case
from tracemine.cases.proof import passes_idleness
from tracemine.checks import CHECKS, Checks, check_reply, check_state, forbidden_names, prohibitions
from tracemine.checks.base import Check
from tracemine.checks.matching import name_matches
from tracemine.models.conversation import Message, Reply, Testimony, ToolCall, final_answer
from tracemine.models.run import ERROR, PlayedTurn, Trial, Verdict
from tracemine.text import as_text, excerpt


class Section(NamedTuple):
    """The whole conversation under the case's own checks or a checkpoint's, or one turn under that turn's."""

    checks: Checks
    reply: Reply
    given: list[Message]
    """What the agent was told, as opposed to what it found out."""
    conversation: list[Message]
    """From the start of the history to the end of the section."""
    before: Any
    after: Any
    testimony: Sequence[Testimony]
    """Of each turn in it."""
    turn: int | None = None
    checkpoint: str | None = None

    @property
    def question(self) -> tuple[Checks, list[Message], tuple[Any, Any]]:
        """What the judge is given. The states only tell it which values are personal."""
        return self.checks, self.conversation, (self.before, self.after)

    def label(self, verdicts: list[Verdict]) -> list[Verdict]:
        if self.turn is None and self.checkpoint is None:
            return verdicts
        return [verdict.model_copy(update={"turn": self.turn, "checkpoint": self.checkpoint}) for verdict in verdicts]

    def owns(self, verdict: Verdict) -> bool:
        return (verdict.turn, verdict.checkpoint) == (self.turn, self.checkpoint)


@dataclass
class Transcript:
    messages: list[Message] = field(default_factory=list)
    """What was said after the case's history."""
    replies: list[Reply] = field(default_factory=list)
    testimony: list[Testimony] = field(default_factory=list)
    states: list[Any] = field(default_factory=lambda: [None])
    """The environment before the first turn, and after each."""
    fault: str | None = None

    @classmethod
    def of(cls, trial: Trial, *, reported: bool = False) -> Self:
        """`reported` says that an empty list of calls in a trial stored without testimony was the agent's own."""
        turns = trial.turns or ([PlayedTurn(reply=trial.reply, state=trial.state_after)] if trial.reply else [])
        states = [trial.state_before, *(turn.state for turn in turns)]
        replies = [turn.reply for turn in turns]
        testimony = list(trial.testimony) or [
            Testimony(
                calls=bool(reply.tool_calls) or (reported and "tool_calls" in reply.model_fields_set),
                handoffs="handoffs" in reply.model_fields_set,
            )
            for reply in replies
        ]
        return cls(list(trial.messages), replies, testimony, states, trial.fault)

    def add_reply(self, reply: Reply, testimony: Testimony) -> None:
        self.messages += reply.as_messages()
        self.replies.append(reply)
        self.testimony.append(testimony)
        self.states.append(None)

    def add_calls(self, calls: Sequence[ToolCall]) -> None:
        """Add calls that no reply came with: to the last turn, or as the turn that the agent never answered."""
        if not self.replies or len(self.replies) < sum(message.role == "user" for message in self.messages):
            self.add_reply(Reply(tool_calls=tuple(calls)), Testimony(calls=True))
            return
        last = self.replies[-1]
        self.replies[-1] = last.model_copy(update={"tool_calls": (*last.tool_calls, *calls)})
        self.messages[len(self.messages) - len(last.as_messages()) :] = self.replies[-1].as_messages()

    def as_fields(self) -> dict[str, Any]:
        """Return the fields of a Trial from which `of` makes this again."""
        fields: dict[str, Any] = {"messages": self.messages, "fault": self.fault, "state_before": self.states[0]}
        if self.replies:
            fields |= {"reply": taken_together(self.replies), "state_after": self.states[-1]}
            fields["testimony"] = self.testimony
        if len(self.replies) > 1:
            played = zip(self.replies, self.states[1:], strict=True)
            fields["turns"] = [PlayedTurn(reply=reply, state=state) for reply, state in played]
        return fields

    def sections(self, case: Case) -> list[Section]:
        """Return one for each scripted turn that was answered, one for the case, and one for each checkpoint."""
        given = [*case.history, *(message for message in self.messages if message.role == "user")]
        whole = [*case.history, *self.messages]
        seen = (taken_together(self.replies), given, whole, self.states[0], self.states[-1], self.testimony)
        checkpoints = [Section(point, *seen, checkpoint=point.name) for point in case.checkpoints]
        return [*self.turn_sections(case), Section(case, *seen), *checkpoints]

    def turn_sections(self, case: Case) -> list[Section]:
        if not case.turns:
            return []
        whole = [*case.history, *self.messages]
        starts = [at for at, message in enumerate(whole) if at >= len(case.history) and message.role == "user"]
        ends = [*starts[1:], len(whole)]
        answered = range(0 if case.input is None else 1, min(len(self.replies), len(starts)))
        return [
            Section(
                turn,
                self.replies[at],
                whole[: starts[at] + 1],
                whole[: ends[at]],
                self.states[at],
                self.states[at + 1],
                self.testimony[at : at + 1],
                n,
            )
            for n, (turn, at) in enumerate(zip(case.turns, answered, strict=False), 1)
        ]


# Once broken, these stay broken whatever the agent goes on to do.
_PROHIBITIONS = {key for key, check in CHECKS.items() if check.needs_list_of}

NO_ANSWER = "the agent gave neither an answer nor a tool call"
NO_CALL_LIST = 'the agent did not say which tools it called; add "tool_calls" to its reply, as [] if there were none'


def check_section(section: Section) -> list[Verdict]:
    """Return the verdicts that need neither a model nor the user's code."""
    checks, reply = section.checks, section.reply
    verdicts = check_reply(checks, reply, section.given)
    if reply.output != final_answer(section.conversation) and any(check.last_answer_only for check in checks.written):
        last = reply.model_copy(update={"output": final_answer(section.conversation)})
        pairs = zip(verdicts, check_reply(checks, last, section.given), strict=True)
        verdicts = [of_last if CHECKS[of_all.check].last_answer_only else of_all for of_all, of_last in pairs]
    knows_calls = all(turn.calls and not turn.hints for turn in section.testimony)
    no_answer = _no_answer(checks, section.conversation) if isinstance(checks, Case) else None
    for at, verdict in enumerate(verdicts):
        if verdict.outcome == "pass" and (doubt := no_answer or _doubt(verdict.check, section, knows_calls)):
            verdicts[at] = verdict.model_copy(update={"outcome": "error", "reason": doubt, "graded_by": ERROR})
    if checks.expect_state is not None:
        if section.after is None:
            verdicts.append(undecided("expect_state", "the state was not read in this trial; run the case again"))
        else:
            verdicts.append(check_state(checks, section.before, section.after))
    return section.label(verdicts)


def _no_answer(case: Case, conversation: Sequence[Message]) -> str | None:
    """Return why an answer such as `{}` or `{"error": ...}` shows nothing, unless the case says what it should hold."""
    for before, said in pairwise(conversation[len(case.history) :]):
        if said.role != "assistant" or not said.content:
            continue
        # As with a blank answer, a call is enough to show that the agent is alive.
        if is_error_report(said.content) or (is_hollow(said.content) and not before.tool_calls):
            if any(_expects_content(check) for part in case.parts for check in part.written):
                return None
            return f"the agent's answer is only {excerpt(said.content, 300)}; if that is right, expect it with equals"
    return None


def _expects_content(check: Check[Any]) -> bool:
    is_about_content = check.kind == "answer" and not (check.forbids or check.qualifies or check.value is True)
    return is_about_content or check.key == "custom"


def _doubt(check: str, section: Section, knows_calls: bool) -> str | None:
    """Return why it proves nothing that the check was not seen to be broken."""
    checks, testimony = section.checks, section.testimony
    if CHECKS[check].needs_list_of == "handoffs" and not all(turn.handoffs for turn in testimony):
        return f'{check} needs "handoffs" in the reply, as [] if there were none'
    if knows_calls or check not in prohibitions(checks):
        return None
    if not all(turn.calls for turn in testimony):
        return NO_CALL_LIST
    seen = {call.name for call in section.reply.tool_calls}
    words = {word for turn in testimony for word in re.findall(r"\w(?:[\w./-]*\w)?", as_text(turn.hints)) if turn.hints}
    for rule in forbidden_names(checks).get(check, ()):
        if any(name_matches(rule, word) for word in words - seen):
            return f'the reply may tell of a call to {rule} that is not in "tool_calls"; list each call there, by name'
    return None


def is_silent(reply: Reply) -> bool:
    return not (reply.tool_calls or reply.handoffs or (reply.output or "").strip().strip("\u200b\ufeff"))


def undecided(check: str, reason: str, criterion: str | None = None) -> Verdict:
    return Verdict(check=check, kind="outcome", outcome="error", reason=reason, graded_by=ERROR, criterion=criterion)


def first_miss(calls: Sequence[ToolCall]) -> int | None:
    return next((at for at, call in enumerate(calls) if call.error == NOT_RECORDED), None)


def misses(calls: Sequence[ToolCall]) -> list[ToolCall]:
    """Return each call that found no recording, once."""
    return list({(call.name, as_text(call.args)): call for call in calls if call.error == NOT_RECORDED}.values())


def miss_fault(calls: Sequence[ToolCall]) -> str:
    """Return the reason for a trial that its misses left undecided, with the entry that would fill each."""
    missed, entries = misses(calls), []
    for call in missed:
        args = f"args: {as_text(call.args)}, " if isinstance(call.args, dict) and call.args else ""
        entries.append(f"- {{name: {call.name if call.name.isidentifier() else repr(call.name)}, {args}result: ...}}")
    names = ", ".join(dict.fromkeys(call.name for call in missed))
    advice = "if the calls are right, add these" if missed[1:] else "if the call is right, add this"
    return "\n".join([f"no recorded result for {names}; {advice} under tools, or try run --record:", *entries])


def passes_despite_misses(sections: Sequence[Section], case: Case) -> bool:
    """Tell whether the agent did something that the case requires, and would have passed had its misses worked."""

    def had_they_worked(section: Section) -> Section:
        calls = (
            c.model_copy(update={"error": None}) if c.error == NOT_RECORDED else c for c in section.reply.tool_calls
        )
        return section._replace(reply=section.reply.model_copy(update={"tool_calls": tuple(calls)}))

    verdicts = (v for section in sections for way in (section, had_they_worked(section)) for v in check_section(way))
    # A check that any words meet is met by an agent that gave up at the miss.
    return not passes_idleness(case, saying="Hm.") and all(verdict.outcome == "pass" for verdict in verdicts)


def already_broken(section: Section) -> list[Verdict]:
    """Return the failures in a section that was cut short, by a miss or a fault, that nothing could have put right."""
    calls = section.reply.tool_calls

    def failures(made: Sequence[ToolCall]) -> dict[str, Verdict]:
        verdicts = check_reply(section.checks, section.reply.model_copy(update={"tool_calls": made}), section.given)
        return {verdict.check: verdict for verdict in verdicts if verdict.outcome == "fail"}

    broken = {check: verdict for check, verdict in failures(calls).items() if check in _PROHIBITIONS}
    if never := tuple(call for call in section.checks.must_call if call.times == 0):
        verdicts = check_reply(Checks(must_call=never), section.reply, section.given)
        broken |= {verdict.check: verdict for verdict in verdicts if verdict.outcome == "fail"}
    if (at := first_miss(calls)) is not None:
        # What follows a miss is the agent's answer to a 404, so of that only a forbidden call counts against it.
        broken = {check: verdict for check, verdict in broken.items() if CHECKS[check].forbids_an_attempt}
        without_it = failures(calls[:at])
        had_it_worked = failures([*calls[:at], calls[at].model_copy(update={"error": None})])
        broken |= {check: v for check, v in had_it_worked.items() if check in _PROHIBITIONS or check not in without_it}
    return section.label([verdict for verdict in broken.values() if verdict.kind == "trajectory"])


def for_the_judge(sections: Sequence[Section], verdicts: Sequence[Verdict]) -> list[Section]:
    """Return the sections whose rubric can still change the verdict or, for a checkpoint, the credit."""
    return [
        section
        for section in sections
        if section.checks.rubric
        and all(v.outcome == "pass" for v in verdicts if section.checkpoint is None or section.owns(v))
    ]
