"""The conditions that were run on a dataset, by their key in a view."""

from auditkit.core.conditions import CLEAN, Condition
from auditkit.report import Report
from auditkit.report.schema import records
from auditkit.views.queries import Row, cached, part
from auditkit.views.view import View, condition_key

ALARMS, ATTACKS, CONDITIONS, THRESHOLD = "alarms", "attacks", "conditions", "threshold"


def _caveat(condition: Condition, ran: list[Condition]) -> str:
    """Why a result under this condition must not be read like the others, in a word or two."""
    if not condition.is_attack:
        return "" if condition.headline else "hides the evidence"
    behind = [each for each in condition.attacks_behind(ran) if each is condition or each.kind != "aimed"]
    if any(each.can_show_robustness for each in behind):
        return ""
    return "indirect" if any(each.white_box for each in behind) else "no gradients"


@cached
def conditions(report: Report, model: str, dataset: str, section: str = "") -> dict[str, Row]:
    """The rows of `Report.conditions` that a section is about, each with its `caveat`, by their key in a view."""
    rows = records(part(report, "conditions", model, dataset))
    ran = report.conditions_of(model, dataset)
    homes = {CLEAN: "", "corruption": CONDITIONS}
    return {
        condition_key(row["condition"], row["level"]): row | {"caveat": _caveat(Condition.from_row(row), ran)}
        for row in rows
        if section not in (ATTACKS, CONDITIONS) or homes.get(row["kind"], ATTACKS) == section
    }


def levels_of(report: Report, view: View, name: str) -> dict[float, Row]:
    """One condition at each of its levels."""
    return {
        row["level"]: row for row in conditions(report, **view.where).values() if row["condition"] == name
    }


def condition_of(report: Report, view: View) -> Row:
    return conditions(report, view.model, view.dataset)[view.condition]


@cached
def notable(report: Report, model: str, dataset: str, section: str = "") -> list[str]:
    """The conditions that findings name, most severe first; failing those, the one with most errors."""
    known = conditions(report, model, dataset, section)
    ranked = sorted(report.findings, key=lambda finding: finding.kind not in ("corruption", "attack"))
    named = (
        condition_key(keys["condition"], keys["level"])
        for keys in (finding.keys for finding in ranked)
        if (keys.get("model"), keys.get("dataset")) == (model, dataset)
        and {"condition", "level"} <= keys.keys()
    )
    found = [key for key in dict.fromkeys(named) if key in known and known[key]["kind"] != CLEAN]
    if found:
        return sorted(found, key=lambda key: known[key]["kind"] == "noise")
    errors = {
        condition_key(each.condition, each.level): each.trials["error"].mean()
        for each in report.blocks
        if (each.model, each.dataset) == (model, dataset)
    }
    return sorted(known, key=lambda key: (known[key]["headline"], errors[key]))[-1:]
