"""`tracemine lint`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from tracemine.cli.output import JsonFlag, print_json, say

app = typer.Typer(add_completion=False)


@app.command()
def lint(
    paths: Annotated[list[Path] | None, typer.Argument(help="Case files or folders, in place of golden/.")] = None,
    against: Annotated[
        str | None, typer.Option(metavar="GIT_REF", help="Also fail on whatever has loosened the gate since then.")
    ] = None,
    prove: Annotated[bool, typer.Option("--prove", help="First have the judge prove new or edited rubrics.")] = False,
    schema: Annotated[bool, typer.Option("--schema", help="Only print the JSON Schema of a case.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Check the cases: schema, proofs, leaks, weakening.

    Offline unless --prove is given. Errors exit 1; warnings do not.

    \b
    Example:
      tracemine lint --against origin/main
    """
    if schema:
        from tracemine.cases.schema import case_schema

        say(json.dumps(case_schema(), indent=2))
        return

    from tracemine.cases.files import shown_path
    from tracemine.config import load_project
    from tracemine.errors import Exit
    from tracemine.text import count
    from tracemine.workflows.promoting.lint import lint

    report = lint(load_project(), paths or (), against, prove=prove)
    errors, warnings = report.count("error"), report.count("warning")
    if as_json:
        problems = [
            {"level": level, "path": str(shown_path(path)), "line": line, "message": message}
            for level, (path, line, message) in report.findings
        ]
        print_json({"cases": report.cases, "errors": errors, "warnings": warnings, "problems": problems})
    else:
        for level, problem in report.findings:
            line = str(problem._replace(message=f"{level}: {problem.message}"))
            say(" ".join(line.splitlines()), "red" if level == "error" else "yellow")
        tally = [count(number, noun) for number, noun in ((errors, "error"), (warnings, "warning")) if number]
        say(f"{count(report.cases, 'case')} checked: {', '.join(tally) or 'nothing to report'}.")
    raise typer.Exit(Exit.FAILED if errors else Exit.OK)
