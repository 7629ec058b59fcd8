"""Every signal to stop as one exception, which can be held back until an update is whole."""

import _thread
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sd_cql.utils.errors import RunError

# One request often arrives twice: from the terminal or Slurm, and again from a parent process.
_ECHO_SECONDS = 2.0
_RETRY_SECONDS = 0.01
# These end a process too. Each is left alone if it is ignored, as under nohup, or has a handler.
_OTHER_STOPS = ("SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGXCPU")


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number


class _Handler:
    def __init__(self) -> None:
        self.arrived: int | None = None
        self.waiting = False
        self.retry: threading.Timer | None = None  # set while a swallowed signal is owed
        self.other_hook = sys.unraisablehook
        self._quiet_until = 0.0

    def __call__(self, number: int, frame: object) -> None:
        self.arrived = self.arrived or number
        if not self.waiting and time.monotonic() >= self._quiet_until:
            self.raise_if_arrived()

    def raise_if_arrived(self) -> None:
        if self.arrived:
            self._quiet_until = time.monotonic() + _ECHO_SECONDS
            self.cancel_retry()
            raise Interrupted(self.arrived) from None

    def on_unraisable(self, event: Any) -> None:
        """Python drops an exception that is raised in a finaliser, so deliver the signal again."""
        if not isinstance(event.exc_value, Interrupted):
            self.other_hook(event)
            return
        self.retry = threading.Timer(_RETRY_SECONDS, self._deliver, [event.exc_value.number])
        self.retry.start()

    def cancel_retry(self) -> None:
        if retry := self.retry:
            self.retry = None
            retry.cancel()

    def _deliver(self, number: signal.Signals) -> None:
        self._quiet_until = 0.0
        _thread.interrupt_main(number)


@contextmanager
def signals_raise() -> Iterator[None]:
    """Within the block, a signal to stop raises `Interrupted`, so that clean-up code runs."""
    with _installed() as handler:
        try:
            yield
        except (RunError, OSError):
            raise
        except Exception:  # compiled code reports an interrupt as an error of its own
            handler.raise_if_arrived()
            raise
        if handler.retry and not handler.waiting:
            handler.raise_if_arrived()


@contextmanager
def signals_wait() -> Iterator[None]:
    """Raise `Interrupted` only at the block's end; also for a signal that a library swallowed."""
    with _installed() as handler:
        was_waiting, handler.waiting = handler.waiting, True
        try:
            yield
        finally:
            handler.waiting = was_waiting
        if not was_waiting:
            handler.raise_if_arrived()


def stop_if_signalled() -> None:
    """Raise `Interrupted` for a signal that a library swallowed. Call it before a final step."""
    with signals_wait():
        pass


@contextmanager
def _installed() -> Iterator[_Handler]:
    """The handler of the enclosing block, or a new one. Only the main thread gets signals."""
    if threading.current_thread() is not threading.main_thread():
        yield _Handler()
    elif isinstance(handler := signal.getsignal(signal.SIGTERM), _Handler):
        yield handler
    else:
        handler = _Handler()
        others = [signal.Signals[name] for name in _OTHER_STOPS if hasattr(signal, name)]
        stops = [each for each in others if signal.getsignal(each) == signal.SIG_DFL]
        before = {e: signal.signal(e, handler) for e in (signal.SIGINT, signal.SIGTERM, *stops)}
        sys.unraisablehook = handler.on_unraisable
        try:
            yield handler
        finally:
            handler.cancel_retry()
            sys.unraisablehook = handler.other_hook
            for number, previous in before.items():
                signal.signal(number, previous or signal.SIG_DFL)
