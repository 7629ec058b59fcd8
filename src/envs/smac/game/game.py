"""One StarCraft II process, driven through a worker process that can always be ended.

The worker leads a process group that the game joins, and both keep their temporary files in one
folder. Ending the group and removing the folder is therefore all the cleaning there is.
"""

import contextlib
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import weakref
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from sd_cql.utils.errors import InputError

LAUNCH_SECONDS = 360.0  # to launch the game and load a map, as in pysc2
STEP_SECONDS = 120.0
EXIT_SECONDS = 3.0

# Its input closes when this process ends, however that happens. It is a shell so that
# killing every Python process leaves it to do its work.
_JANITOR = 'trap "" HUP INT TERM; read -r _; kill -s KILL -- "-$1"; rm -rf -- "$2"'


class GameLostError(Exception):
    """The game died, stalled or could not be launched. It has been cleaned away."""


class Game:
    """Takes one command at a time. Send to several games, then receive, and they work at once."""

    def __init__(
        self,
        installation: Path,
        difficulty: str = "7",
        game_version: str | None = None,
        save_replay: bool = False,
        package: str = "smac",
    ) -> None:
        self.package = package
        self.map_name: str | None = None
        self.folder = Path(tempfile.mkdtemp(prefix="sd-cql-game-"))
        self._deadline: float | None = None
        self._seconds = 0.0
        self._connection, theirs = multiprocessing.Pipe()
        processes: list[subprocess.Popen[bytes]] = []
        self._finalizer = weakref.finalize(
            self, _clean_up, os.getpid(), processes, self._connection, self.folder
        )
        with theirs, (self.folder / "output.log").open("wb") as log:
            worker = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("worker.py"), str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                env=_variables(installation, self.folder),
                start_new_session=True,
            )
        processes.append(worker)
        processes.append(
            subprocess.Popen(
                ["/bin/sh", "-c", _JANITOR, "sd-cql-janitor", str(worker.pid), self.folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        )
        options = {"difficulty": difficulty, "game_version": game_version}
        self._write((sys.path, {**options, "save_replay": save_replay, "package": package}))

    @property
    def ready(self) -> bool:
        """Whether it can take a command: it has not been stopped and owes no reply."""
        return self._finalizer.alive and self._deadline is None

    def send(self, command: str, *arguments: object) -> None:
        """Start a method of the worker's `HostedGame`. Any failure shows in `receive`."""
        self._seconds = STEP_SECONDS if command == "step" else LAUNCH_SECONDS
        self._deadline = time.monotonic() + self._seconds
        self._write((command, arguments))

    def receive(self) -> Any:
        """Wait for the result of the last command."""
        assert self._deadline is not None
        try:
            if self._connection.poll(max(0.0, self._deadline - time.monotonic())):
                outcome, content = self._connection.recv()
            else:
                outcome, content = "failed", f"no answer within {self._seconds:g} s"
        except (EOFError, OSError):
            outcome, content = "failed", "its worker process died"
        if outcome == "ok":
            self._deadline = None
            return content
        reason, output = " ".join(content.split()), self._last_output()
        self.stop()
        if outcome == "refused":
            raise InputError(reason)
        raise GameLostError(f"{reason}; last output: {output}" if output else reason)

    def stop(self) -> None:
        """End the worker and its game, and remove their files."""
        self._finalizer()

    def _write(self, message: object) -> None:
        with contextlib.suppress(OSError):
            self._connection.send(message)

    def _last_output(self) -> str:
        """The last lines that the game and the worker printed, as one."""
        try:
            lines = (self.folder / "output.log").read_text(errors="replace").splitlines()
        except OSError:
            return ""
        return " | ".join([line.strip()[:200] for line in lines if line.strip()][-3:])


def _variables(installation: Path, temporary_folder: Path) -> dict[str, str]:
    unproxied = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    return {
        **os.environ,
        "SC2PATH": str(installation),
        "TMPDIR": str(temporary_folder),
        # The only implementation that loads the game's old generated code at every version.
        "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python",
        # websocket-client would send even a loopback connection through http_proxy.
        "no_proxy": f"{unproxied},127.0.0.1" if unproxied else "127.0.0.1",
        "OPENBLAS_NUM_THREADS": "1",
    }


def _clean_up(
    owner: int, processes: list["subprocess.Popen[bytes]"], connection: Connection, folder: Path
) -> None:
    if os.getpid() != owner:  # a forked child is exiting
        return
    for worker in processes[:1]:
        _signal_group(worker.pid, signal.SIGTERM)
        _signal_group(worker.pid, signal.SIGCONT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            worker.wait(EXIT_SECONDS)
        _signal_group(worker.pid, signal.SIGKILL)
        worker.wait()
    connection.close()
    shutil.rmtree(folder, ignore_errors=True)
    for janitor in processes[1:]:
        janitor.kill()
        janitor.communicate()


def _signal_group(group: int, number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS: only zombies are left
        os.killpg(group, number)
