"""Waiting out an endpoint's rate limit, all workers together."""

import logging
import time
from threading import Lock

PAUSES = (0.25, 0.5, 1, 2, 4, 8, 15, 15, 15)
"""The least seconds after each refusal in a row. Together they outlast a limit by the minute."""
PATIENCE = 120
"""The most seconds of waiting between two successes. Once it is spent, each call is tried once."""


class Backoff:
    def __init__(self, role: str) -> None:
        self._role = role
        self._lock = Lock()
        self._until = 0.0
        self.reset()

    def reset(self) -> None:
        self._refusals, self._waited = 0, 0.0

    def wait(self) -> None:
        while (left := self._until - time.monotonic()) > 0:
            time.sleep(left)

    def extend(self, asked: float) -> bool:
        """Hold every call back after a refusal that asked for so many seconds. Return False if that is too long."""
        with self._lock:
            now = time.monotonic()
            # Calls that were under way together count as one refusal.
            is_new = now >= self._until
            if is_new and self._refusals >= len(PAUSES):
                return False
            pause = max(asked, PAUSES[self._refusals] if is_new else 0)
            more = max(0, now + pause - max(now, self._until))
            if self._waited + more > PATIENCE:
                return False
            self._until = max(self._until, now + pause)
            self._refusals += is_new
            self._waited += more
        if is_new and pause >= 1:
            logging.getLogger(__name__).warning("Waiting %.0f s for the rate limit of %s.", pause, self._role)
        return True
