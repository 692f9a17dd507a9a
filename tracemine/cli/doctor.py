"""tracemine doctor"""

import typer

from tracemine.cli.output import JsonFlag, print_json, say
from tracemine.errors import Exit

app = typer.Typer(add_completion=False)

_COLORS = {"ok": None, "note": "yellow", "fail": "red"}


@app.command()
def doctor(as_json: JsonFlag = False) -> None:
    """Test each connection, and say how to fix it.

    It checks the Langfuse keys, region and server, the cases, the agent and the judge's models. It never calls the
    agent and spends nothing. Exits 3 if any check fails.

    \b
    Example:
      tracemine doctor
    """
    from tracemine.config import load_project
    from tracemine.workflows.setup.doctor import examine

    findings = []
    for finding in examine(load_project()):
        findings.append(finding)
        if not as_json:
            margin = f"{finding.status:<5} {finding.subject:<12} "
            say(margin + finding.detail.replace("\n", "\n" + " " * len(margin)), _COLORS[finding.status])
    healthy = all(finding.status != "fail" for finding in findings)
    if as_json:
        print_json({"ok": healthy, "findings": [finding._asdict() for finding in findings]})
    raise typer.Exit(Exit.OK if healthy else Exit.UNFINISHED)
