"""What a run writes as it goes: metrics, evaluation episodes and TensorBoard events."""

import csv
import io
import json
import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from sd_cql.config.schema import Config
from sd_cql.runs.directory import EPISODES, EVENTS, METRICS
from sd_cql.runs.events import EventWriter
from sd_cql.runs.summary import TaskResult, has_wins, mean_returns, mean_win_rates
from sd_cql.utils.files import atomic

ScalarSink = Callable[[str, float, int], None]  # name, value, step

_EPISODE_COLUMNS = ("step", "task", "role", "episode", "won", "return", "length")


class Logger:
    """Files only grow, a whole entry at a time, so a killed run keeps all it had written.

    Attributes:
        latest: The last value of each metric.
    """

    def __init__(self, folder: Path, sink: ScalarSink, use_tensorboard: bool) -> None:
        """Metrics that the folder holds already go to `sink` and TensorBoard again."""
        self.folder = folder
        self.latest: dict[str, float] = {}
        self._sink = sink
        self._events = EventWriter(folder / EVENTS) if use_tensorboard else None
        if not _whole_lines(folder / EPISODES):
            self._append_rows([_EPISODE_COLUMNS])
        for metrics in filter(None, read_metrics(folder)):
            self._pass_on(metrics.pop("step"), metrics)

    def scalars(self, step: int, metrics: Mapping[str, float]) -> None:
        self._append(METRICS, json.dumps({"step": step, **metrics}, allow_nan=False) + "\n")
        self._pass_on(step, metrics)

    def evaluation(
        self, step: int, results: Sequence[TaskResult], held_out: Mapping[str, float] | None = None
    ) -> None:
        score, means = "win_rate", mean_win_rates(results)
        if not has_wins(results):
            score, means = "return_mean", mean_returns(results)
        metrics = {f"test/{name}/{score}": mean for name, mean in means.items()}
        rows = []
        for result in results:
            summed_up, outcomes = result.metrics(), result.outcomes
            for name in (score, "return_mean", "length_mean"):
                metrics[f"test/{result.task}/{name}"] = summed_up[name]
            episodes = zip(outcomes.won, outcomes.returns, outcomes.lengths, strict=True)
            rows += [
                (step, result.task, result.role, index, int(won), f"{total:.6f}", length)
                for index, (won, total, length) in enumerate(episodes)
            ]
        self._append_rows(rows)
        self.scalars(step, {**metrics, **(held_out or {})})

    def flush(self) -> None:
        """Put the rows on the disk, so that no checkpoint outlives those before it."""
        for name in (METRICS, EPISODES):
            with (self.folder / name).open("ab") as file:
                os.fsync(file.fileno())

    def close(self) -> str | None:
        """Returns the cause if TensorBoard's events are incomplete."""
        return self._events.close() if self._events else None

    def _pass_on(self, step: int, metrics: Mapping[str, float]) -> None:
        self.latest |= metrics
        for name, value in metrics.items():
            self._sink(name, value, step)
        if self._events:
            self._events.write(step, metrics)

    def _append_rows(self, rows: Sequence[Sequence[object]]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        self._append(EPISODES, text.getvalue())

    def _append(self, name: str, text: str) -> None:
        path = self.folder / name
        size = path.stat().st_size if path.exists() else 0
        try:
            with path.open("a", encoding="utf-8") as file:
                file.write(text)
        except OSError:
            with suppress(OSError):
                os.truncate(path, size)
            raise


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    """Each line of metrics.jsonl; empty for one that is damaged."""
    path = folder / METRICS
    return list(
        map(
            _parse_line,
            filter(bytes.strip, path.read_bytes().splitlines() if path.exists() else ()),
        )
    )


def has_test(metrics: Mapping[str, Any]) -> bool:
    return any(name.startswith("test/") for name in metrics)


def is_evaluation(metrics: Mapping[str, Any]) -> bool:
    return any(name.startswith(("test/", "validation/")) for name in metrics)


def incomplete_logs(folder: Path, step: int, config: Config) -> list[str]:
    """Which files lack rows that were written before the checkpoint of `step`."""
    metrics = [each for each in read_metrics(folder) if each]
    is_whole = any(each["step"] + config.log_interval > step for each in metrics)
    lost = [] if is_whole or step < config.log_interval else [METRICS]
    tested = [e["step"] for e in metrics if e["step"] < step and has_test(e)]
    last = f"{max(tested)},".encode() if tested else b""
    rows = sum(line.startswith(last) for line in _whole_lines(folder / EPISODES))
    return lost + [EPISODES] * (not rows)


def rewind(folder: Path, step: float) -> None:
    """Drop what was recorded after the checkpoint of `step`, which precedes that step's test."""

    def metrics_are_later(line: bytes) -> bool:
        metrics = _parse_line(line)
        is_test = is_evaluation(metrics)
        return bool(metrics) and (metrics["step"], is_test) > (step, False)

    def episode_is_later(line: bytes) -> bool:
        found = re.match(rb'"?(-?[0-9]+)', line)
        return found is not None and int(found[1]) >= step

    _cut(folder / METRICS, metrics_are_later)
    _cut(folder / EPISODES, episode_is_later)
    shutil.rmtree(folder / EVENTS, ignore_errors=True)


def set_tests_aside(folder: Path, label: str) -> Path | None:
    """Take every test out of the logs. Returns the labelled copy of the metrics that has them."""
    lines = [each for each in read_metrics(folder) if each]
    others = [{k: v for k, v in each.items() if not k.startswith("test/")} for each in lines]
    if others == lines:
        return None
    rest = {
        EPISODES: b"".join(_whole_lines(folder / EPISODES)[:1]),
        METRICS: "".join(f"{json.dumps(each)}\n" for each in others if len(each) > 1).encode(),
    }
    for name, content in rest.items():
        path = folder / name
        copy = path.with_suffix(f".{label}{path.suffix}")
        for target, data in ((copy, b"".join(_whole_lines(path))), (path, content)):
            if target == path or not target.exists():  # a stop may have come between the two
                with atomic(target) as draft:
                    draft.write_bytes(data)
    return copy


def _cut(path: Path, is_later: Callable[[bytes], bool]) -> None:
    if path.exists():
        kept = takewhile(lambda line: not is_later(line), _whole_lines(path))
        os.truncate(path, sum(map(len, kept)))


def _whole_lines(path: Path) -> list[bytes]:
    """Without a last line that a kill or a full disk cut short."""
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    return lines if not lines or lines[-1].endswith(b"\n") else lines[:-1]


def _parse_line(line: bytes) -> dict[str, Any]:
    """A line of metrics.jsonl; empty if it is damaged."""
    with suppress(ValueError, TypeError, KeyError):
        metrics = dict(json.loads(line))
        if type(metrics["step"]) is int and all(type(v) in (int, float) for v in metrics.values()):
            return metrics
    return {}
