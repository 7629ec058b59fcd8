"""The metrics that a report can show, and how to show each."""

import math
from dataclasses import dataclass

from sd_cql.utils.text import plain, spelling


@dataclass(frozen=True)
class Metric:
    key: str  # as logged, without a task
    label: str
    title: str
    direction: int = 0  # 1: higher is better; -1: lower is; 0: neither
    is_rate: bool = False  # shown in percent
    places: int = 3

    @property
    def unit(self) -> str:
        return " (%)" if self.is_rate else ""

    @property
    def bounds(self) -> tuple[float, float]:
        return (0, 100) if self.is_rate else (-math.inf, math.inf)


WIN_RATE = Metric("test/win_rate", "win rate", "win rates", 1, True, 1)
RETURN = Metric("test/return_mean", "return", "returns", 1, places=2)
_LENGTH = Metric("test/length_mean", "episode length", "episode lengths", places=1)
_TIMEOUTS = Metric("test/timeout_rate", "timed out", "time-outs", -1, True, 1)
_OF_TESTS = {
    spelling(name): each
    for each in (WIN_RATE, RETURN, _LENGTH, _TIMEOUTS)
    for name in (each.key, each.key[5:], each.key[5:].removesuffix("_mean"))
}


def find_metric(name: str) -> Metric:
    """A name without a group, such as td_loss, is a figure of training."""
    if found := _OF_TESTS.get(spelling(name)):
        return found
    key = plain(name if "/" in name else f"train/{name}")
    is_rate = key.endswith(("agreement", "accuracy", "win_rate"))
    direction = 1 if is_rate or key.endswith(("likelihood", "return_mean")) else 0
    return Metric(key, key, key, direction, is_rate, 1 if is_rate else 3)


HELD_OUT = [find_metric(f"validation/{name}") for name in ("loss", "log_likelihood", "agreement")]
