"""When a save is due."""

import os
import signal
import threading
import time
from typing import Any

from backspool.errors import InvalidError


class Schedule:
    def __init__(self, steps: int | None, seconds: float | None, on_sigterm: bool) -> None:
        if any(interval is not None and not interval > 0 for interval in (steps, seconds)):
            raise InvalidError("every_steps and every_seconds must be above 0")
        self._steps, self._seconds, self._process = steps, seconds, os.getpid()
        self._saved_at = time.monotonic()
        self.is_set = bool(steps or seconds or on_sigterm)
        self.is_terminating = self._has_ended = False
        self._earlier_handler: Any = None
        if on_sigterm:
            self._earlier_handler = signal.signal(signal.SIGTERM, self._note) or signal.SIG_DFL

    def is_due(self, step: int) -> bool:
        is_late = self._seconds is not None and time.monotonic() - self._saved_at >= self._seconds
        return is_late or (self._steps is not None and step % self._steps == 0)

    def saved(self) -> None:
        self._saved_at = time.monotonic()

    def end(self) -> None:
        """Puts the earlier handler back, and gives it any signal that was held."""
        if threading.current_thread() is not threading.main_thread():
            # Only the main thread may set a handler, so the next signal will do it.
            self._has_ended = True
            return
        handler, self._earlier_handler = self._earlier_handler, None
        if handler is not None and signal.getsignal(signal.SIGTERM) == self._note:
            signal.signal(signal.SIGTERM, handler)
        if self.is_terminating:
            self.is_terminating = False
            signal.raise_signal(signal.SIGTERM)

    def _note(self, *_: object) -> None:
        """Only notes it: in the middle of a step, the state is not consistent."""
        is_repeat, self.is_terminating = self.is_terminating, True
        # A forked worker has nothing to save.
        if is_repeat or self._has_ended or os.getpid() != self._process:
            self.end()
