"""Names and numbers as a reader sees them."""

from collections.abc import Iterable, Sequence

import numpy as np

from auditkit.core.caveats import Code, caveats_in, has_caveat
from auditkit.core.conditions import CLEAN
from auditkit.report.finding import level_text
from auditkit.tasks import Metric
from auditkit.tasks.score_table import NO_FACE, decimals
from auditkit.views.queries import Row

THIN = "too little evidence"
CHANGES = {"broken": "broken", "mended": "fixed"}  # the values of `Report.changed_samples`, as shown


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def spaced(name: object) -> str:
    return str(name).replace("_", " ").replace("jpeg", "JPEG")


def counted(count: float, one: str, many: str = "") -> str:
    return f"{int(count):,} {one if count == 1 else many or one + 's'}"


def labelled(metric: Metric) -> str:
    """A metric's name, with its unit."""
    return f"{metric.label} ({metric.unit})" if metric.unit not in metric.label else metric.label


def titled(metric: Metric) -> str:
    return capital(labelled(metric))


def rival(metric: Metric) -> str:
    """What a metric's baseline is the result of."""
    return "random alarm" if metric.over_time else "trivial model"


def evidence(metric: Metric, row: Row) -> str:
    lost = f", no face in {NO_FACE.text(row['no_face'])}" if row.get("no_face") else ""
    return f"{counted(row['subjects'], 'person', 'people')}, {counted(row['n'], metric.counts)}{lost}"


def difference(row: Row) -> float:
    """Of a gap, or of a change from clean."""
    return row["difference" if "difference" in row else "absolute"]


def span(metric: Metric, row: Row) -> str:
    """An interval. An end that all but touches 0 or 100% is rounded outwards, to spare a row of nines."""
    low = 0 if abs(row["low"]) <= 1e-5 else row["low"]
    high = 1 if 0.9995 < row["high"] < 1 else row["high"]
    return f"{metric.text(low)} to {metric.text(high)}"


def signed(metric: Metric, difference: float) -> str:
    """A difference: of rates, in points."""
    if not np.isfinite(difference):
        return "unbounded"
    digits = 4 if abs(difference) < 0.01 else 3 if abs(difference) < 1 else min(2, decimals(difference))
    return (f"{100 * difference:+.1f}" if metric.percent else f"{difference:+.{digits}f}").replace("-", "−")


def with_unit(metric: Metric, difference: str) -> str:
    unit = "pts" if metric.percent else metric.unit
    return f"{difference} {unit}" if unit else difference


def change(metric: Metric, row: Row) -> tuple[str, str]:
    """The size and the interval of a gap, or of a change from clean."""
    size = with_unit(metric, signed(metric, difference(row)))
    return size, f"{signed(metric, row['low'])} to {signed(metric, row['high'])}"


def worsening(metric: Metric, row: Row) -> float:
    """A gap or a change, signed so that more is worse."""
    return difference(row) * (-1 if metric.higher_is_better else 1)


def direction(metric: Metric) -> str:
    return f"{'higher' if metric.higher_is_better else 'lower'} is better"


def better(metric: Metric) -> str:
    """The mark beside a scale."""
    return f"{'↑' if metric.higher_is_better else '↓'}\N{NO-BREAK SPACE}{direction(metric)}"


def level_name(row: Row) -> str:
    return level_text(row["level"], row["kind"], row["norm"])


def condition_name(row: Row) -> str:
    """From a row of `choices.conditions`."""
    if row["kind"] == CLEAN:
        return "Clean"
    return f"{capital(spaced(row['condition']))}, {level_name(row)}{caveat([row])}"


def caveat(levels: Sequence[Row]) -> str:
    """What must follow the name of a condition, given some of its levels."""
    found = dict.fromkeys(row["caveat"] for row in levels)
    words = " or ".join(filter(None, found))
    if not words:
        return ""
    return f" ({words} at some levels)" if "" in found else f" ({words})"


def has_few_people(row: Row) -> bool:
    return has_caveat(row, Code.FEW_PEOPLE)


def omits_undetected(row: Row) -> bool:
    """Whether a value leaves out so many faces that it may be optimistic."""
    return has_caveat(row, Code.UNDETECTED_FACES)


def flag(rows: Sequence[Row]) -> str:
    """What must follow the name of a line through these values."""
    return (
        "" if all(row["reliable"] for row in rows) else " (unreliable)" if unreliability(rows) else " (thin)"
    )


def unreliability(rows: Iterable[Row]) -> str:
    """Why these values are unreliable, apart from thin evidence, which each row shows for itself."""
    caveats = (each for row in rows for each in caveats_in(row))
    return "; ".join(dict.fromkeys(each.text for each in caveats if each.code != Code.FEW_PEOPLE))
