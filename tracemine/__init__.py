"""Turn production bugs traced in Langfuse into private, replayable regression cases.

docs/python.md describes the names here. Each loads on first use, so that `tracemine.replay` needs only the standard
library. None is also a submodule's name, which importing that submodule would take over.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tracemine.errors import InputError, TracemineError, UnfinishedError

if TYPE_CHECKING:
    from tracemine.api import list_traces, load_cases, load_trace, redacted, run
    from tracemine.cases.case import Case
    from tracemine.models.custom import Answer, check
    from tracemine.models.trace import Trace
    from tracemine.runner.results import Results
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"tracemine.{_HOMES.get(name, 'api')}"), name)

    def __dir__():
        return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})


__all__ = [
    "Answer",
    "Case",
    "InputError",
    "Results",
    "Trace",
    "TracemineError",
    "UnfinishedError",
    "check",
    "list_traces",
    "load_cases",
    "load_trace",
    "redacted",
    "run",
]
_HOMES = {
    "Answer": "models.custom",
    "Case": "cases.case",
    "Results": "runner.results",
    "Trace": "models.trace",
    "check": "models.custom",
}
