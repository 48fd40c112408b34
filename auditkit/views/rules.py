"""The alarm rule and threshold that a view asks for, and the rule as an address holds it."""

from dataclasses import astuple

from auditkit.alarms.rules import Perclos, Rule, Sustained
from auditkit.core.conditions import CLEAN
from auditkit.report import Report
from auditkit.report.alarm_events import alarms_of
from auditkit.views.queries import block, cached
from auditkit.views.view import condition_key

KINDS: dict[str, type[Sustained | Perclos]] = {"sustained": Sustained, "perclos": Perclos}
USUAL: tuple[Sustained | Perclos, ...] = (
    *(Sustained(seconds) for seconds in (0, 0.5, 1, 2, 3)),
    Perclos(10, 0.3),
    Perclos(60, 0.15),
)
IN_A_PAGE = (Sustained(0), Sustained(1), Sustained(2), Perclos(60, 0.15))


def rule_text(rule: Sustained | Perclos) -> str:
    """Its kind, then its fields in order, as in "perclos,60,0.15"."""
    return ",".join([type(rule).__name__.lower(), *(f"{value:.15g}" for value in astuple(rule))])


def parsed_rule(text: str) -> Sustained | Perclos | None:
    """None for text that is no rule, as an old or mistyped address may hold."""
    kind, *numbers = text.split(",")
    try:
        return KINDS[kind](*map(float, numbers))
    except (KeyError, TypeError, ValueError):
        return None


@cached
def timed_conditions(report: Report, model: str, dataset: str) -> list[str]:
    """The conditions under which whole clips were scored, so that an alarm can run."""
    return [
        condition_key(each.condition, each.level)
        for each in report.blocks
        if (each.model, each.dataset) == (model, dataset) and each.trials.alarms is not None
    ]


def audited_rule(report: Report, model: str, dataset: str) -> Rule:
    return alarms_of(block(report, model=model, dataset=dataset, condition=CLEAN)).trace.rule


def rule_name(rule: Rule) -> str:
    if rule == Sustained(0):
        return "each drowsy decision"
    return str(rule) if isinstance(rule, Sustained | Perclos) else f"your rule {rule}"
