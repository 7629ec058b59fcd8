"""The console: messages, and a progress bar that stays under them."""

import errno
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from tqdm import tqdm

from sd_cql.utils.activity import innermost

_POLL, _FIRST_WAIT, _WAIT = 0.5, 3, 10  # seconds


def show(text: str, stream: TextIO | None = None) -> None:
    """Print, and go on if the terminal has closed or a pipe's reader has left."""
    stream = stream or sys.stdout
    try:
        print(text, end="", file=stream, flush=True)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say(line: str) -> None:
    show(line + "\n")


class Console:
    def __init__(self) -> None:
        self._bar: Any = None
        self._last_shown = time.monotonic()
        self.transcript: list[str] = []

    def say(self, message: str) -> None:
        self.transcript.append(message)
        self._show(message)

    @contextmanager
    def breaking_silences(self) -> Iterator[None]:
        """Say what the process is doing whenever nothing has been shown for a while.

        The wait is 3 s at first, and then 10 s.
        """
        began, has_ended = time.monotonic(), threading.Event()

        def watch() -> None:
            while not has_ended.wait(_POLL):
                now = time.monotonic()
                wait = _FIRST_WAIT if now - began < _WAIT else _WAIT
                if now - self._last_shown >= wait:
                    status = innermost() or self._status()
                    self._show(f"[{tqdm.format_interval(now - began)}] {status}")

        (watcher := threading.Thread(target=watch, daemon=True)).start()
        try:
            yield
        finally:
            has_ended.set()
            watcher.join()

    @contextmanager
    def progress(self, start: int, stop: int, name: str | None = None) -> Iterator[None]:
        """Show a bar on a terminal. In a log file, `advance` and `time_left` work without it."""
        self._name, self._done, self._total = name or "Training", 0, stop - start
        self._first = self._latest = 0.0, 0  # the time and the steps done after those rounds
        with tqdm(total=self._total, desc=name, unit="step", disable=None, leave=False) as bar:
            self._bar = bar
            try:
                yield
            finally:
                self._bar = None

    def advance(self, steps: int) -> None:
        self._done += steps
        self._latest = time.monotonic(), self._done
        if not self._first[1]:  # the first round also compiles, so it does not set the pace
            self._first = self._latest
            self._bar.unpause()
        if self._bar.update(steps):
            self._last_shown = time.monotonic()

    def seconds_left(self, measured_for: float = 0) -> float | None:
        """At the pace since the first round; None until that has been measured for so long."""
        if self._done >= self._total:
            return 0
        seconds, steps = (now - then for now, then in zip(self._latest, self._first, strict=True))
        is_known = steps and seconds >= measured_for
        return seconds / steps * (self._total - self._done) if is_known else None

    def time_left(self) -> str:
        seconds = self.seconds_left()
        return "?" if seconds is None else tqdm.format_interval(seconds)

    def _status(self) -> str:
        if self._bar is None:
            return "Still working"
        return f"{self._name}: {self._done:,} of {self._total:,} steps, {self.time_left()} left"

    def _show(self, line: str) -> None:
        bar, self._last_shown = self._bar, time.monotonic()
        if bar is not None:
            bar.clear()
        say(line)
        if bar is not None:
            bar.refresh()
