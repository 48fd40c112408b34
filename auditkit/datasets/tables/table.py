"""The one table reader. Cells stay text until a caller asks for numbers, so that 007 stays an id."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError, unknown
from auditkit.datasets.tables.files import TEXT, read_cells
from auditkit.datasets.tables.numbers import are_numbers, parse_numbers, stray_words

_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]
_BLANKS = " \t\r\n\u00a0\u200b\ufeff"
_LONG = 100_000  # rows


@dataclass(frozen=True, eq=False)
class Table:
    """A table's `cells`, indexed by line, under lower-case headers with underscores for spaces."""

    cells: pd.DataFrame
    name: str
    delimiter: str = ""
    unit: str = "line"

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def columns(self) -> list[str]:
        return list(self.cells.columns)

    def find(self, *names: str) -> str | None:
        """The first of these names that is a column, whatever its case and spacing."""
        columns = {header_key(column): column for column in self.columns}
        return next((columns[key] for key in map(header_key, names) if key in columns), None)

    def column(self, name: str) -> str:
        """As `find`, for a column that must be there."""
        if (found := self.find(name)) is None:
            raise unknown(f"column of {self.name}", name, self.columns)
        return found

    def error(self, row: int, problem: str, kind: type[InputError] = InputError) -> InputError:
        """An error that names the file and the line of the row at this position."""
        return kind(f"{self.name}, {self.unit} {self.cells.index[row]}: {problem}")

    def refuse(
        self, bad: np.ndarray | pd.Series, column: str, problem: str, kind: type[InputError] = InputError
    ) -> None:
        """Raise at the first bad row, quoting its cell."""
        if (rows := np.flatnonzero(bad)).size:
            value = self.cells[column].iloc[rows[0]]
            found = "is empty" if pd.isna(value) is True else f"holds {str(value)[:80]!r}"
            more = f" ({rows.size} rows are like this)" if rows.size > 1 else ""
            raise self.error(rows[0], f"{column} {found}{more}; {problem}", kind)

    def filled(self, column: str) -> pd.Series:
        """The cells of a column that may have no gaps."""
        self.refuse(self.cells[column].isna(), column, "fill it in or delete the row.")
        return self.cells[column]

    def text(self, column: str) -> np.ndarray:
        """As `filled`, as str."""
        return self.filled(column).astype(TEXT).to_numpy(str)

    def numbers(self, columns: Sequence[str]) -> np.ndarray:
        """N×len(columns) floats, NaN where empty. Decimal commas are read; ambiguous numbers are refused."""
        written = {name: self.cells[name] for name in columns if self.cells[name].dtype == TEXT}
        parsed = parse_numbers(written, self.delimiter == ";", self.refuse)
        values = np.empty((len(self), len(columns)))
        for place, name in enumerate(columns):
            values[:, place] = (
                parsed[name] if name in parsed else self.cells[name].to_numpy(float, na_value=np.nan)
            )
        return values

    def values(self, column: str) -> pd.Series:
        """A column as numbers, where stray words are missing, or as words, with one spelling for each."""
        cells = self.cells[column].reset_index(drop=True)
        if cells.dtype != TEXT:
            return cells
        kept = self.cells[column].mask(self.cells[column].isin(stray_words(cells)))
        distinct = kept.dropna().drop_duplicates()
        # A leading zero or many digits mark a code, which a number would merge with others.
        if are_numbers(distinct) and not distinct.str.fullmatch(r"(0\d+|\d{16,})").any():
            numbers = pd.Series(replace(self, cells=kept.to_frame()).numbers([column])[:, 0])
            return numbers.astype(np.int64) if (numbers % 1 == 0).all() else numbers
        places, words = pd.factorize(cells)
        spellings = [*map(_commonest_spellings(cells).get, words.tolist()), np.nan]
        return pd.Series(spellings, name=column).take(places).reset_index(drop=True)

    def conversion_notes(self, values: pd.DataFrame) -> list[str]:
        """A note for each of these columns of `values` in which words were read as missing, or brackets as a minus."""
        notes = []
        for column in values:
            lost = self.cells[column][
                self.cells[column].notna().to_numpy() & values[column].isna().to_numpy()
            ]
            if len(lost):
                count = "1 cell" if len(lost) == 1 else f"{len(lost)} cells"
                notes.append(
                    f"The attribute {column} is numeric, so {count} of text, such as {lost.iloc[0][:40]!r}, "
                    "became missing."
                )
            if self.cells[column].dtype == TEXT and values[column].dtype.kind in "if":
                negative = self.cells[column][(values[column] < 0).to_numpy()]
                if len(bracketed := negative[negative.str.startswith("(")]):
                    notes.append(
                        f"The attribute {column} has numbers in brackets, such as {bracketed.iloc[0]}, "
                        "which were read as negative."
                    )
        return notes

    def names(self, column: str) -> np.ndarray:
        """As `text`, where spellings that differ only in letter case or a final .0 are one name."""
        cells = self.filled(column).astype(TEXT)
        rounded = cells.str.fullmatch(r"\d([.,]\d+)?E\+[1-9]\d").to_numpy(bool)
        self.refuse(rounded, column, "a spreadsheet has rounded this id, so format the column as text.")
        places, words = pd.factorize(cells)
        return np.array(list(map(_commonest_spellings(cells).get, words.tolist())))[places]


