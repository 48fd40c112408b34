"""Numbers as different locales write them."""

import contextlib
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa

from auditkit.datasets.tables.files import TEXT

# For each decimal mark, the numbers that can be written with it.
_WRITTEN = {
    mark: rf"[+-]?(([0-9]+|[1-9][0-9]{{0,2}}([{groups} '’][0-9]{{3}})+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
    r"([eE][+-]?[0-9]+)?"
    for mark, groups in ((".", ","), (",", "."))
}
_BRACKETED = r"^\(([0-9.,][0-9., '’]*)\)$"
_RARE = 0.05  # A share of the cells.
_MANY = 20  # So many different numbers are a measure, and not categories.


def are_numbers(cells: pd.Series) -> bool:
    return bool(_is_number(cells).all())


def stray_words(cells: pd.Series) -> list[str]:
    """The words, such as "unknown", in what is otherwise a column of numbers. None if it is one of categories."""
    counts = cells.value_counts()
    distinct = pd.Series(counts.index, dtype=TEXT)
    numeric = _is_number(distinct)
    words, numbers = distinct[~numeric], numeric.sum()
    if not numbers or words.empty:
        return []
    strays = counts[~numeric].sum()
    share = strays / counts.sum()
    if share <= _RARE or numbers > max(_MANY, len(words) * 2):
        return sorted(words)
    # Recurring text with a digit, such as 3+ beside 1 and 2, is a category. A spreadsheet's #DIV/0! is not.
    if strays > 1 and words.str.fullmatch(r"[^#]*\d.*").any():
        return []
    return sorted(words) if (share <= 0.5 and numbers >= len(words)) or numbers > 5 * len(words) else []


def _is_number(cells: pd.Series) -> np.ndarray:
    return _fits(_plain(cells), "|".join(_WRITTEN.values()))


def parse_numbers(
    columns: dict[str, pd.Series], semicolons: bool, refuse: Callable[[np.ndarray, str, str], None]
) -> dict[str, np.ndarray]:
    """Columns of text as floats, under the one decimal mark that fits them all.

    1,234 fits both marks and is refused. So is 1.234 in a file with semicolons, which locales with a decimal
    comma write; elsewhere a dot is the decimal mark.
    """
    if not semicolons:
        with contextlib.suppress(pa.ArrowInvalid):
            return {name: _floats(cells) for name, cells in columns.items()}
    columns = {name: _plain(cells) for name, cells in columns.items()}
    misfits: dict[str, list[tuple[np.ndarray, str]]] = {".": [], ",": []}
    for name, cells in columns.items():
        bad = {mark: ~_fits(cells, pattern) for mark, pattern in _WRITTEN.items()}
        refuse(bad["."] & bad[","], name, "expected a number, or an empty cell.")
        for mark in misfits:
            misfits[mark] += [(bad[mark], name)] if bad[mark].any() else []
    if all(misfits.values()):
        rarer = min(misfits.values(), key=lambda found: sum(rows.sum() for rows, _ in found))
        refuse(*rarer[0], "other numbers have another decimal mark, so write them all in one way.")
    if not any(misfits.values()):
        for name, cells in columns.items():
            marked = ~_fits(cells, "[^.,]*" if semicolons else "[^,]*")
            refuse(
                marked, name, "that may mark decimals or thousands, so save as .xlsx or in an English locale."
            )
    others = "[. '’]" if misfits["."] else "[, '’]"
    return {
        name: _floats(cells.str.replace(others, "", regex=True).str.replace(",", ".", regex=False))
        for name, cells in columns.items()
    }


def _plain(cells: pd.Series) -> pd.Series:
    """Without wide digits, unbreakable spaces, the typographer's minus or the accountant's brackets."""
    if _fits(cells, "[ -')-~]*").all():  # ASCII without an opening bracket
        return cells
    cells = cells.str.normalize("NFKC").astype(TEXT).str.replace("−", "-", regex=False)
    bracketed = cells.str.fullmatch(_BRACKETED).to_numpy(bool, na_value=False)
    # With no plain number beside them, (1) and (640,480) are more likely a code and a pair than negative.
    beside_numbers = _fits(cells[~bracketed].dropna(), "|".join(_WRITTEN.values())).any()
    if beside_numbers or _fits(cells[bracketed], r"[^.]*\.[^.,]*").all():
        return cells.str.replace(_BRACKETED, r"-\1", regex=True)
    return cells


def _fits(cells: pd.Series, pattern: str) -> np.ndarray:
    return cells.str.fullmatch(f"({pattern})").to_numpy(bool, na_value=True)


def _floats(cells: pd.Series) -> np.ndarray:
    return pa.array(cells).cast(pa.float64()).to_numpy(zero_copy_only=False)
