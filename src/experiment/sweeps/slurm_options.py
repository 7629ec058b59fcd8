"""The sbatch options that a sweep may set. None of them can carry a command."""

import math
import re
from collections.abc import Mapping
from typing import Any

from sd_cql.config.values import Count, convert
from sd_cql.utils.errors import InputError
from sd_cql.utils.text import choose

OPTIONS = (
    *("account", "comment", "constraint", "cpus-per-task", "exclude", "gpus-per-node", "gres"),
    *("mail-type", "mail-user", "mem", "mem-per-cpu", "nodelist", "partition", "qos"),
    *("reservation", "time", "gpus", "gpus-per-task", "wckey"),
    "array-size",  # not sbatch's: the most runs in one job array
)
DEFAULTS = {"cpus-per-task": 1, "time": 240, "array-size": 1000}  # Slurm allows 1001 by default
WARNING_SECONDS = 90  # before its time limit, a job saves and goes back to the queue
_FEWEST_MINUTES = 3  # Slurm may warn up to a minute early


def read_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Checked options under sbatch's own names, with `time` in minutes."""
    options: dict[str, Any] = {}
    for key, value in given.items():
        name = choose("Slurm option", key.lstrip("-"), OPTIONS)
        text = convert(name, value, str)
        if not text.isprintable():
            raise InputError(f"{name} must be one line of text, not {text!r}")
        if name == "time":
            options[name] = _minutes(text)
        else:
            options[name] = convert(name, text, Count) if name in DEFAULTS else text
    return options


def _minutes(text: str) -> int:
    """Slurm's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    found = re.fullmatch(r"(?:([0-9]{1,4})-)?([0-9]{1,7}(?::[0-9]{1,2}){0,2})", text)
    minutes = 0
    if found:
        parts = [int(each) for each in found[2].split(":")]
        units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
        seconds = sum(part * unit for part, unit in zip(parts, units, strict=False))
        minutes = int(found[1] or 0) * 24 * 60 + math.ceil(seconds / 60)
    if minutes < _FEWEST_MINUTES:
        raise InputError(
            f"time must be at least {_FEWEST_MINUTES} minutes, written as 240, 4:00:00 or 1-12, "
            f"not {text!r}"
        )
    return minutes
