"""The pseudonyms in a table of verdicts that a report has kept."""

from typing import Any

import pandas as pd

from auditkit.report.pseudonyms import Pseudonyms

UNNUMBERED = "(hidden)"


def with_pseudonyms(table: pd.DataFrame, pseudonyms: Pseudonyms) -> pd.DataFrame:
    """The table as these pseudonyms would have worded it. It may be older, or made with others public."""
    rows = [_reworded(row, pseudonyms) for row in table.to_dict("records")]
    return table.assign(**{name: [row[name] for row in rows] for name in ("pseudonym", "anonymous")})


def _reworded(row: dict[Any, Any], pseudonyms: Pseudonyms) -> dict[Any, Any]:
    if not row["by"]:
        return row
    columns = [row["by"]] if row["by"] in pseudonyms.samples else row["by"].split(", ")
    if not any(map(pseudonyms.of, columns)):
        return row | {"pseudonym": row["group"], "anonymous": row["text"]}
    if not row["group"]:
        # The advice that follows the reason lists the nearest groups.
        claim, reason, _ = row["anonymous"].partition(f"; {row['reason']}.")
        return row | {"anonymous": claim + reason}
    values = row["group"].split(", ") if len(columns) > 1 else [row["group"]]
    pseudonym = UNNUMBERED
    if len(values) == len(columns):
        pseudonym = ", ".join(map(pseudonyms.label, columns, values))
    anonymous = row["anonymous"].replace(f" = {row['pseudonym']},", f" = {pseudonym},", 1)
    return row | {"pseudonym": pseudonym, "anonymous": anonymous}
