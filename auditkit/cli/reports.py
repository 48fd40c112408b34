"""The commands that read saved reports. None of them imports torch."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import auditkit
from auditkit.cli.options import Baseline, FirstRun, Json, Junit, Markdown, Page, Saved
from auditkit.cli.outputs import Outputs, check_outputs
from auditkit.cli.threshold import threshold
from auditkit.core.conditions import CLEAN
from auditkit.core.errors import InputError, unknown

Reports = Annotated[list[Path], Argument(metavar="REPORT...", help="Saved reports of one task.")]


def _load_reports(paths: list[Path]) -> "auditkit.Report":
    reports = [auditkit.load_report(path) for path in paths]
    return auditkit.compare(*reports) if len(reports) > 1 else reports[0]


def html(
    reports: Reports,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="By default, the report's name with .html."),
    ] = None,
    public: Annotated[
        list[str] | None, Option(metavar="ATTRIBUTE", help="Show its values as they are. May be repeated.")
    ] = None,
) -> None:
    """Write one HTML page that works offline."""
    if output is None and len(reports) > 1:
        raise InputError("Found several reports; name their page with -o FILE.")
    report = _load_reports(reports)
    path = output or reports[0].with_suffix(".html")
    Outputs(html=path).check(reports, gated=False)
    auditkit.write_html(report, path, public=public or [])
    print(f"Wrote {path}.")


def serve(
    reports: Reports,
    host: Annotated[str, Option(help="The address to listen on. The dashboard has no login.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on.")] = 8050,
    images: Annotated[
        list[str] | None,
        Option(
            metavar="[DATASET=]FOLDER", help="Show original images from this folder, or one for each dataset."
        ),
    ] = None,
) -> None:
    """Explore reports in the dashboard."""
    report = _load_reports(reports)
    folders = _image_folders(images or [], report.datasets)
    import auditkit_dash

    auditkit_dash.serve(report, host=host, port=port, images=folders)


def _image_folders(given: list[str], datasets: list[str]) -> Path | dict[str, Path] | None:
    if len(given) == 1 and ("=" not in given[0] or Path(given[0]).is_dir()):
        return Path(given[0]).expanduser()
    folders = {}
    for name, equals, folder in (each.partition("=") for each in given):
        if not equals:
            raise InputError(f"Found --images {name} among several; write each as DATASET=FOLDER.")
        if name not in datasets:
            raise unknown("dataset", name, datasets)
        folders[name] = Path(folder).expanduser()
    return folders or None


def check(
    report: Annotated[Path, Argument(help="A saved report, or an audit.toml, which names its own.")],
    config: Annotated[
        Path | None, Argument(help="A file with [checks]. Without one, the verdicts that the report holds.")
    ] = None,
    baseline: Baseline = None,
    junit: Junit = None,
    json: Json = None,
    markdown: Markdown = None,
    html: Page = None,
    output: Saved = None,
    first_run: FirstRun = False,
) -> None:
    """Check a saved report: pass, fail, or too little evidence."""
    from auditkit import checks
    from auditkit.cli.config import read_config
    from auditkit.cli.summary import finish

    if config is None and report.suffix == ".toml":
        config, report = report, read_config(report).report
    settings = read_config(config) if config else None
    if settings and not settings.checks:
        raise InputError(f"{config} has no [checks]; add one, such as accuracy = {{ at_least = 0.9 }}.")
    if (baseline or first_run) and not settings:
        option = "--baseline" if baseline else "--first-run"
        raise InputError(f"{option} needs the checks to judge again; give their file after the report.")
    baseline = baseline or (settings.baseline if settings else None)
    outputs = Outputs(output, html, junit, json, markdown)
    outputs.check([report, config, baseline], gated=True)
    opened = auditkit.load_report(report)
    if settings:
        checks.check(opened, settings.checks, baseline=baseline, first_run=first_run).keep_with(opened)
    if (gate := checks.kept_gate(opened)) is None:
        raise InputError(f"{report} was never checked; give a file with [checks] after it.")
    outputs.write(opened, gate)
    finish(opened, gate, outputs)


def compare(
    reports: Reports,
    output: Saved = None,
    html: Page = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="ATTRIBUTE", help="Compare within each of its groups. May be repeated."),
    ] = None,
    condition: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help='A corruption or attack, or "all", in place of "clean". May be repeated.'
        ),
    ] = None,
    changed: Annotated[
        Path | None, Option(metavar="FILE", help="List the samples that were broken or mended here, as CSV.")
    ] = None,
) -> None:
    """Compare models with the first, or follow one over its releases."""
    from auditkit.cli import trend
    from auditkit.cli.comparison import check_is_replaceable, show_model_gaps, write_changed_samples
    from auditkit.cli.summary import finish

    if len(reports) < 2:
        raise InputError("Found one report; give two or more to compare.")
    outputs = Outputs(output, html)
    outputs.check(reports, gated=False)
    if changed:
        check_outputs([changed, *outputs.paths.values()], reports)
        check_is_replaceable(changed)
    report = _load_reports(reports)
    conditions = None if "all" in (condition or []) else condition or [CLEAN]
    outputs.write(report, None)
    if report.are_releases:
        trend.show_releases(report)
    if report.are_releases and len(report.models) > 2:
        trend.show_trends(report, by or [], conditions)
    else:
        show_model_gaps(report, by or [], conditions)
    if changed:
        write_changed_samples(report, conditions, changed)
    finish(report, None, outputs)


COMMANDS = [html, serve, check, compare, threshold]
