from typing import Annotated

import typer

from tracemine.cli.output import JsonFlag, is_interactive, print_json, say
from tracemine.errors import InputError
from tracemine.text import count

app = typer.Typer(add_completion=False)


@app.command()
def review(
    run: Annotated[str | None, typer.Argument(help="A run id or a commit. By default, the last week's runs.")] = None,
    passes: Annotated[int, typer.Option(min=0, help="How many random passes join the failures.")] = 10,
    export: Annotated[bool, typer.Option("--export", help="Add your answers to judge-labels.jsonl, redacted.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Grade what the judge graded, without seeing its verdict.

    Your answer becomes the trial's verdict, and a label for `tracemine judge calibrate`. With --json, the queue is
    printed instead of opened.

    \b
    Example:
      tracemine review
      tracemine review --export
    """
    from tracemine.cases.files import shown_path
    from tracemine.cli.label import share_labels
    from tracemine.config import load_project
    from tracemine.store.database import open_database
    from tracemine.workflows.judging.review import Reviewing, export_labels

    project = load_project()
    if export:
        path, added, total = export_labels(project)
        if as_json:
            print_json({"path": str(path), "added": added, "labels": total})
        elif added:
            say(f"Added {count(added, 'label')} to {shown_path(path)}, which has {total:,}.")
            say("Redaction can miss things, so read the new lines before you commit them.")
        else:
            say("There is no new label to export. `tracemine review` makes them.")
        return
    with open_database(project.state, "history") as db:
        reviewing = Reviewing(project, db, run, passes)
        if as_json:
            questions = (
                (item, reviewing.question(item).model_dump(exclude_defaults=True)) for item in reviewing.waiting
            )
            print_json(
                [{"id": item.key, "case_id": item.judged.case_id, "question": asked} for item, asked in questions]
            )
            return
        if not reviewing.waiting:
            say("No verdict of the judge waits for review. For more, name an older run or raise --passes.")
            return
        if not is_interactive():
            raise InputError("review needs a terminal. In a script, `tracemine review --json` lists what waits.")
        from tracemine.tui.review import ReviewApp

        ReviewApp(reviewing).run()
    if answered := len(reviewing.answered):
        say(f"Saved {count(answered, 'answer')}; the judge agreed with {reviewing.agreed}.")
        say("`tracemine judge calibrate` measures the judge by them; `tracemine review --export` shares them.")
        share_labels(project)
