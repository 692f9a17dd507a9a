from pathlib import Path
from typing import Annotated

import typer

from tracemine.cli.output import say

app = typer.Typer(add_completion=False)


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
    from tracemine.workflows.setup.scaffold import set_up

    for path, written, advice in set_up(Path.cwd(), hook=hook, systemd=systemd, github=github):
        say(f"{'wrote' if written else 'kept '} {shown_path(path)}  {advice}".rstrip())
    say(
        "\nNext:\n"
        "  1. Put LANGFUSE_BASE_URL, LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY in .env.\n"
        "  2. Name your agent in tracemine.toml, and try the connections with `tracemine doctor`.\n"
        "  3. Fetch traces with `tracemine pull --since 7d`."
    )