def read_table(source: str | os.PathLike[str] | pd.DataFrame) -> Table:
    """Read a CSV, Excel or Parquet file, or wrap a DataFrame.

    Args:
        source: The path of a table with a header and at least one row, or a DataFrame.

    >>> table = read_table(pd.DataFrame({"Subject ID": ["007"], "Score": ["0,5"]}))
    >>> table.text("subject_id").tolist(), table.numbers(["score"]).tolist()
    (['007'], [[0.5]])
    """
    if isinstance(source, pd.DataFrame):
        name, cells, delimiter = "The table", source, ""
    else:
        name, (cells, delimiter) = str(source), read_cells(Path(source))
    if isinstance(source, pd.DataFrame) or name.lower().endswith(".parquet"):
        named = [level for level in cells.index.names if level is not None and level not in cells]
        cells = (cells.reset_index(named) if named else cells).set_axis(range(1, len(cells) + 1))
    columns: dict[str, pd.Series] = {}
    for place, (title, column) in enumerate(cells.items(), 1):
        key = _header(title)
        key = key if key and not re.fullmatch(r"unnamed:_\d+", key) else f"unnamed_{place}"
        if key in columns:
            raise InputError(f"{name} has two columns called {key!r}; rename or delete one.")
        columns[key] = _tidy(column)
    table = Table(pd.DataFrame(columns), name, delimiter, "line" if delimiter else "row")
    if not len(table):
        raise InputError(f"{name} has no rows under its header; expected one row for each sample.")
    return table


def typed_columns(attributes: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Those columns of text that a table would give as numbers or in fewer spellings, and the notes on stray words."""
    texts = {}
    for name, column in attributes.items():
        if not isinstance(column.dtype, pd.CategoricalDtype) and _has_text(column):
            cells = column.astype(TEXT).str.strip(_BLANKS)
            texts[name] = cells.mask(cells.isin([""]))
    table = Table(pd.DataFrame(texts), "The attributes", unit="row")
    read = {name: table.values(name) for name in table.columns}
    changed = pd.DataFrame(
        {
            name: values
            for name, values in read.items()
            if values.dtype.kind in "if"
            or values.nunique() < attributes[name].dropna().astype(TEXT).nunique()
        }
    )
    return changed, table.conversion_notes(changed)


def header_key(title: object) -> str:
    """What two headers share if they differ only in case and spacing."""
    return _header(title).replace("_", "")


def _header(title: object) -> str:
    return re.sub(r"[\s-]+", "_", fold(str(title).strip(_BLANKS)))


def fold(text: str) -> str:
    """Text without the differences of letter case and Unicode form that systems bring in."""
    return unicodedata.normalize("NFC", text).lower()


def _tidy(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if column.dtype != TEXT and not _has_text(column):
        return column
    cells = column.astype(TEXT)
    # A log repeats a few words millions of times, and they are nearly always tidy.
    if len(cells) > _LONG and cells.iloc[:_LONG].nunique() < _LONG // 100:
        words = cells.drop_duplicates()
        if _tidy_text(words).equals(words):
            return cells
    return _tidy_text(cells)


def _tidy_text(cells: pd.Series) -> pd.Series:
    cells = cells.str.strip(_BLANKS)
    if cells.str.startswith('="').any():  # How exports keep Excel from dropping leading zeros.
        cells = cells.str.replace(r'^="(.*)"$', r"\1", regex=True)
    return cells.mask(cells.isin(_MISSING))


def _has_text(column: pd.Series) -> bool:
    return column.dtype.kind in "OU" and any(isinstance(cell, str) for cell in column)


def _commonest_spellings(cells: pd.Series) -> dict[str, str]:
    """Each word's commonest spelling."""
    commonest: dict[str, str] = {}
    words = cells.value_counts().index.tolist()
    # pandas writes 7 as 7.0 in a column with gaps, and such files are joined to others.
    return {word: commonest.setdefault(fold(word).removesuffix(".0"), word) for word in words}
