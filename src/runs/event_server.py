"""The process that writes TensorBoard's events. Run as a script; `events.py` starts it.

tensorboard-logger needs protobuf's pure-Python back end, which a process chooses once and for all,
so it gets a process of its own. Each line of input is [FOLDER, STEP, METRICS], or [FOLDER] to close
that folder's file. Closing is answered with a line: the first fault in that folder, or null.
"""

import json
import os
import signal
import sys
from types import ModuleType
from typing import Any


def serve() -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"):
        if hasattr(signal, name):  # a scheduler signals the whole job; this ends with its input
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    os.environ["PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"] = "python"
    # It imports scipy.misc for images alone, and TensorFlow for messages that it has itself.
    sys.modules |= {name: ModuleType(name) for name in ("scipy", "scipy.misc", "tensorflow")}
    from tensorboard_logger import Logger

    loggers: dict[str, Any] = {}
    faults: dict[str, str] = {}
    for line in sys.stdin:
        folder, *entry = json.loads(line)
        try:
            if folder not in loggers:
                loggers[folder] = Logger(folder)
            for name, value in entry[1].items() if entry else ():
                loggers[folder].log_value(name, value, entry[0])
        except OSError as error:
            faults.setdefault(folder, str(error))
        if not entry:
            loggers.pop(folder, None)  # which closes its file
            print(json.dumps(faults.pop(folder, None)), flush=True)


if __name__ == "__main__":
    serve()
