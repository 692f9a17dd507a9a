"""From a name in tracemine.toml to a function that takes a request."""

import os
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from tracemine.replay import SWITCH, replaying


class Refused(Exception):
    """The code loads, but may not be used as it is named. The message says what to do."""


def load(role: str, target: str, path: list[str]) -> tuple[Callable[..., Any], dict[str, Any]]:
    """Return the function, and what the runner should know of it."""
    sys.path[:0] = [entry for entry in path if entry not in sys.path]
    was_on = os.environ.get(SWITCH) == "1"
    with replaying({}):
        function = pkgutil.resolve_name(target.replace(".py:", ":").replace("/", "."))
    if was_on:
        # The module may have loaded the application's .env over it.
        os.environ[SWITCH] = "1"
    if not callable(function):
        raise Refused(f'"{target}" is not a function. Name {role} as module:function.')
    is_decorated = type(function).__module__ == "tracemine.models.custom"
    return function.respond if is_decorated else function, {"is_decorated": is_decorated}
