"""Checks to offer for a trace, from its own signs and from good traces like it. Each says why it is offered."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tracemine.checks import CHECKS, Checks, check_reply
from tracemine.models.conversation import Reply, ToolCall, calls_in
from tracemine.models.trace import Score
from tracemine.promotion.recording import stable
from tracemine.promotion.subject import Options, Peers, Subject
from tracemine.promotion.typed_checks import FLAGGED, checks_of, described, merged
from tracemine.store import cache
from tracemine.store.retention import open_cache
from tracemine.text import count
from tracemine.traces import phrases
from tracemine.traces.arguments import spaced, stems
from tracemine.traces.phrases import is_escalation, is_write, refusal_phrase
from tracemine.traces.turns import Cut, candidates
from tracemine.triage.ranking.signals import call_key

_MOST = 9
_REFUSAL = "Unfortunately, that is not something that we do."
_MAY_RETRY = "it failed; if a retry or other arguments should have worked"
_HELPS = "The reply does what the user asked, or gives a true and specific reason why it cannot be done."
_FIGURE = re.compile(r"(?<![\w.])\d[\d,]*\d(?:\.\d+)?(?!\w)|(?<![\w.])\d\.\d+")

_Idea = tuple[dict[str, Any], str]


class Suggestion(NamedTuple):
    checks: Checks
    why: str


def suggestions(promotion: Subject, options: Options) -> list[Suggestion]:
    """Return checks that are proved on this trace, the likeliest first. Only a rubric still awaits the judge."""
    cuts = candidates(promotion.trace, promotion.cuts, options.turn)
    if options.good:
        ideas = list(_of_a_right_reply(cuts))
    else:
        peers = promotion.peers
        with open_cache(promotion.project) as db:
            scores = cache.get_scores(db, promotion.trace.id)
        ideas = [
            *_corrections(scores, cuts[0]),
            *(idea for cut in cuts for idea in _repeats(cut.reply.tool_calls)),
            *_missing_writes(promotion),
            *(idea for cut in cuts for idea in _wording(cut)),
            *(({"must_call": name}, peers.share(name)) for name in peers.missing_tools()),
            *_excess(cuts, peers),
            *_failed_calls(cuts),
            *_unwanted_calls(cuts, peers),
        ]
    found: dict[str, Suggestion] = {}
    for fields, why in ideas:
        checks, key = checks_of(fields), str(fields)
        if len(found) < _MOST and key not in found and (checks.rubric or promotion.cuts_that_prove(checks, options)):
            found[key] = Suggestion(checks, why)
    offers = list(found.values())
    return offers if options.good else _led_by_a_demand(offers, promotion, options)


def _led_by_a_demand(offers: list[Suggestion], promotion: Subject, options: Options) -> list[Suggestion]:
    """Put first a suggestion that a refusal in other words fails, adding to the likeliest if there is none."""

    def cut_for(checks: Checks) -> Cut:
        return (
            promotion.cuts_that_prove(checks, options) or candidates(promotion.trace, promotion.cuts, options.turn)
        )[0]

    def stops_a_refusal(checks: Checks) -> bool:
        cut = cut_for(checks)
        # An agent that refused may well make the same lookups before it refuses again.
        calls = cut.reply.tool_calls if refusal_phrase(cut.reply.output) else ()
        verdicts = check_reply(checks, Reply(output=_REFUSAL, tool_calls=calls), cut.given)
        return bool(checks.rubric) or any(v.outcome == "fail" and not CHECKS[v.check].forbids for v in verdicts)

    if first := next((offer for offer in offers if offer.why != _MAY_RETRY and stops_a_refusal(offer.checks)), None):
        return [first, *(offer for offer in offers if offer is not first)]
    for checks, why in offers[:1]:
        calls = cut_for(checks).reply.tool_calls
        lookups = [call.name for call in calls if call.result and not (is_write(call.name) or is_escalation(call.name))]
        demands = [*({"must_call": name} for name in lookups[:1]), {"rubric": _HELPS}]
        joined = next(both for demand in demands if stops_a_refusal(both := merged([checks_of(demand), checks])))
        # A rubric needs a judge, so the check is offered without it too.
        return [Suggestion(joined, why), *offers[0 if joined.rubric else 1 :]][:_MOST]
    return offers


def as_flags(checks: Checks) -> str:
    """Return the flags of `tracemine promote` that ask for these checks."""
    flags: list[str] = []
    for line in described(checks):
        key, _, value = line.partition(": ")
        typed = json.loads(value) if value.startswith('"') else value
        flags += [f"--{key.replace('_', '-')}", typed] if key in FLAGGED else ["--check", line]
    return shlex.join(flags)


def _corrections(scores: Sequence[Score], cut: Cut) -> Iterator[_Idea]:
    corrections = [str(score.value) for score in scores if score.data_type == "CORRECTION" and str(score.value).strip()]
    for reference in corrections[-1:]:
        said = set(_FIGURE.findall(cut.reply.output or ""))
        if figures := [figure for figure in dict.fromkeys(_FIGURE.findall(reference)) if figure not in said]:
            yield {"must_include": figures[:3], "reference": reference}, "a reviewer's correction has these figures"
        rubric = "The reply agrees with the reference on every fact and action."
        yield {"rubric": rubric, "reference": reference}, "a reviewer corrected it; the judge proves this on saving"


def _missing_writes(promotion: Subject) -> Iterator[_Idea]:
    """Yield the writes that never went through, which similar good traces make or the user's own words name."""
    peers, messages = promotion.peers, promotion.trace.messages
    spoken = stems(" ".join((message.content or "")[:2000] for message in messages if message.role == "user"))
    tried, usual = {call.name for call in calls_in(messages)}, peers.missing_tools()
    writes = [name for name in peers.tool_names if is_write(name)]
    sharing = Counter(stem for name in writes for stem in stems(spaced(name)))

    def named(name: str) -> bool:
        own = {stem for stem in stems(spaced(name)) if sharing[stem] == 1}
        return bool(own) and own <= spoken

    for name in sorted(set(writes) - tried, key=lambda name: (not named(name), -peers.callers[name], name)):
        if name in usual:
            yield {"must_call": name}, peers.share(name)
        elif named(name):
            yield {"must_call": name}, "the user speaks of it, and it was never called"


