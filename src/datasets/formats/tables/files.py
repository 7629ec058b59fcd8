"""A CSV or Parquet file as batches of Arrow columns. pyarrow does the parsing."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sd_cql.utils.errors import InputError
from sd_cql.utils.extras import import_extra
from sd_cql.utils.text import plain

_TEXT, _PARQUET = (".csv", ".tsv", ".txt"), (".parquet", ".pq")
_NUMBER = re.compile(r"-?[\d.]+")
_SEPARATORS = ",;\t|"
_HEAD_BYTES, _HEAD_LINES = 1 << 20, 50  # in which the header must lie
_BATCH_ROWS, _BATCH_BYTES = 1 << 17, 4 << 20

Batch = dict[str, Any]  # an Arrow array for each column


def is_table(path: Path) -> bool:
    return path.is_file() and path.name.lower().removesuffix(".gz").endswith(_TEXT + _PARQUET)


def arrow(module: str = "") -> Any:
    return import_extra(f"pyarrow.{module}".rstrip("."), "tables", "reading a table")


@dataclass(frozen=True)
class TableFile:
    """A column without a name is called "column N", counted from 1."""

    path: Path
    names: Sequence[str]
    separator: str | None = None  # None for Parquet
    header_line: int = 0

    def place(self, row: int) -> str:
        """Where a row is, counted as `batches` gives them."""
        return f"line {self.header_line + row + 1:,}" if self.separator else f"row {row + 1:,}"

    def batches(self) -> Iterator[Batch]:
        """The rows in order, blank ones included. A CSV's columns are all text."""
        with _explained(self.path):
            yield from self._text_batches() if self.separator else _parquet_batches(self.path)

    def _text_batches(self) -> Iterator[Batch]:
        reader, ragged = arrow("csv"), []

        def on_ragged(row: Any) -> str:
            if not row.text.strip(f" \t\x1a{self.separator}"):
                return "skip"
            ragged.append(row)
            return "error"

        try:
            for batch in reader.open_csv(
                self.path,
                reader.ReadOptions(
                    use_threads=False,
                    block_size=_BATCH_BYTES,
                    skip_rows=self.header_line,
                    column_names=self.names,
                ),
                reader.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_ragged,
                ),
                reader.ConvertOptions(
                    column_types=dict.fromkeys(self.names, arrow().string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            ):
                yield dict(zip(self.names, batch.columns, strict=True))
        except arrow().ArrowInvalid as error:
            if ragged:
                row = ragged[0]
                raise InputError(
                    f"{self.path}, line {row.number:,}: {plain(row.text)[:60]!r} has "
                    f"{row.actual_columns} cells, but the header has {row.expected_columns}; "
                    "correct or remove that line"
                ) from None
            if "UTF8" in str(error):
                raise _not_utf8(self.path) from None
            if not re.search("Empty CSV|Could not skip", str(error)):  # or else it has no rows
                raise


def open_table(path: Path, count_known: Callable[[list[str]], int]) -> TableFile:
    """A CSV's header is the first line, at any usual separator, with the most known names."""
    with _explained(path):
        if path.suffix.lower() in _PARQUET:
            return TableFile(path, list(next(_parquet_batches(path), {})))
        with arrow().input_stream(path) as stream:
            head = stream.read(_HEAD_BYTES)
    lines = head.splitlines()[:_HEAD_LINES]
    if b"\0" in head:
        raise _not_utf8(path)
    if not head.strip():
        raise InputError(f"{path} is empty; give a table with a header, and a row for each step")
    readings = [
        ([cell.strip() for cell in cells], separator, number)
        for number, line in enumerate(lines, 1)
        for separator in _SEPARATORS
        for text in [line.decode("utf-8-sig", "replace").removeprefix("# ")]  # as NumPy writes it
        for cells in csv.reader([text], delimiter=separator)
    ]
    names, separator, number = max(readings, key=lambda e: (count_known(e[0]), -e[2], len(e[0])))
    if any("\ufffd" in name for name in names):
        raise _not_utf8(path)
    if not count_known(names) and any(_NUMBER.fullmatch(name) for name in names):
        raise InputError(f"{path} does not name its columns; add a header line")
    names = [name or f"column {place}" for place, name in enumerate(names, 1)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{path} has two columns called {twice[0]!r}; rename or remove one")
    return TableFile(path, names, separator, number)


def _parquet_batches(path: Path) -> Iterator[Batch]:
    with arrow("parquet").ParquetFile(path, pre_buffer=False) as file:
        names = None
        for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
            pairs = zip(batch.schema.names, batch.columns, strict=True)
            columns = {key: each for pair in pairs for key, each in _unnested(path, *pair)}
            if odd := columns.keys() ^ (names := names or columns.keys()):
                raise _uneven(path, re.sub(r"_\d+$", "", min(odd)))
            yield columns


def _unnested(path: Path, name: str, column: Any) -> Iterator[tuple[str, Any]]:
    """A column of lists becomes name_0, name_1, ..., and one of structs name_field."""
    types, compute = arrow().types, arrow("compute")
    if types.is_struct(column.type):
        for field, each in zip(column.type, column.flatten(), strict=True):
            yield from _unnested(path, f"{name}_{field.name}", each)
    elif types.is_nested(column.type) and not types.is_map(column.type):
        lengths = compute.list_value_length(column).drop_null().unique().to_pylist()
        if len(lengths) > 1:
            raise _uneven(path, name)
        for index in range(sum(lengths)):
            yield from _unnested(path, f"{name}_{index}", compute.list_element(column, index))
    else:
        yield name, column.dictionary_decode() if types.is_dictionary(column.type) else column


def _uneven(path: Path, name: str) -> InputError:
    return InputError(f"{path}: the lists in '{name}' differ in length; pad them, or remove it")


def _not_utf8(path: Path) -> InputError:
    return InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (arrow().ArrowException, OSError) as error:
        cause = plain(str(error))[:160]
        raise InputError(f"{path} cannot be read ({cause}); save it again") from error
