"""TensorBoard's events, written by a second process that all runs of this one share."""

import atexit
import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_SERVER = Path(__file__).with_name("event_server.py")
_SERVERS: dict[int, "subprocess.Popen[str]"] = {}  # by process id, since a fork needs its own
_TURN = threading.Lock()


class EventWriter:
    """A fault never stops a run, as metrics.jsonl holds the same numbers."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._server = str(folder.absolute()), _server()

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        with _TURN:
            self._send(int(step), {name: float(value) for name, value in metrics.items()})

    def close(self) -> str | None:
        """Wait until all is written. Returns the cause if it was not."""
        assert self._server.stdout
        with _TURN:
            self._send()
            answer = self._server.stdout.readline()
        fault: str | None = json.loads(answer) if answer else "tensorboard-logger has stopped"
        return fault

    def _send(self, *entry: object) -> None:
        assert self._server.stdin
        with suppress(OSError):
            print(json.dumps([self._folder, *entry]), file=self._server.stdin, flush=True)


def _server() -> "subprocess.Popen[str]":
    server = _SERVERS.get(os.getpid())
    if server is None or server.poll() is not None:
        server = _SERVERS[os.getpid()] = subprocess.Popen(
            [sys.executable, "-P", _SERVER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            start_new_session=True,  # so that Ctrl-C does not reach it
        )
    return server


@atexit.register
def _stop_server() -> None:
    if server := _SERVERS.pop(os.getpid(), None):
        server.kill()  # a fork may hold its input open
        with suppress(OSError):
            server.communicate()
