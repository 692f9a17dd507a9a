import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from tracemine.cli.output import is_interactive, say
from tracemine.errors import UnfinishedError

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
