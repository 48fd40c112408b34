"""CSV, Excel and Parquet files as raw cells, indexed by the line on which the user sees them."""

import contextlib
import csv
import io
import itertools
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from auditkit.core.errors import InputError, require

MAX_BYTES = 2**30
MAX_ROWS = 12_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 200_000_000
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet")
TEXT = pd.StringDtype("pyarrow")
_HEAD = 30  # The header lies within this many filled lines of the top.

Row = tuple[int, list[str]]


def read_cells(path: Path) -> tuple[pd.DataFrame, str]:
    """The cells under a file's header, and its delimiter if it is text."""
    if not path.is_file():
        raise InputError(f"There is no table at {path}; check the path.")
    check_limits(path, size=path.stat().st_size)
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods"):
        raise InputError(f"{path} is in a format that is not read; save it as .xlsx or as CSV UTF-8.")
    if suffix == ".parquet":
        return _parquet(path), ""
    if suffix in (".xlsx", ".xlsm"):
        return _under_header(path, _excel_rows(path), ragged=True), ""
    with path.open("rb") as file:
        length = sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 20), b""))
    check_limits(path, rows=length)
    lines, first = itertools.tee(text_lines(path))
    top = "".join(itertools.islice(filter(str.strip, first), _HEAD))
    del first  # It would keep every line that the other has read.
    head = "".join(top.split('"')[::2]).splitlines()
    delimiter = max(",;\t|", key=lambda mark: _regularity(head, mark))
    columns = _regularity(head, delimiter)[1] + 1
    check_limits(path, rows=length, columns=columns)
    return _under_header(path, _csv_rows(path, lines, delimiter), ragged=False), delimiter


def text_lines(path: Path) -> Iterator[str]:
    """The lines of a UTF-8, UTF-16 or Windows-1252 file, with their endings."""
    from bs4 import UnicodeDammit  # here, so that a machine that only trains can do without it

    try:
        check_limits(path, size=path.stat().st_size)
        data = path.read_bytes() or b"\n"  # UnicodeDammit logs a warning on no bytes at all.
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}); check the path and its rights.") from error
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    del data
    if text is None or "\0" in text:
        raise InputError(
            f"{path} is not text in a known encoding; save it as UTF-8 (in Excel, as CSV UTF-8)."
        )
    # StringIO would take four bytes for each letter.
    return io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")


def word_rows(path: Path) -> list[Row]:
    """The filled lines of a plain list, each with its number, split at white space."""
    return [(number, words) for number, line in enumerate(text_lines(path), 1) if (words := line.split())]


def line_error(path: object, line: object, problem: str) -> InputError:
    return InputError(f"{path}, line {line}: {problem}")


def check_limits(path: Path, *, size: int = 0, rows: int = 0, columns: int = 0) -> None:
    limits = {
        "bytes": (size, MAX_BYTES),
        "rows": (rows, MAX_ROWS),
        "columns": (columns, MAX_COLUMNS),
        "cells": (rows * columns, MAX_CELLS),
    }
    for unit, (found, limit) in limits.items():
        if found > limit:
            raise InputError(f"{path} holds {found:,} {unit}, over the limit of {limit:,}; split it.")


def _regularity(lines: list[str], mark: str) -> tuple[int, int]:
    """On how many lines `mark` occurs equally often, and how often that is."""
    counts = [line.count(mark) for line in lines]
    return max(((counts.count(count), count) for count in counts if count), default=(0, 0))


def _csv_rows(path: Path, lines: Iterator[str], delimiter: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise line_error(path, line, f"cannot split this row ({error}); check its quotes.") from error


def _excel_rows(path: Path) -> Iterator[Row]:
    openpyxl = require("openpyxl", "excel")
    try:
        with zipfile.ZipFile(path) as archive:
            check_limits(path, size=sum(part.file_size for part in archive.infolist()))
        with contextlib.closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            for sheet in sheets:
                sheet.reset_dimensions()  # Some programs write a wrong size, which would cut the table short.
            tables = [sheet for sheet in sheets if _holds_table(sheet)] or sheets[:1]
            if len(tables) > 1:
                names = ", ".join(repr(sheet.title) for sheet in tables)
                raise InputError(f"{path} has tables on the sheets {names}; save the right one on its own.")
            for line, values in enumerate(tables[0].values, 1):
                yield line, ["" if value is None else str(value) for value in values]
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise InputError(f"{path} is not a readable Excel file ({error}); save it again.") from error


def _holds_table(sheet: Any) -> bool:
    rows = itertools.islice(sheet.values, 10 * _HEAD)
    return sum(len(row) - row.count(None) > 1 for row in rows) > 1


def _under_header(path: Path, rows: Iterator[Row], ragged: bool) -> pd.DataFrame:
    """Skip empty rows and any title, and gather the rest in Arrow, where text takes little room."""
    rows = (row for row in rows if any(map(str.strip, row[1])))
    head = list(itertools.islice(rows, _HEAD))
    if not head:
        raise InputError(f"{path} is empty; expected a header and one row for each sample.")
    filled = [sum(map(bool, map(str.strip, cells))) for _, cells in head]
    start = next(place for place, count in enumerate(filled) if 2 * count > max(filled))
    header = head[start][1]
    width = len(header)
    check_limits(path, columns=width)
    named = max(place for place, name in enumerate(header, 1) if name.strip())
    lines, chunks = [], []
    rows = itertools.chain(head[start + 1 :], rows)
    while block := list(itertools.islice(rows, 1 + 20_000 // width)):
        flat: list[str] = []
        for line, cells in block:
            if len(cells) != named:
                if any(map(str.strip, cells[named:])) or (len(cells) < named and not ragged):
                    raise line_error(
                        path,
                        line,
                        f"found {len(cells)} cells under a header of {named}; give each row one cell a "
                        "column, and put quotes around a cell that holds the delimiter.",
                    )
                cells = cells[:named] + [""] * (named - len(cells))
            if cells != header[:named]:  # Files that were joined end to end repeat it.
                flat += cells
                lines.append(line)
        chunks.append(pa.array(flat, pa.large_string()))
        check_limits(path, rows=len(lines), columns=named)
    every = pa.concat_arrays(chunks) if chunks else pa.array([], pa.large_string())
    chunks.clear()  # The columns are a third copy of the text.
    columns = [every.take(np.arange(place, len(every), named)) for place in range(named)]
    table = pa.table(columns, names=list(map(str, range(named)))).to_pandas(types_mapper=lambda _: TEXT)
    return table.set_axis(header[:named], axis=1).set_axis(lines)


def _parquet(path: Path) -> pd.DataFrame:
    try:
        with pq.ParquetFile(path) as file:
            about = file.metadata
            size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
            check_limits(path, size=size, rows=about.num_rows, columns=about.num_columns)
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file ({error}); save it again.") from error
    cells = table.to_pandas()
    # Hugging Face stores classes as numbers, often in alphabetical order, and their names apart.
    hub = json.loads((table.schema.metadata or {}).get(b"huggingface", b"{}"))
    for column, feature in hub.get("info", {}).get("features", {}).items():
        if column in cells and "names" in feature:
            cells[column] = cells[column].map(dict(enumerate(feature["names"])))
    return cells
