"""Regrading a trial that was stored without its secrets, which its checks had seen."""

from collections.abc import Iterator

from tracemine.models.case import Case
from tracemine.models.run import Trial
from tracemine.models.verdict import Verdict
from tracemine.privacy.secrets import REMOVED
from tracemine.workflows.running.grade import check_section, undecided
from tracemine.workflows.running.transcript import Section, Transcript


def has_blanks(played: Trial) -> bool:
    return REMOVED in played.model_dump_json()


def despite_blanks(section: Section, then: Case, played: Trial) -> Iterator[Verdict]:
    """Yield today's verdicts. One that rests on a secret stands if its check is unchanged, and is otherwise unknown."""
    place = section.turn, section.checkpoint
    before = next((old for old in Transcript.of(played).sections(then) if (old.turn, old.checkpoint) == place), None)
    without_secrets = {verdict.check: verdict.outcome for verdict in check_section(before)} if before else {}
    stored = {verdict.check: verdict for verdict in played.verdicts if section.owns(verdict)}
    for verdict in check_section(section):
        check = verdict.check
        rests_on_one = check in stored and stored[check].outcome != without_secrets.get(check)
        may_hide = (check, verdict.outcome) == ("must_not_include", "pass") and REMOVED in (section.reply.output or "")
        if not (rests_on_one or may_hide):
            yield verdict
        elif before and check in stored and getattr(before.checks, check) == getattr(section.checks, check):
            yield stored[check]
        else:
            yield from section.label([undecided(check, f"{check} needs a secret that was not stored; run it again")])
