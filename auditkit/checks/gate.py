"""`Gate`: the verdicts of some checks, as a report keeps them."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from auditkit.checks.pseudonyms import with_pseudonyms
from auditkit.report import Report

PASS, FAIL, UNPROVEN = "pass", "fail", "too little evidence"
VERDICTS = (FAIL, UNPROVEN, PASS)  # worst first
TABLE = "checks"
COLUMNS = [
    *("model", "check", "verdict", "dataset", "condition", "level", "by", "group", "metric", "measure"),
    *("value", "low", "high", "at_least", "at_most", "reason", "text"),
    *("pseudonym", "anonymous"),  # `group` and `text` without a person's name
    "bins",  # the check's own cuts, as JSON
    "baseline",  # of a regression, the baseline's own value on the shared samples
]
SHOWN = COLUMNS[: COLUMNS.index("pseudonym")]


class CheckResult(NamedTuple):
    model: str
    name: str
    verdict: str
    rows: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Gate:
    """`table` has a row for each value that was held to a limit. Without `names`, people get pseudonyms."""

    table: pd.DataFrame
    names: bool

    def __str__(self) -> str:
        lines = [self.headline]
        for outcome in self.checks:
            lines += [
                f"{outcome.verdict}: {self.title(outcome)}",
                *(f"  {line}" for line in evidence(outcome)),
            ]
        return "\n".join(lines)

    @property
    def results(self) -> pd.DataFrame:
        """The values by verdict, and within one the furthest from meeting its limit first."""
        return self.ordered[SHOWN]

    @property
    def ordered(self) -> pd.DataFrame:
        """`results`, with every column of `table`."""
        rows = self.table
        if not self.names:
            rows = rows.assign(group=rows["pseudonym"], text=rows["anonymous"])
        order = pd.DataFrame(
            {
                "verdict": rows["verdict"].map(VERDICTS.index),
                "room": pd.concat([rows["value"] - rows["at_least"], rows["at_most"] - rows["value"]], axis=1)
                .astype(float)
                .min(axis=1),
            }
        ).sort_values(["verdict", "room"], na_position="first")
        return rows.loc[order.index].reset_index(drop=True)

    @property
    def checks(self) -> list[CheckResult]:
        """Each check with the worst verdict among its values, worst first."""
        found = self.results.groupby(["model", "check"], sort=False)
        return [
            CheckResult(str(model), str(name), rows["verdict"].iloc[0], rows) for (model, name), rows in found
        ]

    @property
    def verdict(self) -> str:
        return min(self.table["verdict"], key=VERDICTS.index, default=UNPROVEN)

    @property
    def headline(self) -> str:
        return f"{self.verdict.capitalize()}: {self.tally}"

    @property
    def tally(self) -> str:
        counts = Counter(outcome.verdict for outcome in self.checks)
        words = {FAIL: "failed", UNPROVEN: "had too little evidence", PASS: "passed"}
        parts = ", ".join(f"{counts[each]} {words[each]}" for each in VERDICTS if counts[each])
        return f"of {counts.total()} {'check' if counts.total() == 1 else 'checks'}, {parts}."

    def title(self, outcome: CheckResult) -> str:
        return f"{outcome.name} ({outcome.model})" if self.table["model"].nunique() > 1 else outcome.name

    def keep_with(self, report: Report) -> None:
        """Make these the verdicts of `report`, which its file, page and dashboard then hold."""
        report.tables[TABLE] = self.table


def evidence(outcome: CheckResult, most: int = 3) -> list[str]:
    """The sentences behind a verdict: the values that did not pass, or else the closest one."""
    texts = outcome.rows.loc[outcome.rows["verdict"] != PASS, "text"].tolist()
    if not texts:
        count = len(outcome.rows)
        return [outcome.rows["text"].iloc[0] + f" This is the closest of {count} values." * (count > 1)]
    return texts[:most] + [f"{len(texts) - most} more of its values did not pass."] * (len(texts) > most)


def shows_names(report: Report) -> bool:
    return all(audit.settings.faces == "original" for audit in report.audits.values())


def kept_gate(report: Report, *, names: bool | None = None) -> Gate | None:
    """The verdicts that a report holds, if it was ever checked. By default, `names` follows its `faces`."""
    table = report.tables.get(TABLE)
    if table is None or table.empty:
        return None
    table = with_pseudonyms(table, report.pseudonyms)
    text = "No checks were set for this model."
    blank = dict.fromkeys(COLUMNS, "") | dict.fromkeys(table.select_dtypes("number"), float("nan"))
    blank |= {"check": "no checks", "verdict": UNPROVEN, "text": text, "anonymous": text}
    if unchecked := [blank | {"model": model} for model in report.models if model not in set(table["model"])]:
        table = pd.concat([table, pd.DataFrame(unchecked)], ignore_index=True)
    return Gate(table, shows_names(report) if names is None else names)


def current_gate(report: Report, *, names: bool | None = None) -> Gate | None:
    """As `kept_gate`, but of releases only the latest one's verdicts."""
    gate = kept_gate(report, names=names)
    if gate is None:
        return None
    return Gate(gate.table[gate.table["model"].isin(report.current_models)], gate.names)


def verdicts_by_model(report: Report) -> dict[str, str]:
    """The verdict of each model that was ever checked."""
    table = report.tables.get(TABLE, pd.DataFrame(columns=COLUMNS))
    return {str(model): Gate(rows, False).verdict for model, rows in table.groupby("model", observed=True)}
