"""The `auditkit` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import io
import sys

from auditkit.cli.app import app

__all__ = ["app", "main"]


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a letter that the terminal lacks must not cost the verdict
    app(prog_name="auditkit")
