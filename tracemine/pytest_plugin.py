"""What pytest loads at every start: the options, and nothing more unless --tracemine is given."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("tracemine").addoption
    add("--tracemine", action="store_true", help="Run the cases in golden/, one test a case.")
    add("--tracemine-tools", choices=("replay", "live"), help="As `tracemine run --tools`.")
    add("--tracemine-trials", type=int, default=1, metavar="N", help="Trials of each case that sets no count.")
    add("--tracemine-set", action="append", default=[], metavar="TAG", help="Only cases with this tag; repeatable.")
    add("--tracemine-push", action="store_true", help="Send the scores to Langfuse.")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("tracemine") and not config.getoption("help"):
        from tracemine.pytest_cases import CaseSession

        config.pluginmanager.register(CaseSession(config))
