"""A run as one HTML page that needs no other file and runs no script."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from tracemine.report import comparison, run
from tracemine.report.contents import Contents
from tracemine.text import as_text, printable


def render(contents: Contents) -> str:
    pages = Environment(
        loader=PackageLoader("tracemine.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["text"] = as_text
    words: dict[str, Any] = {"run_words": run, "comparison_words": comparison}
    return printable(pages.get_template("report.html").render(**vars(contents), **words)) + "\n"
