"""The `auditkit` command. Each command imports what it needs when it runs, so that `--help` is quick."""

from auditkit.cli.app import app

__all__ = ["app", "main"]


def main() -> None:
    app(prog_name="auditkit")
