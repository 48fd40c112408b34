"""What a command prints when it is done, and the exit code of its verdict."""

import shlex
from collections.abc import Iterable, Sequence
from typing import NoReturn

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from auditkit.checks import FAIL, PASS, UNPROVEN, Gate
from auditkit.checks.gate import current_gate, evidence, shows_names
from auditkit.checks.summary import Summary, outline
from auditkit.cli.outputs import Outputs
from auditkit.core.conditions import CLEAN
from auditkit.report import Finding, Report
from auditkit.report.findings.episodes import leading_metrics
from auditkit.tasks import Metric

EXIT_CODES = {PASS: 0, FAIL: 1, UNPROVEN: 3}
STYLES = {"critical": "bold red", "warning": "yellow", FAIL: "bold red", UNPROVEN: "yellow", PASS: "green"}
FINDINGS = 8
WITH_NOTES = 5  # up to this many rows, notes follow the findings


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit 1 here, which means that a check failed."""
        self.quiet = True


def console() -> Console:
    return _Console(markup=False, highlight=False, emoji=False, width=min(Console().width, 120))


def may_name(report: Report) -> bool:
    """Output that is not a terminal is a log, which is shared like any other file of a CI run."""
    return console().is_terminal or shows_names(report)


def show_rows(rows: Iterable[Sequence[str]], title: str = "", header: Sequence[str] = ()) -> None:
    table = Table(*header, box=None, show_header=bool(header), header_style="dim", padding=(0, 0, 0, 2))
    for row in rows:
        table.add_row(Text(row[0], STYLES.get(row[0], "")), *map(Text, row[1:]))
    for column in table.columns:
        column.overflow = "fold"
    if table.rows:
        console().print(Text(f"\n{title}", "bold"), table)


def show_report(report: Report) -> None:
    """The metrics that lead on each dataset: an alarm's, and then the headline."""
    tables: dict[Metric, list[list[str]]] = {}
    for block in (block for block in report.blocks if block.kind == CLEAN):
        people = report.audits[block.model].datasets[block.dataset].subjects
        name = f"{block.model} on {block.dataset}" if len(report.models) > 1 else block.dataset
        for each in leading_metrics(block):
            metric = report.definitions[each.name]
            for row in report.metrics(**block.keys, metric=metric.name).to_dict("records"):
                value, low, high, trivial = (
                    metric.text(row[key]) for key in ("value", "low", "high", "baseline")
                )
                counts = f"{row['n']:,}", f"{people:,}" if people else "unknown"
                rival = [trivial] if metric.baseline or not metric.over_time else []
                tables.setdefault(metric, []).append([name, value, f"{low} to {high}", *rival, *counts])
    title = f"{', '.join(report.models)}: {report.task.name}"
    title += "".join(f", {name}={value}" for name, value in report.tags[report.models[-1]].items())
    for metric in sorted(tables, key=lambda metric: not metric.over_time):
        rival = ["trivial model"] if not metric.over_time else ["random alarm"] if metric.baseline else []
        counted = f"{metric.counts}s" if metric.over_time else "samples"
        show_rows(tables[metric], title, ["", metric.label, "95% interval", *rival, counted, "people"])
        title = ""


def _show_findings(findings: Sequence[Finding], title: str) -> None:
    if len(findings) > FINDINGS:
        title += f" (the first {FINDINGS} of {len(findings)})"
    rows = []
    for each in findings[:FINDINGS]:
        heading = f"{each.title} (provisional)" if each.provisional else each.title
        heading += f": {each.figure}" if each.figure else ""
        step = [f"Next: {each.next_step}"] if each.next_step else []
        rows.append([each.severity, each if each.is_minor else "\n".join([heading, each, *step])])
    show_rows(rows, title)


def _show_summary(summary: Summary) -> None:
    _show_findings(summary.setup, "Set-up")
    if gate := summary.gate:
        rows = ([each.verdict, "\n".join([gate.title(each), *evidence(each)])] for each in gate.checks)
        show_rows(rows, "Checks")
    # The tables above give the headlines and what did not change.
    notes = [each for each in summary.notes if not each.merged and each.kind not in ("headline", "no change")]
    room = max(WITH_NOTES - len(summary.findings), 0)
    _show_findings([*summary.findings, *notes[:room]], "Findings")


def finish(report: Report, gate: Gate | None, outputs: Outputs) -> NoReturn:
    """Show the summary and the files that were written, and exit with the verdict's code."""
    named = may_name(report)
    summary = outline(report.findings, gate and Gate(gate.table, named), names=named)
    _show_summary(summary)
    lines = [f"Wrote {', '.join(map(str, outputs.paths.values()))}."] if outputs.paths else []
    if outputs.report:
        lines.append(f"To open the dashboard: auditkit serve {shlex.quote(str(outputs.report))}")
    if lines:
        console().print("", *lines, sep="\n", soft_wrap=True)
    if gate:
        style = STYLES["warning" if summary.caution and gate.verdict == PASS else gate.verdict]
        console().print(
            "", *filter(None, [summary.caution, gate.headline]), sep="\n", style=style, soft_wrap=True
        )
    elif report.are_releases and (kept := current_gate(report)):
        line = f"\nThe latest release, {report.models[-1]}. {kept.headline}"
        console().print(line, style=STYLES[kept.verdict], soft_wrap=True)
    raise typer.Exit(EXIT_CODES[gate.verdict] if gate else 0)
