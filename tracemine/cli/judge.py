from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tracemine.cli.output import JsonFlag, note, print_json, say
from tracemine.errors import Exit

if TYPE_CHECKING:
    from tracemine.judge.judge import Judge

app = typer.Typer(add_completion=False, no_args_is_help=True)

MaxCost = Annotated[float | None, typer.Option(min=0, metavar="USD", help="Stop before spending more than this.")]
RunArgument = Annotated[str | None, typer.Argument(help="A run id or a commit. The latest by default.")]


@app.callback()
def _judge() -> None:
    """Measure the judge: calibrate, probe, audit.

    \b
    Example:
      tracemine judge calibrate
    """


@app.command()
def calibrate(max_cost: MaxCost = None, as_json: JsonFlag = False) -> None:
    """Tell whether the judge agrees with people enough to gate.

    Exits 0 if it is fit, 1 if it is unfit, and 3 with too few labels.

    \b
    Example:
      tracemine judge calibrate
    """
    from tracemine.judge.calibration import calibrate as calibrate_judge
    from tracemine.judge.calibration import calibration_lines

    with paid_judge(max_cost) as judge:
        calibration = calibrate_judge(judge)
    _print(judge, calibration.as_json() if as_json else None, calibration_lines(calibration))
    agreement = calibration.people.agreement
    raise typer.Exit({"fit to gate": Exit.OK, "unfit": Exit.FAILED}.get(agreement.fitness, Exit.UNFINISHED))


@app.command()
def probe(
    run: RunArgument = None,
    other: Annotated[
        str | None, typer.Option(metavar="MODEL", help="A judge from another family, to test self-preference.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most replies that a probe tries.")] = 20,
    max_cost: MaxCost = None,
    as_json: JsonFlag = False,
) -> None:
    """Test the judge for biases, and name rubrics to rewrite.

    Exits 1 if a weakness is found, and 3 if the judge's errors leave that open.

    \b
    Example:
      tracemine judge probe --other openai:gpt-5
    """
    from tracemine.judge.probe import probe as probe_judge
    from tracemine.judge.probe import probe_lines, rubrics_to_rewrite

    with paid_judge(max_cost) as judge:
        findings = probe_judge(judge, run, limit, other)
    document = {
        "judge_version": judge.version,
        "probes": {finding.probe: finding.as_json() for finding in findings},
        "rewrite": [rubric._asdict() for rubric in rubrics_to_rewrite(findings)],
    }
    _print(judge, document if as_json else None, probe_lines(findings))
    if any(finding.result == "found" for finding in findings):
        raise typer.Exit(Exit.FAILED)
    raise typer.Exit(Exit.UNFINISHED if any(finding.errors for finding in findings) else Exit.OK)


@app.command()
def audit(run: RunArgument = None, max_cost: MaxCost = None, as_json: JsonFlag = False) -> None:
    """Grade a run with the strict model too, and compare.

    \b
    Example:
      tracemine judge audit latest
    """
    from tracemine.judge.audit import audit as audit_run
    from tracemine.judge.audit import audit_lines

    with paid_judge(max_cost) as judge:
        result = audit_run(judge, run)
    _print(judge, result.as_json() if as_json else None, audit_lines(result))
    raise typer.Exit(Exit.UNFINISHED if result.errors else Exit.OK)


@contextmanager
def paid_judge(max_cost: float | None) -> Iterator["Judge"]:
    """Yield the project's judge, and say what it spent however the work ends."""
    from tracemine.config import load_project
    from tracemine.judge.judge import Judge

    judge = Judge(load_project(), max_cost)
    try:
        yield judge
    finally:
        for line in judge.spend.lines():
            note(line)


def _print(judge: "Judge", document: dict[str, Any] | None, lines: Iterable[tuple[str, str | None]]) -> None:
    if document:
        print_json({**document, "judge_cost": judge.spend.as_json()})
    else:
        for line in lines:
            say(*line)
