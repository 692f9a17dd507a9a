"""Playing one trial: set the environment, then hold the conversation with the agent."""

from collections.abc import Iterator
from typing import Any

from tracemine.agents.connection import CallError, Connection, parse_json, quoted
from tracemine.agents.recordings import Playback, reconcile
from tracemine.agents.replies import read_reply
from tracemine.errors import UnfinishedError
from tracemine.models.conversation import Message, to_chat
from tracemine.models.reply import Reply
from tracemine.workflows.running.grade import first_miss
from tracemine.workflows.running.transcript import script
from tracemine.workflows.running.trial import TrialJob


class Playing(TrialJob):
    _playback: Playback | None = None
    _tools_url: str | None = None
    _calling = ""
    """Whom to blame for a CallError."""

    def run(self) -> None:
        if self.harness.server and self.harness.replays(self.case):
            self._playback = Playback(self.case.tools)
            self._tools_url = self.harness.server.add(self._playback)
        try:
            self._converse()
        except CallError as error:
            self.transcript.fault = f"{self._calling} {error}"
        except _WentLive as error:
            self.transcript.fault = str(error)
            self.record([], str(error))
            raise UnfinishedError(
                f"In {self.case.id}, {error}. That call may have been real, so the run stopped. Have every tool fetch"
                " its result from tools_url, with TRACEMINE_REPLAY=1 set for the agent (docs/agents.md)."
            ) from None
        self.conclude()

    def conclude(self) -> None:
        if self.harness.server and self._playback and self._tools_url:
            self.harness.server.remove(self._tools_url)
            # An agent that crashed or hung reported nothing, but what it asked for is known.
            if self.transcript.fault and (calls := self._playback.take_calls()):
                self.transcript.add_reply(Reply(tool_calls=tuple(calls)))
        super().conclude()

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
            if self._playback and first_miss(transcript.replies[-1].tool_calls) is not None:
                return
            # A turn's custom checks must see the environment before the next turn changes it.
            for section in transcript.turn_sections(self.case)[-1:]:
                self.check_custom(section)

    def _user_turns(self) -> Iterator[str]:
        case, transcript = self.case, self.transcript
        yield from script(case)
        if case.user and self.harness.judge:
            from tracemine.workflows.running.user import next_message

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
        self._calling = self.harness.agent.role
        data, seconds = self.harness.agent.ask(request, self.traceparent, self._has_acted)
        reply = read_reply(data, round(seconds, 6))
        if not self._playback:
            self.transcript.add_reply(reply)
            return
        served, unserved = reconcile(self._playback.take_calls(), reply.tool_calls)
        self.transcript.add_reply(reply.model_copy(update={"tool_calls": (*served, *unserved)}))
        if unserved:
            raise _WentLive(f"the agent reported a call to {unserved[0].name} that replay never served")
        if served:
            self.harness.replay_proved = True

    def _has_acted(self) -> bool:
        """Tell whether the agent is seen to have done something in this turn, which asking again would do twice."""
        if self._playback:
            return self._playback.has_calls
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


class _WentLive(Exception):
    """The agent does not honour replay."""
