"""A make-believe game folder, through which tests and pretend games talk to each other."""

import json
import os
import signal
import time
from pathlib import Path


class Installed:
    """Games append events to a journal here, and commit the faults that tests leave for them."""

    def __init__(self, folder):
        self.folder = folder
        self.executable = folder / "Versions" / "Base75689" / "SC2_x64"
        self.maps = folder / "Maps" / "SMAC_Maps"

    def create(self, map_names):
        self.executable.parent.mkdir(parents=True)
        self.executable.touch(0o755)
        self.maps.mkdir(parents=True)
        for name in map_names:
            (self.maps / f"{name}.SC2Map").write_text(name)
        (self.folder / "journal").touch()

    def record(self, event, **details):
        with (self.folder / "journal").open("a") as journal:
            journal.write(json.dumps({"event": event, **details}) + "\n")

    def events(self, event):
        entries = map(json.loads, (self.folder / "journal").read_text().splitlines())
        return [entry for entry in entries if entry["event"] == event]

    def add_fault(self, name, times=1):
        for index in range(times):
            (self.folder / f"fault-{name}.{index}").touch()

    def take_fault(self, name):
        """Whether the caller, and no other game, is to commit this fault."""
        for ticket in self.folder.glob(f"fault-{name}.*"):
            try:
                ticket.unlink()
            except FileNotFoundError:
                continue
            return True
        return False

    def running(self, role):
        """The ids of the living processes: role is "game" or "worker"."""
        return [launch[role] for launch in self.events("launch") if is_running(launch[role])]

    def kill(self, role, which=0):
        process = self.running(role)[which]
        os.kill(process, signal.SIGKILL)
        wait_until(lambda: not is_running(process))


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
