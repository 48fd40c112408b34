"""The command that chooses a threshold."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import auditkit
from auditkit.core.conditions import CLEAN
from auditkit.core.errors import InputError

if TYPE_CHECKING:
    from auditkit.report.threshold_choice import ThresholdChoice


def threshold(
    report: Annotated[Path, Argument(help="A saved report.")],
    limit: Annotated[
        str,
        Argument(
            metavar="ERROR=LIMIT",
            help="Such as miss_rate=5%, false_alarm_rate=0.01, fmr=0.1%, fnmr=5%, episode_miss_rate=10% or "
            "false_alarms_per_hour=1.",
        ),
    ],
    by: Annotated[
        str | None, Option(metavar="ATTRIBUTE", help="Give the costs of its groups; by default, of all.")
    ] = None,
    dataset: Annotated[
        str | None, Option(metavar="NAME", help="The dataset that chooses; by default, the reference.")
    ] = None,
    condition: Annotated[str, Option(metavar="NAME", help="Choose under this corruption.")] = CLEAN,
    level: Annotated[float | None, Option(metavar="SEVERITY", help="That corruption's severity.")] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="One model of a comparison; by default, the last.")
    ] = None,
) -> None:
    """Choose a threshold for a limit on one error, and show what it costs each group."""
    from auditkit.checks import FAIL, PASS, UNPROVEN
    from auditkit.checks.settings import arguments
    from auditkit.cli.summary import EXIT_CODES, STYLES, console
    from auditkit.report.threshold_choice import TooFewPeopleError, UnreachableLimitError

    name, equals, number = limit.partition("=")
    if not equals:
        raise InputError(f"Found the limit {limit!r}; write it as miss_rate=0.05, or as fmr=0.1%.")
    limits, opened = arguments({name: number}, {name: float}), auditkit.load_report(report)
    try:
        choice = opened.choose_threshold(
            by=by, model=model, dataset=dataset, condition=condition, level=level, **limits
        )
    except (UnreachableLimitError, TooFewPeopleError) as error:
        verdict, answer = FAIL if isinstance(error, UnreachableLimitError) else UNPROVEN, str(error)
    else:
        _show_costs(opened, choice)
        verdict = PASS if choice.reliable else UNPROVEN
        answer = f"{choice}\nTo use it, write threshold = {choice.threshold!r} under [task]."
        if over := int(choice.costs["over_limit"].sum()):
            answer += (
                f"\nThe limit is for {choice.dataset} as a whole; rows over it are marked, {over} in all."
            )
    console().print(f"\n{answer}", style=STYLES[verdict], soft_wrap=True)
    raise typer.Exit(EXIT_CODES[verdict])


def _show_costs(report: "auditkit.Report", choice: "ThresholdChoice") -> None:
    from auditkit.cli.summary import may_name, show_rows

    def cells(row: dict[Any, Any]) -> list[str]:
        metric, by = report.definitions[row["metric"]], row["by"]
        label = row["group"] if may_name(report) else report.pseudonyms.label(by, row["group"])
        notes = {"over the limit": row["over_limit"], "provisional": not row["reliable"]}
        return [
            f"{row['dataset']}, {by} = {label}" if by else row["dataset"],
            *(metric.text(row[name]) for name in ("audited", "value")),
            f"{metric.text(row['low'])} to {metric.text(row['high'])}",
            f"{row['subjects']:,}",
            ", ".join(note for note, applies in notes.items() if applies),
        ]

    for name, rows in choice.costs.groupby("metric", sort=False):
        title = f"The {report.definitions[str(name)].label}, on people who did not choose the threshold"
        header = ["", "as audited", "chosen", "95% interval", "people", ""]
        show_rows(map(cells, rows.to_dict("records")), title, header)
