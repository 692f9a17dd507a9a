"""The process that a run shares with the user's code: the signals that would end it, and what replay changes in it."""

import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from threading import Thread
from typing import Any

from tracemine.agents.worker.calling import resting_threads
from tracemine.replay import NOTE, SWITCH

_SECONDS_TO_CLEAN_UP = 3
_SECONDS_TO_END = 0.2
# Those that end a process by default, and that are not a fault in the process itself.
_ENDING = r"SIG(INT|TERM|HUP|QUIT|BREAK|ABRT|USR[12]|ALRM|VTALRM|PROF|XCPU|PWR|POLL|STKFLT)"

_one_run = threading.Lock()
_stragglers: set[Thread] = set()
"""The threads that replayed runs have left behind, and those that they have started since."""


@contextmanager
def interruptible() -> Iterator[None]:
    """Have any signal that would end the process act as Ctrl-C does. One that is ignored, as by nohup, stays so."""
    calm_until = 0.0

    def interrupt(*_: object) -> None:
        nonlocal calm_until
        # Signals come in twos, from a closing terminal or through `make`, and the second must not stop the cleaning up.
        if time.monotonic() >= calm_until:
            calm_until = time.monotonic() + _SECONDS_TO_CLEAN_UP
            raise KeyboardInterrupt

    ending = [number for name, number in signal.Signals.__members__.items() if re.fullmatch(_ENDING, name)]
    fatal = [number for number in ending if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler)]
    may_listen = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, interrupt) for number in fatal if may_listen}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def borrowed() -> Iterator[None]:
    """Give the process back as it was after a run. The switch is the whole process's, so runs take turns."""
    with _one_run:
        variables = {name: os.environ.get(name) for name in (SWITCH, NOTE)}
        threads = set(threading.enumerate())
        try:
            yield
        finally:
            if os.environ.get(SWITCH) == "1" != variables[SWITCH]:
                _switch_off(variables, threads)


def _switch_off(variables: dict[str, str | None], earlier: set[Thread]) -> None:
    """Any other thread may still hold a job of a trial's, so for those the switch stays on."""
    if not hasattr(Thread.start, SWITCH):
        _mark_offspring()
    ours = {threading.current_thread(), threading.main_thread(), *resting_threads()}
    for thread in set(threading.enumerate()) - ours:
        setattr(thread, SWITCH, True)
    _stragglers.update(set(threading.enumerate()) - ours - earlier)
    due = time.monotonic() + _SECONDS_TO_END
    for thread in _stragglers - earlier:
        if thread.is_alive():
            thread.join(max(0, due - time.monotonic()))
    for name, value in variables.items():
        if value is not None:
            os.environ[name] = value
        elif (ours_to_remove := os.environ.pop(name, None)) and name == NOTE:
            Path(ours_to_remove).unlink(missing_ok=True)
    _stragglers.intersection_update(threading.enumerate())
    if not _stragglers:
        for owner, name in ((Thread, "start"), (subprocess.Popen, "__init__")):
            wrapper: Any = getattr(owner, name)
            # Not if another library has wrapped it since, which copies the mark.
            if vars(wrapper).get(SWITCH) == wrapper:
                setattr(owner, name, wrapper.__wrapped__)


def _mark_offspring() -> None:
    start = Thread.start

    @wraps(start)
    def marking(thread: Any) -> None:
        if getattr(threading.current_thread(), SWITCH, False):
            setattr(thread, SWITCH, True)
            _stragglers.add(thread)
        start(thread)

    setattr(marking, SWITCH, marking)
    Thread.start = marking  # type: ignore[method-assign, assignment]
