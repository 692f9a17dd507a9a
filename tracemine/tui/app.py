"""What every full-screen view shares."""

from typing import Any, TypeVar

from textual.app import App
from textual.worker import WorkerFailed

Result = TypeVar("Result")


class FullScreen(App[Result]):
    """An app that leaves its errors to the command, since Textual's own report prints trace text."""

    TITLE = "tracemine"
    ENABLE_COMMAND_PALETTE = False
    failure: BaseException | None = None

    def run(self, **options: Any) -> Result | None:
        result = super().run(**options)
        if self.failure:
            raise self.failure
        return result

    def _handle_exception(self, error: Exception) -> None:
        self.failure = error.error if isinstance(error, WorkerFailed) else error
        self.exit()
