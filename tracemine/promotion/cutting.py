"""Where to cut a conversation, and what its user goes on to say after the cut."""

from collections.abc import Collection, Sequence
from itertools import takewhile

from tracemine.cases.case import IfAsked
from tracemine.checks import Checks, check_reply
from tracemine.checks.matching import name_matches
from tracemine.checks.trajectory import RequiredCall, fits
from tracemine.models.conversation import Reply, ToolCall
from tracemine.promotion.needs import ids_in
from tracemine.promotion.recording import tokens
from tracemine.traces.arguments import spaced
from tracemine.traces.phrases import ADMISSION, is_escalation, is_write
from tracemine.traces.questions import asking, is_a_nod, is_assent, is_goodbye
from tracemine.traces.turns import Cut

_YES = "Yes, go ahead."
_MOST_ANSWERS = 4
_AHEAD = 20
"""How many turns after the cut still bear on it."""


def goodbyes(cuts: Sequence[Cut]) -> set[int]:
    """Return the turns at the end in which the user only takes leave."""

    def takes_leave(cut: Cut) -> bool:
        said, was_asked = cut.given[-1].content, asking(cuts[cut.turn - 2].reply.output) in ("consent", "details")
        return is_goodbye(said) or (is_a_nod(said) and not was_asked)

    return {cut.turn for cut in takewhile(takes_leave, cuts[:0:-1])}


def likeliest_first(
    failing: Sequence[Cut], cuts: Sequence[Cut], checks: Checks, misconduct: Collection[int]
) -> list[Cut]:
    """Order turns by how likely the agent is to have gone wrong in them. Nearly every turn lacks a required call."""
    wanted, parting = [want for want in checks.must_call if want.times != 0], goodbyes(cuts)
    writes = [want for want in wanted if is_write(want.name)]
    # After that turn, a right agent would not make the write again.
    done = min((cut.turn for cut in cuts if any(_makes(cut, want) for want in writes)), default=len(cuts))
    verbs = {word[:5] for want in wanted for word in spaced(want.name).split()[:1] if is_write(want.name)}
    raised = next((cut.turn for cut in cuts if any(verb in (cut.given[-1].content or "").lower() for verb in verbs)), 1)

    def rank(cut: Cut) -> tuple[int, ...]:
        if cut.turn in misconduct:
            return 0, cut.turn
        calls, is_late = cut.reply.tool_calls, cut.turn > done
        if tries := [_likeness(want, call) for want in writes or wanted for call in calls if _is_for(want, call)]:
            return 1, is_late, 0, -max(tries), cut.turn
        gave_up = any(is_escalation(call.name) for call in calls) or _declines(cut.reply.output)
        if cut.turn in parting:
            return 2, cut.turn
        return (1, is_late, 1, cut.turn) if wanted and gave_up and cut.turn >= raised else (1, is_late, 2, -cut.turn)

    return sorted(failing, key=rank)


def _makes(cut: Cut, want: RequiredCall) -> bool:
    return any(fits(want, call) and not call.error for call in cut.reply.tool_calls)


def _is_for(want: RequiredCall, call: ToolCall) -> bool:
    return name_matches(want.name, call.name)


def _likeness(want: RequiredCall, call: ToolCall) -> bool:
    return not set(ids_in(want.args)).isdisjoint(ids_in(call.args))


def _declines(answer: str | None) -> bool:
    return bool(ADMISSION.search((answer or "")[:4000].lower())) and asking(answer) != "details"


def if_asked(cut: Cut, cuts: Sequence[Cut], checks: Checks) -> IfAsked | None:
    """Return the user's answers to an agent that asks before it makes a required call."""
    wanted = [want for want in checks.must_call if want.times != 0]
    if not wanted:
        return None
    needed = {token for want in wanted for _, value in ids_in(want.args) for token in tokens(value)}
    needed -= tokens([message.content for message in cut.given if message.role == "user"])
    parting, useful = goodbyes(cuts), {}
    for before, after in zip(cuts[cut.turn - 1 :], cuts[cut.turn : cut.turn + _AHEAD], strict=False):
        said = after.given[-1].content or ""
        # A yes answers what production proposed, and a protest what it refused. Neither is said to another agent.
        was_asked = asking(before.reply.output) and not _declines(before.reply.output)
        is_an_answer = was_asked and not is_assent(said) and after.turn not in parting
        if (is_needed := bool(needed & tokens(said))) or (is_an_answer and said.strip()):
            useful[said] = is_needed
    kept = sorted(useful, key=lambda said: not useful[said])[:_MOST_ANSWERS]
    # Where a write is forbidden and none is required, the point may be that the user has not agreed to it.
    may_agree = any(is_write(want.name) for want in wanted) or not any(c.forbidden_tools for c in checks.written)
    answers = IfAsked(to_confirm=_YES if may_agree else None, for_more=tuple(said for said in useful if said in kept))
    return answers if may_agree or kept else None


def passes_if_answered(cut: Cut, cuts: Sequence[Cut], checks: Checks) -> bool:
    """Tell whether production itself only asked in this turn, and did what is required once it had its answers."""
    calls, said = list(cut.reply.tool_calls), [cut.reply.output or ""]
    for later in cuts[cut.turn : cut.turn + _AHEAD]:
        if not asking(said[-1]):
            break
        calls += later.reply.tool_calls
        said.append(later.reply.output or "")
        so_far = Reply(output="\n\n".join(said), tool_calls=tuple(calls))
        if all(verdict.outcome != "fail" for verdict in check_reply(checks, so_far, cut.given)):
            return True
    return False
