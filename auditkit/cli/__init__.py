"""The `auditkit` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import io
import sys

from auditkit.cli.app import app

__all__ = ["app", "main"]


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a letter that the terminal lacks must not cost the verdict
    # Imports make a million lasting objects, which the collector would walk again and again, and once more at exit.
    gc.set_threshold(100_000, 50, 100)
    atexit.register(gc.freeze)
    app(prog_name="auditkit")
