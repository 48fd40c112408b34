"""Progress bars and notices, on the error stream."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

Advance = Callable[[float], None]
Track = Callable[[str, float], Advance]


def announce(text: str) -> None:
    """Shown with or without the bars."""
    print(text, file=sys.stderr, flush=True)


def shows_progress(shown: bool | None) -> bool:
    """With None, only on a terminal."""
    return Console(stderr=True).is_terminal if shown is None else shown


@contextmanager
def progress_bars(shown: bool | None) -> Iterator[Track]:
    """A function that starts a bar from its label and total. With None, bars show only on a terminal."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    hidden = not shows_progress(shown)
    with Progress(
        *columns, TimeRemainingColumn(elapsed_when_finished=True), console=console, disable=hidden
    ) as bars:
        # Shares that sum to the total can fall a rounding error short of it.
        yield lambda label, total: partial(bars.advance, bars.add_task(label, total=total * (1 - 1e-9)))
