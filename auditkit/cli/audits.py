"""The commands that run a model."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from auditkit.cli.options import Baseline, FirstRun, Json, Junit, Markdown, Page, Progress, Saved
from auditkit.cli.outputs import Outputs, check_outputs, write_text
from auditkit.cli.redaction import Redactor, redacting
from auditkit.core.conditions import CLEAN
from auditkit.core.errors import InputError

if TYPE_CHECKING:
    from auditkit.cli.config import Config


def demo(
    out: Annotated[Path, Option(metavar="FOLDER", help="Where to write demo.audit and demo.html.")] = Path(
        "out"
    ),
    progress: Progress = None,
) -> None:
    """Train a small network on synthetic faces, and audit it."""
    from auditkit.cli.summary import finish, show_report
    from auditkit.demo import run_demo

    outputs = Outputs(out / "demo.audit", out / "demo.html")
    outputs.check([], gated=False)
    report = run_demo(progress=progress)
    outputs.write(report, None)
    show_report(report)
    finish(report, None, outputs)


def init(
    model: Annotated[
        str,
        Argument(help="A model file, module:function, a bundled model's name, or a table of predictions."),
    ],
    data: Annotated[list[Path], Argument(help="Folders or tables. The first is the reference.")],
    config: Annotated[Path, Option("-o", metavar="FILE", help="The file to write.")] = Path("audit.toml"),
    task: Annotated[
        str | None, Option(help="drowsiness, keypoints or recognition; by default, what the labels suggest.")
    ] = None,
    size: Annotated[
        tuple[int, int] | None,
        Option(metavar="HEIGHT WIDTH", help="The model's input, if its file does not say."),
    ] = None,
    classes: Annotated[
        list[str] | None,
        Option("--class", metavar="NAME=0|1", help="A class of the data that is alert or drowsy."),
    ] = None,
    pattern: Annotated[
        str | None, Option(help="What the data's paths say, as in '{subject}/{target}_*.png'.")
    ] = None,
    output: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="The model's output to read, or each output column of a table. A .toml file is taken as -o.",
        ),
    ] = None,
    progress: Progress = None,
) -> None:
    """Look at a model and its data, and write an audit.toml."""
    files = [name for name in output or [] if name.lower().endswith(".toml")]
    config, outputs = (
        Path(files[-1]) if files else config,
        [name for name in output or [] if name not in files],
    )
    if config.exists():
        raise InputError(f"{config} exists already; remove it, or name another file with -o.")
    check_outputs([config])
    from auditkit.cli.init import draft_config

    text, summary = draft_config(
        model,
        data,
        config,
        task=task,
        size=size,
        classes=classes or [],
        pattern=pattern,
        outputs=outputs,
        progress=progress,
    )
    write_text(config, text)
    print(summary)


def run(
    config: Annotated[Path, Argument(help="The audit to run.")] = Path("audit.toml"),
    output: Saved = None,
    html: Page = None,
    baseline: Baseline = None,
    junit: Junit = None,
    json: Json = None,
    markdown: Markdown = None,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    resume: Annotated[bool, Option(help="Keep finished work on disk, and go on from it if stopped.")] = True,
    progress: Progress = None,
    model: Annotated[
        Path | None,
        Option(metavar="FILE", help="Audit this model file, such as an export, in place of the file's."),
    ] = None,
    tag: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Keep this with the report, as in version=1.2. May be repeated."),
    ] = None,
    first_run: FirstRun = False,
) -> None:
    """Run the audit that a TOML file describes, and its checks."""
    from auditkit.cli.config import read_config

    settings = read_config(config, Outputs(output, html, junit, json, markdown), model)
    baseline, tags = baseline or settings.baseline, _tags(tag or [])
    settings.outputs.check([config, baseline], gated=bool(settings.checks))
    shows_names = settings.sections["run"].get("faces") == "original"
    with redacting(None if shows_names else Redactor(settings.inputs, settings.datasets)):
        _run(settings, baseline, cluster, resume, progress, tags, first_run)


def _tags(given: list[str]) -> dict[str, str]:
    tags: dict[str, str] = {}
    for text in given:
        name, _, value = text.partition("=")
        if not name or not value or name in tags:  # an unset variable in a CI script leaves no value
            raise InputError(
                f"Found --tag {text}; give each tag once, with a value, as in --tag version=1.2."
            )
        tags[name] = value
    return tags


def _run(
    settings: "Config",
    baseline: Path | None,
    cluster: str | None,
    resume: bool,
    progress: bool | None,
    tags: dict[str, str],
    first_run: bool,
) -> None:
    from auditkit import checks
    from auditkit.auditor.logs import LogPlan
    from auditkit.checks.limits import listed
    from auditkit.cli.build import auditor_of, run_options
    from auditkit.cli.config import CONFIRM
    from auditkit.cli.summary import finish, show_report
    from auditkit.cli.validation import validate_checks
    from auditkit.cli.work import cluster_at, run_resumable, work_folder

    auditor = auditor_of(settings)
    options = run_options(settings, auditor.task)
    check_outputs(settings.outputs.paths.values(), settings.inputs)
    audit = auditor.plan(**options | {"tags": options.get("tags", {}) | tags})
    if not isinstance(audit, LogPlan) and any(
        listed(check.condition) != [CLEAN] for check in settings.checks
    ):
        audit = replace(audit, may_cut=frozenset())  # a check asks for its conditions by name
    before = validate_checks(settings, audit, baseline, first_run) if settings.checks else None
    if settings.guesses:
        echo(
            f"Note: the results rest on {settings.guesses} guessed settings, marked {CONFIRM} in {settings.path}.",
            err=True,
        )
    with (
        cluster_at(cluster, settings.path.parent) if cluster else nullcontext() as executor,
        work_folder(settings.report) if resume else nullcontext() as folder,
    ):
        report = run_resumable(audit, folder, executor=executor, progress=progress)
        del auditor, options, audit  # a long log's outputs are in the report now
        gate = None
        if settings.checks:
            gate = checks.check(report, settings.checks, baseline=before, first_run=first_run)
            gate.keep_with(report)
        settings.outputs.write(report, gate)
    show_report(report)
    finish(report, gate, settings.outputs)


COMMANDS = [demo, init, run]
