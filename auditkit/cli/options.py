"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, TypeAlias

from typer import Option

Page: TypeAlias = Annotated[Path | None, Option(metavar="FILE", help="Write the HTML page here.")]
Junit: TypeAlias = Annotated[Path | None, Option(metavar="FILE", help="Write the verdicts as JUnit XML.")]
Json: TypeAlias = Annotated[Path | None, Option(metavar="FILE", help="Write the verdicts as JSON.")]
Markdown: TypeAlias = Annotated[
    Path | None, Option(metavar="FILE", help="Write a summary for a pull request.")
]
Saved: TypeAlias = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="Save the report here.")
]
Baseline: TypeAlias = Annotated[
    Path | None,
    Option(metavar="REPORT", help="The report from which max_regression and min_improvement are measured."),
]
FirstRun: TypeAlias = Annotated[
    bool, Option("--first-run", help="There is no baseline yet: waive the limits that need one.")
]
Progress: TypeAlias = Annotated[
    bool | None, Option(help="Show progress bars; by default, only on a terminal.", show_default=False)
]
