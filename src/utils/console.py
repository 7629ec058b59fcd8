"""The console: messages, and a progress bar that stays under them."""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from tqdm import tqdm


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
        self.transcript: list[str] = []

    def say(self, message: str) -> None:
        self.transcript.append(message)
        if self._bar is not None:
            self._bar.clear()
        say(message)
        if self._bar is not None:
            self._bar.refresh()

    @contextmanager
    def progress(self, start: int, stop: int, name: str | None = None) -> Iterator[None]:
        """Show a bar on a terminal. In a log file, `advance` and `time_left` work without it."""
        self._began, self._done, self._total = time.monotonic(), 0, stop - start
        with tqdm(total=self._total, desc=name, unit="step", disable=None, leave=False) as bar:
            self._bar = bar
            try:
                yield
            finally:
                self._bar = None

    def advance(self, steps: int) -> None:
        self._done += steps
        self._bar.update(steps)

    def time_left(self) -> str:
        if not self._done and self._total > 0:
            return "?"
        pace = (time.monotonic() - self._began) / max(self._done, 1)
        return tqdm.format_interval(pace * max(self._total - self._done, 0))
