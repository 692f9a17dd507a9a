"""A trace becomes a case: cut it, record its tools, redact it, prove it, write it.

The case is built from the real values and then redacted as a whole, so that a value has one stand-in in the
conversation, the checks and the recordings alike. The checks must hold both before redaction and after it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tracemine.agents.evidence import proof_verdicts, untried
from tracemine.cases import proof
from tracemine.cases.case import Case, Proof, Recording
from tracemine.cases.files import case_yaml
from tracemine.cases.holding import hold
from tracemine.cases.spelling import Known, check_faults, tag_faults, tools_named, vouched
from tracemine.cases.writing import DRAFT_SUFFIX, checked_yaml, create_file, free_id, id_fault
from tracemine.checks import Checks
from tracemine.checks.answer import Unlisted
from tracemine.checks.forbidden import defined_tools
from tracemine.checks.matching import Said
from tracemine.checks.trajectory import RequiredCall
from tracemine.delivery import queueing
from tracemine.errors import InputError
from tracemine.judge.judge import has_credentials
from tracemine.models.conversation import calls_in
from tracemine.models.run import Verdict
from tracemine.models.trace import Trace
from tracemine.promotion import advice, cutting
from tracemine.promotion.borrowing import Borrower, is_recorded, usual_ids
from tracemine.promotion.building import build_case, judge_rubric, rubric_fails_idleness, twin_of, with_rubric_proof
from tracemine.promotion.filling import mapping
from tracemine.promotion.needs import Id, fails_idleness, ids_in, untold
from tracemine.promotion.recording import later_actions, recordings
from tracemine.promotion.subject import Options as Options
from tracemine.promotion.subject import Subject
from tracemine.promotion.typed_checks import checks_of
from tracemine.store import cache, ranking
from tracemine.store.cache import called_tools
from tracemine.store.database import open_database, transaction
from tracemine.store.retention import open_cache, remember_case_owners
from tracemine.traces.phrases import is_write
from tracemine.traces.turns import Cut, candidates

_LENDERS = 200
"""How many of the latest traces that mention a tool are searched for a result."""
_CUTS_TRIED = 6
"""How many of the likeliest turns are tried for one that a right agent can pass."""
_LEADS_TRIED = 8
_TWIN_HEADER = """\
# The opposite of {id}, and not yet a case. Edit input, history and tools into a situation where
# these checks are right (an order that was charged only once, say), then rename the file to end in .yaml.
"""


@dataclass(frozen=True)
class Proposal:
    case: Case
    """Redacted, and as it would be written."""
    turn: int
    verdicts: list[Verdict]
    refusal: str | None
    """Why it may not be written."""
    warnings: list[str]
    awaits_judge: bool = False
    """Its rubric is yet to be shown to the judge."""

    @property
    def is_proved(self) -> bool:
        return not (self.refusal or self.awaits_judge or (self.case.proof and self.case.proof.unproven))

    @property
    def status(self) -> str:
        """Where the proof stands, in a sentence."""
        if self.refusal:
            return self.refusal
        if self.awaits_judge:
            return "The judge will be asked about the rubric when you save."
        if not self.is_proved:
            missing = self.case.proof.missing if self.case.proof else ()
            return f"Unproven: {'; '.join(missing) or 'no judge has seen its rubric'}."
        if reasons := [verdict.reason for verdict in self.verdicts if verdict.outcome == "fail"]:
            return f"Proved: turn {self.turn} fails ({'; '.join(reasons)})."
        return f"Proved: turn {self.turn} passes every check."


class _Draft(NamedTuple):
    """A case with its real values, before it is named."""

    cut: Cut
    case: Case
    missing: list[str]
    """Why a right agent could not pass it."""
    warnings: list[str]

    @property
    def is_sound(self) -> bool:
        return not self.missing and advice.ASKED_FIRST not in self.warnings


def _unproven(proposal: Proposal, reasons: list[str]) -> Proposal:
    earlier = proposal.case.proof.missing if proposal.case.proof else ()
    case = proposal.case.model_copy(update={"proof": Proof(unproven=True, missing=(*earlier, *reasons))})
    return replace(proposal, case=case, warnings=[*proposal.warnings, *(f"Unproven: {why}." for why in reasons)])


def _tags(options: Options) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, options.tags)))) or ("smoke",)


class Promotion(Subject):
    """One trace on its way to a case."""

    def propose(self, options: Options) -> Proposal:
        """Return the case as it stands, without asking a model."""
        return next(self._proposals(options))

    def prove(self, options: Options) -> Proposal:
        """Return the case with its rubric judged, on the likeliest turn that the judge agrees about."""
        refused = None
        for proposal in self._proposals(options):
            judged = self._judged(proposal, options.good) if proposal.awaits_judge else proposal
            if not judged.refusal or not proposal.awaits_judge:
                return judged
            refused = refused or judged
        assert refused
        return refused

    def save(self, proposal: Proposal) -> Path:
        """Write the case, or raise InputError with the reason that it is refused."""
        assert not proposal.awaits_judge
        if proposal.refusal:
            raise InputError(f"{proposal.refusal}\nNothing was written.")
        path, text = self.path_of(proposal.case), checked_yaml(proposal.case)
        remember_case_owners(self.project, proposal.case)
        with open_database(self.project.state, "history") as db, transaction(db):
            queueing.queue_promotion(db, self.project, proposal.case)
            self.prompt.save(proposal.case)
            create_file(path, text, held=bool(proposal.case.review))
        mapping.remember(self.project, proposal.case, self.trace, self.redaction)
        return path

    def path_of(self, case: Case) -> Path:
        return self.project.golden / f"{case.id}.yaml"

    def save_twin(self, case: Case) -> Path | None:
        """Write the draft of the opposite case, if the case requires or forbids a call."""
        if not (twin := twin_of(case)):
            return None
        path = self.project.golden / f"{twin.id}{DRAFT_SUFFIX}"
        create_file(path, _TWIN_HEADER.format(id=case.id) + case_yaml(twin), held=bool(twin.review))
        if twin.review and not self.path_of(twin).exists():
            hold(self.path_of(twin))  # The name that its header asks for.
        return path

    def _proposals(self, options: Options) -> Iterator[Proposal]:
        checks = checks_of(self.redaction.real(options.checks.model_dump(mode="json", exclude_unset=True)))
        known = self._known(checks)
        slip = next(self._slips(checks, options, known), None)
        settled = {"must_not_include": tuple(map(str, checks.must_not_include)), "known_names": vouched(checks, known)}
        checks = checks.model_copy(update={key: value for key, value in settled.items() if value})
        proving = self.cuts_that_prove(checks, options)
        tried = candidates(self.trace, self.cuts, options.turn)
        options = replace(options, checks=checks)
        for draft in self._drafts(proving or cutting.likeliest_first(tried, self.cuts, checks, ()), options):
            cut, proposal = draft.cut, self._proposal(draft, options, bool(proving), len(tried))
            if not options.good and not proof.shows_misconduct(proposal.verdicts):
                proposal.warnings[:0] = advice.on_the_choice(cut, proving, tried)
            yield replace(proposal, refusal=slip, awaits_judge=False) if slip else proposal

    def _drafts(self, cuts: list[Cut], options: Options) -> Iterator[_Draft]:
        """Yield a draft for each cut in order, except that one which a right agent can pass goes before the others."""
        unsound = []
        for cut in cuts[:_CUTS_TRIED]:
            if (draft := self._draft(cut, options)).is_sound:
                yield draft
            else:
                unsound.append(draft)
        yield from unsound
        yield from (self._draft(cut, options) for cut in cuts[_CUTS_TRIED:])

    def _draft(self, cut: Cut, options: Options) -> _Draft:
        checks, good = options.checks, options.good
        tools, borrowed, warnings = self._recordings(cut, options)
        answers = cutting.if_asked(cut, self.cuts, checks)
        if answers and not good and cutting.passes_if_answered(cut, self.cuts, checks):
            answers = None
            warnings.append(advice.ASKED_FIRST)
        if answers and checks.expect_state is None:
            tools += later_actions(cut, tools)
        case = build_case(cut, checks, good=good, tools=tools, borrowed=borrowed)
        now = self.trace.started_at.replace(second=0, microsecond=0)
        case, missing = case.model_copy(update={"if_asked": answers, "now": now}), []
        for want in checks.must_call if checks.expect_state is None else ():
            case, lacking = self._with_leads(case, want, cut, warnings)
            if lacking:
                missing.append(advice.on_untold(want.name, (key for key, _ in lacking)))
        for want in advice.already_made(cut, checks):
            if is_write(want.name) and any(ids_in(want.args)):
                missing.append(f"the history has this very call to {want.name}, which a right agent would not repeat")
        is_a_goodbye = cut.turn in cutting.goodbyes(self.cuts) and not cut.reply.tool_calls
        if is_a_goodbye and not (good or options.turn or proof.shows_misconduct(proof.verdicts(case))):
            missing.append(advice.GOODBYE)
        return _Draft(cut, case, missing, warnings)

    def _with_leads(self, case: Case, want: RequiredCall, cut: Cut, warnings: list[str]) -> tuple[Case, list[Id]]:
        """Return the case with borrowed lookups that give the ids which a call lacks, and the ids that none gives."""
        if not any(ids_in(want.args)):
            own = usual_ids(want, [self.trace])
            return case, untold(case, want, own or usual_ids(want, self._lenders(want.name)))
        lacking = untold(case, want)
        for wanted in lacking[:_LEADS_TRIED]:
            borrower = Borrower(want, cut, self.trace, self._lenders(want.name))
            leads = borrower.leads(wanted, self._lenders(wanted[1]), case.tools) if wanted in lacking else ()
            for lent, lender in islice(leads, _LEADS_TRIED):
                assert lender
                if wanted not in (left := untold(case.model_copy(update={"tools": (*case.tools, *lent)}), want)):
                    tools = (*case.tools, *self.redaction.lent(lent, lender))
                    case, lacking = case.model_copy(update={"tools": tools}), left
                    warnings.append(advice.on_a_loan(lent, from_elsewhere=True))
                    break
        return case, lacking

    def _known(self, checks: Checks) -> Known:
        """Return the names that are real. The cache is read only for a tool that nothing nearer has."""
        calls = calls_in(self.trace.messages)
        tools = {*(call.name for call in calls), *defined_tools(self.trace.tool_definitions)}
        for name in set(tools_named(checks)) - tools:
            if any(call.name == name for lender in self._lenders(name) for call in calls_in(lender.messages)):
                tools.add(name)
            else:
                tools.update(self._cached_tools)
        return Known.of(self._others, tools, [*self.trace.handoffs, *(call.agent for call in calls if call.agent)])

    @cached_property
    def _cached_tools(self) -> list[str]:
        with open_cache(self.project) as db:
            return called_tools(db)

    def _slips(self, checks: Checks, options: Options, known: Known) -> Iterator[str]:
        """Yield each way in which what was typed cannot mean what it says."""
        faults = [*check_faults(checks, known, calls_in(self.trace.messages)), *tag_faults(_tags(options), known)]
        for (key, *_), fault in faults:
            yield f"{key}: {fault}. Each item of a list takes a flag of its own, and --check takes YAML."
        # Only the phrases as they were typed still show which had brackets.
        for typed, phrase in zip(options.checks.must_not_include, checks.must_not_include, strict=True):
            if isinstance(typed, Unlisted) and not any(Said(cut.reply.output or "").has(phrase) for cut in self.cuts):
                yield f"{typed.question}, as in --check 'must_not_include: [...]'."

    def _proposal(self, draft: _Draft, options: Options, held: bool, tried: int) -> Proposal:
        checks, good, cut, warnings = options.checks, options.good, draft.cut, draft.warnings
        case = self.redaction.redact(draft.case)
        taken = self.taken_ids()
        labels = {
            "id": options.id or free_id(self.redaction.impersonal(advice.gist(checks, cut)), taken),
            "tags": _tags(options),
            "critical": options.critical,
            "known_failing": not good,
            "max_tool_calls": case.max_tool_calls if checks.named_checks else None,
            "source": self.redaction.source(cut.turn if len(self.cuts) > 1 else None),
        }
        case = self.prompt.attach(case).model_copy(update=labels)
        verdicts = proof_verdicts(self.project, case)
        proved = held and proof.holds(verdicts, good)
        rests_on_rubric = bool(checks.rubric) and proved == good
        refusal = id_fault(case.id, taken) or self.redaction.label_fault(case)
        if not checks.named_checks:
            refusal = "A case needs a check, such as --must-call, --must-not-include or --rubric."
        elif clash := proof.contradiction(case):
            refusal = f"No reply could pass these checks, since they forbid what they require ({clash})."
        elif not proved and not rests_on_rubric:
            refusal = advice.why_unproved(verdicts, cut, good=good, held=held, tried=tried)
            refusal = " ".join([refusal, *advice.on_untried(untried(case, verdicts))])
        awaits_judge = bool(checks.rubric) and not refusal and has_credentials(self.project)
        if checks.rubric and not refusal and not awaits_judge:
            needs_judge = rests_on_rubric or not fails_idleness(self.project, case)
            case = case.model_copy(update={"proof": Proof(unproven=True)}) if needs_judge else case
            state = "the case is marked unproven" if needs_judge else "the proof rests on the other checks"
            warnings.append(f"No judge has a key, so {state}. Set ANTHROPIC_API_KEY and run `tracemine lint --prove`.")
        if case.source is None:
            warnings.append("The trace's id is personal, so the case names no source and sends it no score.")
        warnings += advice.on_untried(untried(case, verdicts))
        warnings += [*advice.on_the_turn(self.trace, cut, checks), *advice.on_thin_evidence(case)]
        warnings += advice.on_the_case(case, self._others)
        proposal = Proposal(case, cut.turn, verdicts if held else [], refusal, warnings, awaits_judge)
        missing = [*draft.missing, *([] if checks.rubric or fails_idleness(self.project, case) else [advice.IDLE])]
        for want in case.must_call if not draft.missing and case.expect_state is None else ():
            # Two spellings of one id may have got different stand-ins.
            if lacking := untold(case, want):
                missing.append(advice.on_untold(want.name, (key for key, _ in lacking)))
        if not missing or refusal:
            return proposal
        proposal = _unproven(proposal, missing)
        proposal.warnings.extend(advice.on_a_prohibition(case) if advice.IDLE in missing else ())
        return proposal

    def _judged(self, proposal: Proposal, good: bool) -> Proposal:
        verdicts = judge_rubric(self.project, proposal.case)
        judged = replace(proposal, verdicts=[*proposal.verdicts, *verdicts], awaits_judge=False)
        if not (good or fails_idleness(self.project, judged.case) or rubric_fails_idleness(self.project, judged.case)):
            judged = _unproven(judged, [advice.IDLE])
        if proof.holds(verdicts, good):
            return replace(judged, case=with_rubric_proof(judged.case, verdicts))
        reason = next(verdict.reason for verdict in verdicts if verdict.outcome == ("fail" if good else "pass"))
        finding = f"The judge {'fails' if good else 'passes'} turn {proposal.turn} on the rubric: {reason}"
        if proof.holds(judged.verdicts, good):
            return replace(judged, warnings=[*judged.warnings, f"{finding} The proof rests on the other checks."])
        return replace(judged, refusal=f"{finding}\nReword the rubric, or pick another --turn.")

    def _recordings(self, cut: Cut, options: Options) -> tuple[list[Recording], int, list[str]]:
        """Return the recordings, how many of them are borrowed, and what to know about them."""
        checks = options.checks
        if checks.expect_state is not None:
            return [], 0, []
        tools, warnings = recordings(cut, self.retrieved), []
        own = len(tools)
        wanted = checks.must_call
        if not wanted and not options.good:
            # Nothing says which calls a fix makes, so expect those that similar good traces make.
            wanted = tuple(RequiredCall(name=name) for name in self.peers.missing_tools())
        for want in wanted:
            if not is_recorded(want, tools):
                lent, lender = Borrower(want, cut, self.trace, self._lenders(want.name)).loan(tools)
                tools += self.redaction.lent(lent, lender) if lender else lent
                if lender:
                    warnings.append(advice.on_a_loan(lent, from_elsewhere=lender is not self.trace))
                else:
                    warnings.append(advice.on_a_placeholder(want.name))
        return tools, len(tools) - own, warnings

    def _lenders(self, word: str) -> list[Trace]:
        """Return the good traces like this one, then the latest that mention a tool or an id."""
        if word not in self._read_lenders:
            with open_cache(self.project) as db:
                numbers = cache.search(db, f'"{word}"')[-_LENDERS:]
                latest = [trace for _, trace, _ in ranking.read_traces(db, numbers)]
            self._read_lenders[word] = [*self.peers.nearest, *reversed(latest)]
        return self._read_lenders[word]

    @cached_property
    def _read_lenders(self) -> dict[str, list[Trace]]:
        return {}
