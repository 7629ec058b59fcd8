"""Finished runs as the rows of one JSON Lines file: all that a report needs, and small enough to
commit."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sd_cql.components.errors import InputError
from sd_cql.components.files import atomic
from sd_cql.reports.labels import plain
from sd_cql.reports.runs import METRICS, UNREADABLE, LeftOutError, Run, read_runs, run_of

FORMAT = 1
SUFFIX = ".jsonl"


def holds_rows(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX and path.name != METRICS and not path.is_dir()


def read_results(paths: Sequence[Path]) -> tuple[list[Run], list[str]]:
    """The runs in folders and in files of rows, and notes. A row's copies are dropped silently."""
    runs, notes = read_runs([path for path in paths if not holds_rows(path)])
    files = [path for path in paths if holds_rows(path)]
    known = set(map(_row, runs)) if files else set()
    for path in files:
        for run in _read_rows(path, _read_text(path), notes):
            if (row := _row(run)) not in known:
                known.add(row)
                runs.append(run)
    return runs, notes


def save_rows(path: Path, runs: Sequence[Run]) -> int:
    """Add the runs that the file lacks, and return how many those were. Its other lines stay."""
    text = _read_text(path) if path.exists() else ""
    notes: list[str] = []
    known = set(map(_row, _read_rows(path, text, notes)))
    if notes and not known:
        raise InputError(f"{path} holds something other than rows of runs; name another file")
    added = [row for row in dict.fromkeys(map(_row, runs)) if row not in known]
    if added:
        lines = [text.rstrip(), *added]
        with atomic(path.resolve()) as draft:
            draft.write_text("".join(f"{line}\n" for line in lines if line), encoding="utf-8")
    return len(added)


def _row(run: Run) -> str:
    record = {
        "format": FORMAT,
        "summary": run.summary,
        "config": run.settings,
        "origin": run.checkpoint,
        "finished_at": run.finished_at,
        "curve": run.curve,
    }
    return json.dumps(record, separators=(",", ":"))


def _read_text(path: Path) -> str:
    try:
        content = path.read_bytes()
        return re.sub("\r\n?", "\n", content.decode(json.detect_encoding(content)))
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}); correct the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; give a file from --save-rows") from None


def _read_rows(path: Path, text: str, notes: list[str]) -> list[Run]:
    runs = []
    for number, line in enumerate(text.split("\n"), 1):
        place = Path(f"{path}:{number}")
        try:
            if line := line.strip().lstrip("\ufeff"):  # files joined end to end have several marks
                runs.append(_read_row(line, place))
        except LeftOutError as error:
            notes.append(plain(error.note(place)))
    return runs


def _read_row(line: str, place: Path) -> Run:
    try:
        record = json.loads(line)
        if record["format"] > FORMAT:
            raise LeftOutError("From a newer release", "upgrade sd-cql")
        run = run_of(record, place)
        curve = {int(step): _rates(rates, run) for step, rates in record["curve"].items()}
    except UNREADABLE:
        raise LeftOutError("Damaged", "not a row of a run") from None
    return replace(run, curve=curve)


def _rates(stored: dict[str, Any], run: Run) -> dict[str, float]:
    rates = {plain(task): float(rate) for task, rate in stored.items()}
    if rates.keys() != run.roles.keys() or not all(0 <= each <= 100 for each in rates.values()):
        raise ValueError(stored)
    return rates
