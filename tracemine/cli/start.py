"""The commands that set a project up."""

import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from tracemine.cli.output import JsonFlag, is_interactive, print_json, say
from tracemine.errors import Exit, InputError, UnfinishedError

app = typer.Typer(add_completion=False)


@app.command()
def demo(
    folder: Annotated[Path | None, typer.Argument(help="A new folder; tracemine-demo by default.")] = None,
) -> None:
    """See the whole loop on sample traffic, with no keys.

    It runs the real commands in a new folder, uses no network, and leaves the folder for you to explore.

    \b
    Example:
      tracemine demo
    """
    import subprocess

    from tracemine.demo import tour

    folder = tour.new_folder(folder)
    for step in tour.steps(folder, interactive=is_interactive()):
        if step.caption:
            say(f"\n# {step.caption}", "cyan")
        say(f"$ tracemine {shlex.join(step.command)}", "bright_blue")
        if step.command == ("triage",):
            typer.prompt("Press Enter to open it", default="", show_default=False, prompt_suffix=".")
        command = [sys.executable, "-m", "tracemine", *step.command]
        done = subprocess.run(command, cwd=folder, stdout=None if step.shown else subprocess.DEVNULL, check=False)
        if done.returncode != step.exit_code:
            raise UnfinishedError(f"The demo stopped at `{step.command[0]}`. Its files are in {folder}.")
    say(f"\nExplore it:  cd {shlex.quote(str(folder))}, then try triage, compare, or report -o report.html", "green")


@app.command()
def init(
    hook: Annotated[
        bool, typer.Option("--hook", help="Add a pre-push hook that runs the smoke set on what is pushed.")
    ] = False,
    systemd: Annotated[
        bool, typer.Option("--systemd", help="Add a systemd service and timer for nightly runs.")
    ] = False,
    github: Annotated[bool, typer.Option("--github", help="Add a GitHub Actions job for pull requests.")] = False,
) -> None:
    """Set up this folder, overwriting nothing.

    \b
    Example:
      tracemine init --hook
    """
    from tracemine.cases.files import shown_path
    from tracemine.config import load_project
    from tracemine.setup.scaffold import set_up
    from tracemine.setup.tools import propose_tools

    for path, written, advice in set_up(Path.cwd(), hook=hook, systemd=systemd, github=github):
        say(f"{'wrote' if written else 'kept '} {shown_path(path)}  {advice}".rstrip())
    with suppress(InputError):  # Whatever is wrong with settings that were kept, doctor will say.
        project = load_project()
        if not (project.settings.agent.tools or project.settings.tools.replay) and (lines := propose_tools(project)):
            say("\n".join(["\nTo replay a Python agent's tools, add this to tracemine.toml:", *lines]))
    say(
        "\nNext:\n"
        "  1. Put LANGFUSE_BASE_URL, LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY in .env.\n"
        "  2. Name your agent in tracemine.toml, and try the connections with `tracemine doctor`.\n"
        "  3. Fetch traces with `tracemine pull --since 7d`."
    )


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
    from tracemine.setup.doctor import examine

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
