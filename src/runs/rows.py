"""Finished runs as the rows of one JSON Lines file: all that a report needs, and small enough to
commit."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from sd_cql.runs.directory import METRICS
from sd_cql.runs.finished import LeftOutError, Run, left_out, read_runs, run_of
from sd_cql.runs.logger import is_evaluation
from sd_cql.runs.migrations.results import ROW
from sd_cql.runs.summary import Text
from sd_cql.utils.errors import InputError
from sd_cql.utils.files import atomic
from sd_cql.utils.locks import locked
from sd_cql.utils.stored import Stored

SUFFIX = ".jsonl"
_WAIT_SECONDS = 600  # for other commands that save to the same file


class _Row(Stored, frozen=True):
    FORMAT = ROW

    summary: dict[str, Any]
    config: dict[str, Any]
    origin: Any = None
    finished_at: Any = ""
    cpu_seconds: float | None = None
    curve: dict[int, dict[Text, Annotated[float, Field(ge=0, le=100)]]]
    metrics: dict[int, dict[Text, float]] = Field(default_factory=dict)


def holds_rows(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX and path.name != METRICS and not path.is_dir()


def read_results(paths: Sequence[Path]) -> tuple[list[Run], list[str]]:
    """The runs in folders and in files of rows, and notes. A row's copies are dropped silently."""
    runs, notes = read_runs([path for path in paths if not holds_rows(path)])
    files = [path for path in paths if holds_rows(path)]
    known = set(map(_identity, runs)) if files else set()
    for path in files:
        for run in _read_rows(path, _read_text(path), notes):
            if (row := _identity(run)) not in known:
                known.add(row)
                runs.append(run)
    return runs, notes


def save_rows(path: Path, runs: Sequence[Run]) -> int:
    """Add the runs that the file lacks, and return how many those were. Its other lines stay."""
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    refusal = f"another command is still saving rows to {path}; run this again when it has ended"
    with locked(target.with_name(f".{target.name}.lock"), refusal, _WAIT_SECONDS):
        text = _read_text(path) if path.exists() else ""
        notes: list[str] = []
        known = set(map(_identity, _read_rows(path, text, notes)))
        if notes and not known:
            raise InputError(f"{path} holds something other than rows of runs; name another file")
        given = {_identity(run): run for run in runs}
        if added := [_row(run) for key, run in given.items() if key not in known]:
            lines = [text.rstrip(), *added]
            with atomic(target) as draft:
                draft.write_text("".join(f"{line}\n" for line in lines if line), encoding="utf-8")
    return len(added)


def _identity(run: Run) -> str:
    """The same for a run and its row."""
    return json.dumps([run.summary, run.settings, run.finished_at], sort_keys=True)


def _row(run: Run) -> str:
    """Only the steps with a test, or with a metric's last value, are kept."""
    last = {name: step for step in sorted(run.metrics) for name in run.metrics[step]}
    ends = set(last.values())
    in_curve = {name for name in last if name.startswith("test/") and name.endswith("/win_rate")}
    record = {
        "format": ROW.version,
        "summary": run.summary,
        "config": run.settings,
        "origin": run.origin_file,
        "finished_at": run.finished_at,
        "cpu_seconds": run.cpu_seconds,
        "curve": run.curve,
        "metrics": {
            step: {k: float(f"{v:.6g}") for k, v in each.items() if k not in in_curve}
            for step, each in run.metrics.items()
            if is_evaluation(each) or step in ends
        },
    }
    return json.dumps(record, separators=(",", ":"))


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}); correct the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def _read_rows(path: Path, text: str, notes: list[str]) -> list[Run]:
    runs = []
    for number, line in enumerate(text.split("\n"), 1):
        place = Path(f"{path}:{number}")
        try:
            if line.strip():
                runs.append(_read_row(json.loads(line.encode()), place))
        except (LeftOutError, ValueError, RecursionError) as error:
            notes.append(left_out(place, error))
    return runs


def _read_row(content: object, place: Path) -> Run:
    row = _Row.parse(content, Path("the row"))
    run = run_of(place, row.summary, row.config, row.origin, row.finished_at)
    if any(rates.keys() != run.roles.keys() for rates in row.curve.values()):
        raise LeftOutError("Damaged", "its curve is of other tasks")
    return replace(run, curve=row.curve, metrics=row.metrics, cpu_seconds=row.cpu_seconds)