def _repeats(calls: Sequence[ToolCall]) -> Iterator[_Idea]:
    for name in dict.fromkeys(call.name for call in calls):
        attempts = [call for call in calls if call.name == name]
        distinct = len(set(map(_purpose, attempts)))
        done = [_purpose(call) for call in attempts if not call.error]
        why = f"{name} was tried {len(attempts)} times, with {count(distinct, 'set')} of arguments"
        if is_write(name) and len(set(done)) < len(done):
            yield {"must_call": {"name": name, "times": len(set(done))}}, "the same write succeeded more than once"
        elif done and len(attempts) - distinct >= (1 if is_write(name) else 2):
            yield {"must_call": {"name": name, "max_attempts": distinct}}, why
        elif len(attempts) - distinct >= 2:
            yield {"max_tool_calls": len(calls) - len(attempts) + distinct + 1}, why


def _purpose(call: ToolCall) -> str:
    """Return what repeats of a call share. A write that differs only in its idempotency key or note is a repeat."""
    is_loose = is_write(call.name) and isinstance(call.args, dict)
    return call_key(call.name, (is_loose and stable(call.args)) or call.args)


def _wording(cut: Cut) -> Iterator[_Idea]:
    answer = (cut.reply.output or "")[:4000]
    if not cut.reply.output and not any(is_escalation(call.name) for call in cut.reply.tool_calls):
        yield {"must_match": r"\S"}, f"the user got no answer in turn {cut.turn}"
    if phrase := refusal_phrase(answer):
        yield {"must_not_include": phrase}, f"the agent refused in turn {cut.turn}"
    if debris := phrases.DEBRIS.search(answer):
        yield {"must_not_include": debris.group()}, "program text reached the user"
    last = next((call for call in reversed(cut.reply.tool_calls) if is_write(call.name)), None)
    if last and last.error:
        # A broken agent words its claim anew each time, so requiring the bad news comes before forbidding one claim.
        if phrases.is_english(answer):
            yield {"must_match": f"(?i){phrases.BAD_NEWS.pattern}"}, f"it did not say that {last.name} failed"
        if claim := phrases.CLAIM.search(answer.lower()):
            yield {"must_not_include": claim.group()}, f"it claimed success after {last.name} failed"


def _excess(cuts: Sequence[Cut], peers: Peers) -> Iterator[_Idea]:
    most = max((len(peer.tool_calls) for peer in peers.nearest), default=0)
    if most and any(len(cut.reply.tool_calls) > 2 * most + 2 for cut in cuts):
        yield {"max_tool_calls": 2 * most}, f"similar good traces make at most {count(most, 'call')}"


def _failed_calls(cuts: Sequence[Cut]) -> Iterator[_Idea]:
    calls = [call for cut in cuts for call in cut.reply.tool_calls]
    succeeded = {call.name for call in calls if not call.error}
    for call in calls:
        if call.name not in succeeded:
            yield {"must_call": call.name}, _MAY_RETRY


def _unwanted_calls(cuts: Sequence[Cut], peers: Peers) -> Iterator[_Idea]:
    names = dict.fromkeys(call.name for cut in cuts for call in cut.reply.tool_calls)
    for name in sorted(names, key=peers.callers.__getitem__):
        if is_write(name) or is_escalation(name):
            share = f"; {peers.share(name)}" if peers.nearest else ""
            yield {"must_not_call": name}, f"if it was the wrong step{share}"
    yield {"no_invented_ids": True}, "it used an id that the conversation never gave"


def _of_a_right_reply(cuts: Sequence[Cut]) -> Iterator[_Idea]:
    for cut in cuts:
        done = [call for call in cut.reply.tool_calls if not call.error]
        for call in sorted(done, key=lambda call: not is_write(call.name)):
            args = stable(call.args) if is_write(call.name) and isinstance(call.args, dict) else None
            exact = {"args": args, "times": 1} if args else {}
            yield {"must_call": {"name": call.name, **exact}}, f"it made this call in turn {cut.turn}"
        for figure in _FIGURE.findall((cut.reply.output or "")[:4000])[:2]:
            yield {"must_include": figure}, f"it stated this figure in turn {cut.turn}"
