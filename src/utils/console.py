"""The console: messages, and a progress bar that stays under them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm


class Console:
    def __init__(self) -> None:
        self._bar: Any = None
        self.transcript: list[str] = []

    def say(self, message: str) -> None:
        self.transcript.append(message)
        if self._bar is not None:
            self._bar.clear()
        print(message, flush=True)
        if self._bar is not None:
            self._bar.refresh()

    @contextmanager
    def progress(self, start: int, stop: int) -> Iterator[None]:
        """Show a bar on a terminal. In a log file, `advance` and `time_left` work without it."""
        self._began, self._done, self._total = time.monotonic(), 0, stop - start
        with tqdm(total=self._total, unit="step", disable=None, leave=False) as bar:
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
