"""The report file: a zip of one versioned JSON record and Parquet tables, with no pickle."""

import io
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from auditkit.core.errors import InputError
from auditkit.core.writing import replacing
from auditkit.report.migrations import MIGRATIONS, migrated

FORMAT = len(MIGRATIONS) + 1
RECORD = "report.json"
MOST_BYTES = 8 * 2**30  # unpacked
MOST_CELLS = 4 * 10**9
SAMPLED = 10_000


def write(
    path: str | os.PathLike[str], record: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]
) -> None:
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        text = json.dumps({"format": FORMAT, **record}, indent=1)
        archive.writestr(RECORD, text, zipfile.ZIP_DEFLATED)
        for name, rows in tables.items():
            # Parquet would first try a dictionary on each long column of numbers, and then give it up.
            repeating = [
                str(each) for each in rows if rows[each].dtype.kind not in "if" or _repeats(rows[each])
            ]
            with archive.open(f"{name}.parquet", "w", force_zip64=True) as entry:
                rows.to_parquet(entry, index=False, compression="zstd", use_dictionary=repeating)


def _repeats(values: pd.Series) -> bool:
    return len(values) < SAMPLED or values.iloc[:SAMPLED].nunique() < SAMPLED // 2


def read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    if not Path(path).is_file():
        raise InputError(f"There is no report at {path}.")
    with damage_named(path), zipfile.ZipFile(path) as archive:
        _within_limit(path, sum(entry.file_size for entry in archive.infolist()))
        record = json.loads(archive.read(RECORD))
        if record["format"] > FORMAT:
            raise InputError(
                f"{path} is in report format {record['format']}, from a newer auditkit; "
                f"this one reads up to format {FORMAT}, so upgrade it."
            )
        files = {
            name: pq.ParquetFile(io.BytesIO(archive.read(f"{name}.parquet"))) for name in record["tables"]
        }
        layouts = [file.metadata for file in files.values()]
        groups = [layout.row_group(i) for layout in layouts for i in range(layout.num_row_groups)]
        cells = sum(group.num_rows * group.num_columns for group in groups)
        _within_limit(
            path, max(sum(group.total_byte_size for group in groups), cells * MOST_BYTES // MOST_CELLS)
        )
        return migrated(record, {name: file.read().to_pandas() for name, file in files.items()})


@contextmanager
def damage_named(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (
        Exception
    ) as error:  # a damaged header can send zipfile down any of its paths, each with its own error
        raise InputError(f"{path} is damaged, or is not an auditkit report ({error}).") from error


def _within_limit(path: str | os.PathLike[str], size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"{path} unpacks to {size / 2**30:.0f} GiB; the limit is {MOST_BYTES // 2**30} GiB.")
