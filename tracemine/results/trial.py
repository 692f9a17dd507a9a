"""One trial as a person reads it."""

from rich.console import Group, RenderableType
from rich.text import Text

from tracemine.models.case import Case
from tracemine.models.run import DETERMINISTIC, ERROR, HUMAN, Run, Trial, Verdict, place_of
from tracemine.results.summary import COLORS, seconds
from tracemine.terminal import conversation, displayable
from tracemine.text import as_text, dollars, excerpt

_FOLDED_STATE = 300


def trial_page(run: Run, case: Case, trial: Trial, *, folded: bool = True) -> Group:
    title = f"{trial.outcome.upper()} {case.id}  trial {trial.number}  run {run.id}  sha {run.commit}"
    blocks: list[RenderableType] = [displayable(title, f"bold {COLORS[trial.outcome]}"), _facts(trial), Text()]
    if case.history:
        blocks += [Text("── the case's history ──", "dim"), conversation(case.history, folded=folded), Text()]
        blocks.append(Text("── this trial ──", "dim"))
    blocks += [conversation(trial.messages, folded=folded), Text()]
    for name, state in (("before", trial.state_before), ("after", trial.state_after)):
        if state is not None:
            blocks.append(displayable(f"State {name:6}  {excerpt(state, _FOLDED_STATE) if folded else as_text(state)}"))
    blocks += map(_verdict, trial.verdicts)
    if not trial.verdicts or trial.graded_by == HUMAN:
        blocks.append(displayable(f"{trial.graded_by}: {trial.reason}", COLORS[trial.outcome]))
    return Group(*blocks)


def _facts(trial: Trial) -> Text:
    facts: list[object] = [f"{trial.started_at:%Y-%m-%d %H:%M:%S} UTC"]
    if reply := trial.reply:
        facts += [
            reply.model,
            reply.prompt_version and f"prompt {reply.prompt_version}",
            reply.seconds is not None and seconds(reply.seconds),
            *(f"{used:,} {name}" for name, used in (reply.usage or {}).items() if isinstance(used, int)),
            reply.cost is not None and dollars(reply.cost),
            reply.handoffs and f"handed to {', '.join(reply.handoffs)}",
        ]
    facts.append(trial.credit is not None and f"credit {trial.credit:.2f}")
    return displayable(" · ".join(excerpt(str(fact), 200) for fact in facts if fact), "dim")


def _verdict(verdict: Verdict) -> Text:
    judge = "" if verdict.graded_by in (DETERMINISTIC, ERROR) else f"{verdict.graded_by}: "
    criterion = f' "{verdict.criterion}"' if verdict.criterion else ""
    words = f"{verdict.kind:10}  {place_of(verdict)}{verdict.check}{criterion}  {judge}{verdict.reason}"
    return Text.assemble((f"{verdict.outcome:5}  ", COLORS[verdict.outcome]), displayable(words.rstrip()))
