"""From a table's cells to whole columns of numbers or labels, which take 4 bytes a cell."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from sd_cql.datasets.formats.tables.files import TableFile, arrow
from sd_cql.utils.errors import InputError
from sd_cql.utils.memory import require_memory
from sd_cql.utils.text import natural_order, plain

# "exact" numbers keep 64 bits. "ids" are labels whose letter case counts. "either" is labels if its
# cells are words, and otherwise numbers.
Kind = Literal["numbers", "exact", "labels", "ids", "either"]
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")  # in a column of numbers
_TRUTH = {"true": 1.0, "yes": 1.0, "t": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "f": 0.0, "n": 0.0}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.IGNORECASE)
_LIKE_A_NUMBER = re.compile(r"\W*\d")
_MOST_CATEGORIES = 32


class Labels(NamedTuple):
    codes: NDArray[np.int32]  # [row]: a place in `names`, or -1 for an empty cell
    names: list[str]

    def take(self, rows: NDArray[Any]) -> "Labels":
        return Labels(self.codes[rows], self.names)

    def renamed(self, names: Sequence[str | None]) -> "Labels":
        """With a new name for each, in sorted order. Equal ones merge, and None is missing."""
        ordered = sorted(set(filter(None, names)), key=_order)
        places = {name: place for place, name in enumerate(ordered)}
        moves = np.array([*(places.get(name or "", -1) for name in names), -1], np.int32)
        return Labels(moves[self.codes], ordered)


@dataclass
class Cells:
    """A table without its blank rows. A missing number is NaN."""

    file: TableFile
    rows: NDArray[np.int32]  # each one's place in the file
    numbers: dict[str, NDArray[Any]]
    labels: dict[str, Labels]

    def keep(self, rows: NDArray[Any]) -> None:
        """Only these rows, in this order. One column is copied at a time."""
        self.rows = self.rows[rows]
        for name in self.numbers:
            self.numbers[name] = self.numbers[name][rows]
        for name in self.labels:
            self.labels[name] = self.labels[name].take(rows)

    def refuse(self, row: int, cause: str, fix: str) -> NoReturn:
        place = self.file.place(int(self.rows[row]))
        raise InputError(plain(f"{self.file.path}, {place}: {cause}; {fix}"))

    def refuse_any(self, faulty: NDArray[np.bool_], cause: str, fix: str) -> None:
        if faulty.any():
            self.refuse(int(faulty.argmax()), cause, fix)

    def flags(self, name: str) -> NDArray[Any]:
        """A column of 0, 1 and NaN."""
        values = self.numbers[name]
        faulty = (values != 0) & (values != 1) & ~np.isnan(values)
        self.refuse_any(faulty, f"'{name}' is neither 0 nor 1", "write 0 and 1, or true and false")
        return values


def read_cells(file: TableFile, kinds: Mapping[str, Kind], decimal: str) -> Cells:
    """The columns of `kinds`. `decimal` is the mark in numbers that are given as text."""
    columns = {name: _Column(file, name, kind, decimal) for name, kind in kinds.items()}
    filled, count = [], 0
    for batch in file.batches():
        blanks = [column.add(batch[name], count) for name, column in columns.items()]
        filled.append((count + np.flatnonzero(~np.all(blanks, axis=0))).astype(np.int32))
        count += len(blanks[0])
        require_memory(count * 64, f"{file.path}", "table")  # for sorting what has been read
    arrow().default_memory_pool().release_unused()
    if not sum(map(len, filled)):
        raise InputError(f"{file.path} has no rows below its header; log at least one episode")
    cells = Cells(file, np.concatenate(filled), {}, {})
    for name, column in columns.items():
        values = column.whole()
        values = values if len(values) == len(cells.rows) else values[cells.rows]
        if column.kind == "labels":
            tidy = [_tidy(each, decimal) for each in column.names]
            words = tidy if kinds[name] == "ids" else [each.lower() for each in tidy]
            cells.labels[name] = Labels(values, []).renamed(words)
            _check_no_stray(cells, name)
        else:
            cells.numbers[name] = values
    return cells


def _check_no_stray(cells: Cells, name: str) -> None:
    """Refuse a label that occurs once, and differs from a usual one only in case or punctuation."""
    codes, names = cells.labels[name]
    counts = np.bincount(codes + 1, minlength=len(names) + 1)[1:]
    alike: dict[str, int] = {}
    for code in np.argsort(-counts, kind="stable").tolist():
        usual = alike.setdefault(names[code].lower().rstrip(".,;"), code)
        if counts[code] == 1 < counts[usual]:
            cause = f"'{name}' holds {names[code]!r} here, but {names[usual]!r} elsewhere"
            cells.refuse(int((codes == code).argmax()), cause, "spell them alike, or rename one")


def as_number(label: str) -> Decimal | None:
    return Decimal(label) if _NUMBER.fullmatch(label) else None


def _tidy(label: str, decimal: str) -> str:
    """The label 7 may be written as 7.0 or 7.000e+00. Leading zeros may tell ids apart."""
    label = " ".join(unicodedata.normalize("NFKC", label).split())
    if re.fullmatch(r"-?\d(\.\d+)?[eE]\+[01]?\d", label):
        label = f"{Decimal(label):f}"
    return found[1] if (found := re.fullmatch(rf"(-?\d+)[.{decimal}]0+", label)) else label


def _order(label: str) -> tuple[Any, ...]:
    number = as_number(label)
    return (1, natural_order(label), label) if number is None else (0, number, label)


class _Column:
    def __init__(self, file: TableFile, name: str, kind: Kind, decimal: str) -> None:
        self._file, self._name, self._decimal = file, name, decimal
        self.kind, self._is_free = "labels" if kind == "ids" else kind, kind == "either"
        self.names: dict[str, int] = {}
        self._parts: list[NDArray[Any]] = []

    def add(self, cells: Any, first: int) -> NDArray[np.bool_]:
        """Take in an Arrow array that starts at row `first`. Returns which cells are blank."""
        self._first = first
        if self.kind == "either" and cells.null_count < len(cells):
            self.kind = "labels" if self._holds_words(cells) else "numbers"
            if self.kind == "labels":
                self._parts = [np.full(len(each), -1, np.int32) for each in self._parts]
        if self.kind == "labels":
            self._parts.append(self._codes(cells))
            return self._parts[-1] < 0
        with np.errstate(over="ignore"):
            values = self._numbers(cells).astype(np.float64 if self.kind == "exact" else np.float32)
        if np.isinf(values).any():
            self._refuse(int(np.isinf(values).argmax()), "is infinite or too large", "correct it")
        self._parts.append(values)
        return np.asarray(np.isnan(values))

    def whole(self) -> NDArray[Any]:
        parts, self._parts = self._parts, []
        return np.concatenate(parts)

    def _holds_words(self, cells: Any) -> bool:
        if not _is_text(cells):
            return False
        words = {each.strip().lower() for each in cells.drop_null().unique().to_pylist()}
        is_known = words <= {*MISSING, *_TRUTH}
        return not is_known and not any(map(_LIKE_A_NUMBER.match, words))

    def _codes(self, cells: Any) -> NDArray[np.int32]:
        words, places = _encoded(cells)
        known = self.names
        codes = [known.setdefault(each, len(known)) if each.strip() else -1 for each in words]
        if self._is_free and len(known) > _MOST_CATEGORIES:
            raise InputError(
                f"{self._file.path}: '{self._name}' holds over {_MOST_CATEGORIES} different words; "
                f"leave it out with --map ignore={self._name}, or add --map categories={self._name}"
            )
        return np.array([*codes, -1], np.int32).take(places)

    def _numbers(self, cells: Any) -> NDArray[Any]:
        library, compute = arrow(), arrow("compute")
        if library.types.is_temporal(cells.type):
            self._refuse(0, "holds dates or times", self._other_fix())
        plainly = cells
        if _is_text(cells) and self._decimal != ".":  # a point then parts thousands, and is refused
            plainly = compute.replace_substring(cells, ".", "?")
            plainly = compute.replace_substring(plainly, self._decimal, ".")
        with suppress(library.ArrowException):
            return np.asarray(plainly.cast("float64", safe=False).to_numpy(zero_copy_only=False))
        with suppress(library.ArrowException):
            trimmed = compute.utf8_trim_whitespace(plainly)
            return np.asarray(trimmed.cast("float64").to_numpy(zero_copy_only=False))
        words, places = _encoded(plainly)
        numbers = []
        for place, word in enumerate(each.strip().lower() for each in words):
            if word in MISSING or word in _TRUTH or _NUMBER.fullmatch(word):
                numbers.append(math.nan if word in MISSING else float(_TRUTH.get(word, word)))
            else:
                row = int((places == place).argmax())
                self._refuse_word(row, str(cells[row]))
        return np.array([*numbers, math.nan]).take(places)

    def _refuse_word(self, row: int, word: str) -> NoReturn:
        fix = f"correct it, or {self._other_fix()}"
        if self._decimal == "." and re.fullmatch(r"\s*[+-]?\d*,\d+(e[+-]?\d+)?\s*", word.lower()):
            fix = "if that is a decimal comma, add --decimal , and otherwise remove the commas"
        elif _LIKE_A_NUMBER.match(word) and not re.search(r"\d[-/:]\d", word):
            fix = f"write it as in -1234.5, with no unit or grouping, or {self._other_fix()}"
        self._refuse(row, f"holds {word[:40]!r}, which is not a number", fix)

    def _other_fix(self) -> str:
        if self._is_free:
            return f"add --map ignore={self._name} or --map categories={self._name}"
        return "name another column with --map"

    def _refuse(self, row: int, cause: str, fix: str) -> NoReturn:
        place = self._file.place(self._first + row)
        raise InputError(plain(f"{self._file.path}, {place}: '{self._name}' {cause}; {fix}"))


def _is_text(cells: Any) -> bool:
    return "string" in str(cells.type)


def _encoded(cells: Any) -> tuple[list[str], NDArray[Any]]:
    """The different cells as text, and each cell's place among them, which is -1 if it is null."""
    encoded = cells.dictionary_encode()
    words = ["" if e is None or e != e else str(e) for e in encoded.dictionary.to_pylist()]
    return words, encoded.indices.fill_null(-1).to_numpy()
