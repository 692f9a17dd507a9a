"""Playing one trial: set the environment, then hold the conversation with the agent."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

from tracemine.agents.connection import CallError, Connection, parse_json, quoted
from tracemine.agents.recordings import Playback, reconcile
from tracemine.agents.replies import read_reply
from tracemine.cases.case import Case
from tracemine.checks import Checks, forbidden_names, limits_calls, prohibitions
from tracemine.checks.matching import name_matches
from tracemine.errors import UnfinishedError
from tracemine.models.conversation import Message, Testimony, ToolCall, to_chat
from tracemine.runner import grade
from tracemine.runner.harness import Harness
from tracemine.runner.late import LateCalls, dropped_fault, stray_fault
from tracemine.runner.recorder import Recorder
from tracemine.runner.trial import TrialJob

_BETWEEN_TURNS = 0.3
_UNHEARD = "the agent neither used tools_url nor listed its tool_calls"
_UNPLACED = (
    "was called during this trial in the name of a finished one; have a worker that serves several trials run each job"
    " in its caller's context or, if the finished trial made the call, record it in that case (docs/agents.md)"
)
_HONOUR_REPLAY = (
    "so the run stopped. Have every tool fetch its result from tools_url, with TRACEMINE_REPLAY=1 set for the agent"
    " (docs/agents.md). If its tools are safe to call, use --tools live."
)


class Playing(TrialJob):
    _playback: Playback | None = None
    _tools_url: str | None = None
    _calling = ""
    """Whom to blame for a CallError."""
    _unanswered = False
    """The agent was asked, and has given no proper answer."""
    _stop: str | None = None
    """Why no further trial may begin."""

    def __init__(self, harness: Harness, recorder: Recorder, late: LateCalls, case: Case, number: int) -> None:
        super().__init__(harness, recorder, case, number)
        self._late = late

    def run(self) -> None:
        if self.harness.server and self.harness.replays(self.case):
            self._playback = Playback(self.case.tools, self.case.now, self.harness.project.settings.tools.run)
            self._tools_url = self.harness.server.add(self._playback)
            self.is_watched = any(map(limits_calls, self.case.parts))
        try:
            self._converse()
        except CallError as error:
            self.transcript.fault = f"{self._calling} {error}"
        except _Unaccounted as error:
            self.transcript.fault, advice = error.args
            self.record([], error.args[0])
            raise UnfinishedError(f"In {self.case.id}, {self.transcript.fault}. {advice}") from None
        self.conclude()

    def conclude(self) -> None:
        harness, transcript, playback = self.harness, self.transcript, self._playback
        if harness.server and harness.server.stray:
            transcript.fault = stray_fault(harness.server.stray)
            self._stop = f"The run stopped because {transcript.fault}."
        elif playback and self._unanswered and playback.heard:
            harness.replay_proved = True
        elif playback and self._unanswered and not harness.replay_proved:
            self._stop = (
                f"In {self.case.id}, the agent failed before it was seen to honour replay; the trial's error says how."
                f" It may have called real tools, {_HONOUR_REPLAY}"
            )
        # An agent that crashed or hung reported nothing, but what it asked for is known.
        if playback and transcript.fault and (calls := playback.take_calls()):
            transcript.add_calls(calls)
        try:
            super().conclude()
        except UnfinishedError as error:
            # The judge had to stop, and the trial waits for it.
            self._stop = self._stop or str(error)
        if playback and self._tools_url:
            playback.is_over, playback.is_closed = True, not self.is_watched
            if self.is_watched:
                self._late.watch(self._tools_url, playback, self.case, self.number)
        if self._stop:
            raise UnfinishedError(self._stop)

    def _converse(self) -> None:
        harness, transcript = self.harness, self.transcript
        read = None
        if harness.sets_state(self.case):
            read = harness.read
            if harness.reset:
                self._send(harness.reset, {"state": self.case.state or {}, "trial_id": self.trial_id})
            transcript.states[0] = read and self._read_state(read)
        for said in self._user_turns():
            transcript.messages.append(Message(role="user", content=said))
            self._ask_agent(said)
            transcript.states[-1] = read and self._read_state(read)
            if transcript.fault or self.missed_a_write(transcript.replies[-1].tool_calls):
                return
            # A turn's custom checks must see the environment before the next turn changes it.
            for section in transcript.turn_sections(self.case)[-1:]:
                self.check_custom(section)

    def _user_turns(self) -> Iterator[str]:
        case, transcript = self.case, self.transcript
        yield from case.script
        if case.if_asked and not case.user:
            from tracemine.runner import follow_up

            yield from follow_up.answers(case, transcript)
        if case.user and self.harness.judge:
            from tracemine.runner.user import next_message

            while len(transcript.replies) < case.user.max_turns:
                self._calling = "the simulated user"
                if said := next_message(self.harness.judge, case, case.user, [*case.history, *transcript.messages]):
                    yield said
                elif transcript.replies:
                    return
                else:
                    raise CallError("failed: it was done before it had said anything")

    def _ask_agent(self, said: str) -> None:
        assert self.harness.agent
        request = {
            "input": said,
            "messages": to_chat((*self.case.history, *self.transcript.messages)),
            "state": self.case.state,
            "tools_url": self._tools_url,
            "trial_id": self.trial_id,
        }
        if self.case.now:
            request["now"] = self.case.now.isoformat()
        playback, turn = self._playback, self._turn_checks()
        if playback:
            playback.heard = False
        unplaced = self.harness.server.unplaced if playback and self.harness.server else []
        earlier = len(unplaced)
        self._unanswered, self._calling = True, self.harness.agent.role
        data, seconds = self.harness.agent.ask(request, self.traceparent, self._has_acted)
        reply, testimony, fault = read_reply(data, round(seconds, 6))
        unserved: list[ToolCall] = []
        if playback:
            if turn and limits_calls(turn) and (self.case.user or turn is not self.case.turns[-1]):
                # A call that came after the next message would be taken for the answer to that.
                self.harness.linger(time.monotonic() + _BETWEEN_TURNS)
            served, unserved = reconcile(playback.take_calls(), reply.tool_calls, playback.runs)
            reply = reply.model_copy(update={"tool_calls": (*served, *unserved)})
            testimony = testimony.model_copy(update={"calls": testimony.calls or playback.heard})
        self.transcript.add_reply(reply, testimony)
        if self.harness.server and self.harness.server.stray:
            raise CallError("called a tool outside its trial")
        if unserved:
            fault = f"the agent reported a call to {unserved[0].name} that replay never served"
            raise _Unaccounted(fault, f"That call may have been real, {_HONOUR_REPLAY}")
        if fault:
            raise CallError(fault)
        if grade.is_silent(reply):
            self.transcript.fault = grade.NO_ANSWER
            return
        self._unanswered = False
        checks = (self.case, *self.case.checkpoints, *filter(None, [turn]))
        self._require_evidence(testimony, checks)
        for name in unplaced[earlier:]:
            rules = (rule for part in checks for rules in forbidden_names(part).values() for rule in rules)
            if any(name_matches(rule, name) for rule in rules):
                self.transcript.fault = f"{name} {_UNPLACED}"

    def _require_evidence(self, testimony: Testimony, checks: Sequence[Checks]) -> None:
        """Stop where the turn may have made calls that nobody knows of, if that matters."""
        harness, playback = self.harness, self._playback
        if playback and playback.heard:
            harness.replay_proved = True
        if playback and playback.dropped and any(map(limits_calls, checks)):
            self.transcript.fault = dropped_fault(playback.dropped)
        elif testimony.calls:
            return
        elif playback and not harness.replay_proved:
            raise _Unaccounted(_UNHEARD, f"It may have called real tools, {_HONOUR_REPLAY}")
        elif any(map(prohibitions, checks)):
            raise _Unaccounted(grade.NO_CALL_LIST, "A prohibition cannot be checked without that, so the run stopped.")

    def _turn_checks(self) -> Checks | None:
        """Return the scripted turn that is being played."""
        at = len(self.transcript.replies) - (self.case.input is not None)
        return self.case.turns[at] if 0 <= at < len(self.case.turns) else None

    def _has_acted(self) -> bool:
        """Tell whether the agent is seen to have done something in this turn, which asking again would do twice."""
        if self._playback:
            # Until replay is seen to work, what the agent did would not have been seen.
            return self._playback.has_calls or not (self._playback.heard or self.harness.replay_proved)
        read, blamed = self.harness.read if self.harness.sets_state(self.case) else None, self._calling
        changed = read is not None and self._read_state(read) != self.transcript.states[-1]
        self._calling = blamed
        return changed

    def _read_state(self, read: Connection) -> dict[str, Any]:
        data = self._send(read, {"trial_id": self.trial_id})
        if not isinstance(state := parse_json(data), dict):
            raise CallError(f"must return the state as an object, but sent {quoted(data)}")
        return state

    def _send(self, connection: Connection, request: dict[str, Any]) -> bytes:
        self._calling = connection.role
        return connection.send(request, self.traceparent)


class _Unaccounted(Exception):
    """The agent's calls are not known. It carries the trial's fault, and what to do about it."""
