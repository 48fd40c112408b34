"""Findings on groups of which the audit can say little, so that silence about them is not taken for a pass."""

from collections.abc import Iterator

from auditkit import stats
from auditkit.core.conditions import CLEAN
from auditkit.report.finding import HIDES, Finding, Stage, among, on, quoting, with_interval
from auditkit.report.findings.gaps import LISTED, by_attribute, first_of_each, group_contrast, harms
from auditkit.report.findings.problems import Symptom
from auditkit.report.groups import group
from auditkit.report.results import Results
from auditkit.report.schema import Row

SETTLED = 0.2  # the width of a rate's interval at which a group can be judged
PLENTY = 30  # people, from whom a wide interval shows that they differ, not that they are few
TOO_FEW = "too few people"  # the one cause of all that these groups leave open
# The error rate of each true class, and what it is measured on.
CLASS_RATES = {
    "miss_rate": "drowsy images",
    "false_alarm_rate": "alert images",
    "fnmr": "mated probes",
    "fmr": "impostor pairs",
}


def thin_groups(report: Results, model: str) -> Iterator[Symptom]:
    """A group is thin if it has few people, or if either of its classes has."""
    headline = report.definitions[report.task.headline]
    lead = headline if headline.percent else next(each for each in report.task.metrics if each.percent)
    names = [lead.name, *(name for name in CLASS_RATES if name in report.definitions)]
    overall = report.metrics(model=model, condition=CLEAN, metric=names).to_dict("records")
    for by in report.attributes:
        rows = report.metrics(by, model=model, condition=CLEAN, metric=names).to_dict("records")
        gaps = harms(report, report.gaps(by, model=model, condition=CLEAN))
        for dataset in report.datasets:
            own = [row for row in rows if row["dataset"] == dataset]
            if len({row[by] for row in own}) < 2:
                continue
            rates = {
                row["metric"]: row["value"]
                for row in overall
                if row["dataset"] == dataset and row["metric"] in CLASS_RATES
            }
            yield from _lacking_a_class(report, by, own, list(rates))
            # A significant gap has a finding of its own. In one class's rate, it settles nothing of the other's.
            settled = {
                (gap[by], name)
                for gap in gaps
                if gap["dataset"] == dataset
                for name in (gap["metric"], None if lead.name in CLASS_RATES else lead.name)
            }
            unsettled = [row for row in own if row["subjects"] and (row[by], row["metric"]) not in settled]
            failing = [
                row for row in unsettled if row["metric"] in rates and _fails(row, rates[row["metric"]])
            ]
            yield from _failing(report, by, failing, rates)
            named = {row[by] for row in failing}
            thin = [row for row in unsettled if _is_thin(row) and row[by] not in named]
            yield from _too_little_evidence(report, by, thin)


def _is_thin(row: Row) -> bool:
    wide = row["high"] - row["low"] > SETTLED
    return row["subjects"] < stats.MIN_PEOPLE or (wide and row["subjects"] < PLENTY)


def _fails(row: Row, overall: float) -> bool:
    return row["value"] > overall and (row["value"] == 1 or row["value"] >= max(0.5, HIDES * overall))


def _keys(by: str, row: Row) -> Row:
    return {"dataset": row["dataset"], "metric": row["metric"], "by": by, "group": row[by]}


def _people(row: Row) -> str:
    return f"{row['subjects']} {'person' if row['subjects'] == 1 else 'people'}"


def _others(by: str, groups: list[Row]) -> str:
    count = len(groups) - 1
    return (
        f" The same holds for {count} other {'group' if count == 1 else 'groups'} by {by}." if count else ""
    )


def _more_people(by: str, row: Row) -> str:
    """The same advice whatever the interval, whose width among few people is mostly chance."""
    whose = f"{CLASS_RATES[row['metric']]} of " if row["metric"] in CLASS_RATES else ""
    needed = f"A test needs {stats.MIN_PEOPLE}, and a narrow interval"
    needed = needed if row["subjects"] < stats.MIN_PEOPLE else "A narrow interval needs"
    return f"Test on {whose}more people {among(by, row[by])}. {needed} about {PLENTY}."


def _lacking_a_class(report: Results, by: str, rows: list[Row], rates: list[str]) -> Iterator[Symptom]:
    for name in rates:
        measured = {row[by] for row in rows if row["metric"] == name}
        if lacking := [row for row in first_of_each(rows, by) if row[by] not in measured]:
            row = max(lacking, key=lambda row: row["n"])
            where = among(by, row[by])
            text = (
                f"On {row['dataset']}, there are no {CLASS_RATES[name]} {where}, so the "
                f"{report.definitions[name].label} there is unknown.{_others(by, lacking)}"
            )
            finding = Finding(
                text,
                "missing class",
                "warning",
                _keys(by, row),
                title=f"No {CLASS_RATES[name]} {where}{on(report, row['dataset'])}",
                next_step=f"Add {CLASS_RATES[name]} {where} to the test data.",
                provisional=True,
            )
            yield Symptom(finding, (TOO_FEW,))


def _failing(report: Results, by: str, rows: list[Row], rates: dict[str, float]) -> Iterator[Symptom]:
    """Groups in which most of a class is wrong, although no test confirms the gap."""
    worst = sorted(rows, key=lambda row: (-row["value"], -row["n"]))
    for row in worst[:LISTED]:
        metric, overall = report.definitions[row["metric"]], rates[row["metric"]]
        text = (
            f"On {row['dataset']}, {among(by, row[by])}, the {metric.label} is {with_interval(metric, row)}, "
            f"against {metric.text(overall)} for everyone. That rests on the {CLASS_RATES[metric.name]} of "
            f"{_people(row)}, which are too few to confirm a gap."
        )
        if len(worst) > LISTED:
            text += f" In all, {len(worst)} such rates by {by} are one half or more."
        finding = Finding(
            text,
            "thin group",
            "warning",
            _keys(by, row),
            weight=row["value"] - overall,
            title=f"Possibly a high {metric.label} {among(by, row[by])}{on(report, row['dataset'])}",
            next_step=_more_people(by, row),
            figure=quoting(metric, row)["figure"],
            stage=Stage.CLEAN,
            provisional=True,
        )
        contrast = group_contrast(report, row, group(report.samples, by))
        yield Symptom(finding, (by_attribute(report, row, by),), contrast)


def _too_little_evidence(report: Results, by: str, rows: list[Row]) -> Iterator[Symptom]:
    thinnest_first = sorted(
        rows, key=lambda row: (row["subjects"] >= stats.MIN_PEOPLE, row["low"] - row["high"])
    )
    groups = first_of_each(thinnest_first, by)
    for row in groups[:1]:
        metric = report.definitions[row["metric"]]
        whose = f"the {CLASS_RATES[metric.name]} of " if metric.name in CLASS_RATES else ""
        text = (
            f"On {row['dataset']}, there is too little evidence {among(by, row[by])}: with {whose}{_people(row)}, "
            f"the {metric.label} may be anywhere from {metric.text(row['low'])} to {metric.text(row['high'])}."
            f"{_others(by, groups)}"
        )
        finding = Finding(
            text,
            "thin group",
            "warning" if row["subjects"] < stats.MIN_PEOPLE else "note",
            _keys(by, row),
            title=f"Too few people {among(by, row[by])}{on(report, row['dataset'])}",
            next_step=_more_people(by, row),
            figure=quoting(metric, row)["figure"],
            provisional=True,
        )
        yield Symptom(finding, (TOO_FEW,))
