"""Cases as pytest's items. The selected ones are one run, which the first of them starts."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from tracemine.agents.host import borrowed
from tracemine.cases.files import CaseFile
from tracemine.config import load_project
from tracemine.delivery.push import BRIEF, deliver, delivery_lines
from tracemine.errors import TracemineError, UnfinishedError
from tracemine.langfuse_api.client import require_keys
from tracemine.runner.plan import Options, select
from tracemine.runner.results import Results
from tracemine.runner.run import Listener, run
from tracemine.text import printable


class CaseSession:
    def __init__(self, config: pytest.Config) -> None:
        option = config.option
        # Workers of xdist would each make a run and a gate of their own. The run has its own concurrency.
        option.numprocesses, option.dist, option.tx = 0, "no", []
        self.by_file: dict[Path, list[CaseFile]] = defaultdict(list)
        self._pushes, self._notes = option.tracemine_push, list[str]()
        self._results: Results | None = None
        try:
            self._project = load_project()
            if self._pushes:
                require_keys(self._project)
            is_named = config.args_source == pytest.Config.ArgsSource.ARGS
            paths = [path for arg in config.args if is_named for path in self._cases_at(arg)]
            self._options = Options(paths, option.tracemine_set, option.tracemine_trials, tools=option.tracemine_tools)
            if not is_named:
                config.args = [str(self._project.golden)] if self._project.golden.exists() else []
            for entry in select(self._project, self._options) if paths or not is_named else ():
                self.by_file[entry.path.resolve()].append(entry)
        except UnfinishedError as error:
            self._notes.append(str(error))
        except TracemineError as error:
            raise pytest.UsageError(printable(str(error))) from None

    def _cases_at(self, arg: str) -> list[Path]:
        """Return where an argument says that cases are. Python files, and folders with some, are pytest's own."""
        path, golden = Path(arg.partition("::")[0]).resolve(), self._project.golden.resolve()
        if golden.is_relative_to(path):
            return [golden] if golden.exists() else []
        is_python = path.suffix == ".py" or any(path.rglob("*.py"))
        return [path] if path.is_relative_to(golden) or not is_python else []

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """A folder of cases may well have a name that pytest passes over, such as build."""
        return False if collection_path.is_dir() and collection_path.resolve() in self._folders else None

    def pytest_sessionstart(self) -> None:
        self._folders = {folder for path in self.by_file for folder in path.parents}

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        return _File.from_parent(parent, path=file_path, cases=self) if file_path.resolve() in self.by_file else None

    def results(self, session: pytest.Session) -> Results:
        if self._results is None:
            cases = [item for item in session.items if isinstance(item, _Item)]
            options = replace(self._options, only={item.name for item in cases if not item.get_closest_marker("skip")})
            try:
                # With no other test to come, replay stays on to the end of the process, as it does for the command.
                with borrowed() if len(cases) < len(session.items) else nullcontext():
                    ran = run(self._project, options, Listener(note=self._notes.append))
            except TracemineError as error:
                pytest.exit(printable(str(error)), error.exit_code)
            self._results = Results.of(self._project, ran)
            if self._pushes:
                self._notes += delivery_lines(deliver(self._project, patience=BRIEF), ran.run.id)
        return self._results

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus != pytest.ExitCode.OK:
            return
        if self._results is not None:
            session.exitstatus = pytest.ExitCode.OK if self._results else pytest.ExitCode.TESTS_FAILED
        elif not (session.config.option.collectonly and any(isinstance(item, _Item) for item in session.items)):
            self._notes.append("No case was run, so the gate does not hold.")
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if lines := [*self._notes, *([] if self._results is None else [str(self._results)])]:
            terminalreporter.section("tracemine")
            terminalreporter.line(printable("\n".join(lines)))


class _File(pytest.File):
    def __init__(self, *, cases: CaseSession, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._cases = cases

    def collect(self) -> Iterator[pytest.Item]:
        for entry in self._cases.by_file[self.path.resolve()]:
            yield _Item.from_parent(self, name=entry.case.id, entry=entry, cases=self._cases)


class _Item(pytest.Item):
    def __init__(self, *, entry: CaseFile, cases: CaseSession, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._line, self._cases = entry.line, cases
        self.extra_keyword_matches.update(entry.case.tags)

    def runtest(self) -> None:
        case = self._cases.results(self.session).cases[self.name]
        if case.blocks:
            pytest.fail(printable(f"{case.outcome.upper()} {case.reason}"), pytrace=False)
        if case.outcome != "pass":
            pytest.xfail(printable(case.reason))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._line - 1, self.name
