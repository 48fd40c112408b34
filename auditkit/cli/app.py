"""The commands under one name, and the exit codes that they share."""

import errno
import traceback
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

import auditkit
from auditkit.cli import audits, reports, train
from auditkit.cli.redaction import Redactor, redacting
from auditkit.core.errors import InputError

BAD_INPUT, CRASH, INTERRUPTED = 2, 70, 130

app = typer.Typer(
    help="Audit a face model for fairness and robustness. Start with demo, or with init and then run.",
    epilog=f"Exit codes: 0 pass, 1 a check failed, {BAD_INPUT} bad input, 3 too little evidence, {CRASH} a crash.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Keep the codes of verdicts for verdicts: Python exits 1 on a crash, and a user's model may exit with any."""

    @wraps(command)
    def run(*arguments: Any, **options: Any) -> None:
        redactor = Redactor(_paths([*arguments, *options.values()]))
        try:
            with redacting(redactor):
                command(*arguments, **options)
        except typer.Exit:
            raise
        except (InputError, typer.BadParameter) as error:
            typer.echo(f"Error: {error}", err=True)
            raise typer.Exit(BAD_INPUT) from None
        except KeyboardInterrupt:
            raise typer.Exit(INTERRUPTED) from None
        except BaseException as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                typer.echo("Error: The disk is full; free some space, and give the command again.", err=True)
                raise typer.Exit(BAD_INPUT) from None
            typer.echo(
                redactor(f"{traceback.format_exc()}\nauditkit crashed, so there is no verdict."), err=True
            )
            raise typer.Exit(CRASH) from None

    return run


def _paths(values: Iterable[Any]) -> list[Path]:
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [item for item in items if isinstance(item, Path)]


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"auditkit {auditkit.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


_COMMANDS: list[Any] = [*audits.COMMANDS, *reports.COMMANDS, *train.COMMANDS]
for _command in _COMMANDS:
    app.command()(guarded(_command))
