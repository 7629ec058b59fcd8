"""What a run writes as it goes: figures, evaluation episodes and TensorBoard events."""

import csv
import io
import json
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sd_cql.components.errors import InputError
from sd_cql.runners.evaluation import TaskResult, mean_win_rates

ScalarSink = Callable[[str, float, int], None]  # name, value, step

_EPISODE_COLUMNS = ("step", "task", "role", "episode", "won", "return", "length")


class Records:
    """Files only grow, a whole entry at a time, so a killed run keeps all it had written."""

    def __init__(self, folder: Path, sink: ScalarSink, use_tensorboard: bool) -> None:
        self.folder = folder
        self._sinks = [sink]
        if use_tensorboard:
            self._sinks.append(import_tensorboard().Logger(str(folder / "tb_logs")).log_value)
        self._append_rows([_EPISODE_COLUMNS])

    def scalars(self, step: int, figures: Mapping[str, float]) -> None:
        self._append("metrics.jsonl", json.dumps({"step": step, **figures}, allow_nan=False) + "\n")
        for sink in self._sinks:
            for name, value in figures.items():
                sink(name, value, step)

    def evaluation(self, step: int, results: Sequence[TaskResult]) -> None:
        figures = {f"test/{name}/win_rate": rate for name, rate in mean_win_rates(results).items()}
        rows = []
        for result in results:
            summed_up, outcomes = result.figures(), result.outcomes
            for name in ("win_rate", "return_mean", "length_mean"):
                figures[f"test/{result.task}/{name}"] = summed_up[name]
            episodes = zip(outcomes.won, outcomes.returns, outcomes.lengths, strict=True)
            rows += [
                (step, result.task, result.role, index, int(won), f"{total:.6f}", length)
                for index, (won, total, length) in enumerate(episodes)
            ]
        self._append_rows(rows)
        self.scalars(step, figures)

    def _append_rows(self, rows: Sequence[Sequence[object]]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        self._append("episodes.csv", text.getvalue())

    def _append(self, name: str, text: str) -> None:
        with (self.folder / name).open("a", encoding="utf-8") as file:
            file.write(text)


def import_tensorboard() -> Any:
    """The tensorboard_logger module, on any version of protobuf."""
    # Its generated messages are too old for protobuf's compiled back end, chosen at first import.
    variable = "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"
    was_unset = variable not in os.environ
    os.environ.setdefault(variable, "python")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # it uses deprecated parts of scipy and protobuf
            import tensorboard_logger
    except TypeError:
        raise InputError(
            "tensorboard-logger cannot work with the protobuf that this process has loaded; "
            f"set {variable}=python before starting Python, or pass use_tensorboard=False"
        ) from None
    finally:
        if was_unset:
            del os.environ[variable]
    return tensorboard_logger
