"""Why a figure whose interval meets its limit may still not pass."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from auditkit.checks.limits import Check
from auditkit.checks.places import Place
from auditkit.report import Report
from auditkit.report.blocks import NOT_ATTACKS, Block
from auditkit.tasks import Metric, Trials


def weak_attack(place: Place, ran: pd.DataFrame) -> Iterator[str]:
    """A search that lacks the model's gradients can show a weakness, but not that there is none."""
    if place.kind in NOT_ATTACKS:
        return
    alike = ran[(ran["norm"] == place.norm) & np.isclose(ran["level"], place.level, atol=0)]
    # A worst case also lists the budgets that only its weaker members tried.
    members = alike["kind"] == "gradient" if place.kind == "worst" else alike["condition"] == place.condition
    if not alike.loc[members, "white_box"].any():
        indirect = place.kind == "worst" and (alike["kind"] == "indirect").any()
        weak = "that does not aim at errors" if indirect else "without the model's gradients"
        yield f"an attack {weak} can show a weakness, but not that there is none"


def set_up(clean: Block) -> Iterator[str]:
    """A model that is read in the wrong way may still meet a limit, as by calling every face drowsy."""
    if clean.task.doubts(clean.trials):
        yield "a finding doubts that the model's outputs are read rightly on this dataset"


def one_class(metric: Metric, place: Place, trials: Trials) -> Iterator[str]:
    """A model that always gives one answer looks perfect on one class."""
    if "target" not in trials.columns or len(np.unique(trials["target"])) > 1:
        return
    if place.code is not None or metric.mixes_classes:
        yield "all of these samples are of one class"


def faces_left_out(check: Check, metric: Metric, sides: Sequence[Trials]) -> Iterator[str]:
    """`sides` are the trials behind the figure, and those with which it is compared."""
    if metric.skips_no_face and check.max_no_face is None and any(side["no_face"].any() for side in sides):
        yield f"the {metric.label} leaves out samples in which no face was found; limit them with max_no_face"


def unsearched(report: Report, model: str, dataset: str) -> Iterator[str]:
    notes = report.tables["notes"]
    skipped = notes[(notes["model"] == model) & (notes["dataset"] == dataset) & (notes["kind"] == "skipped")]
    if any("weak regions" in text for text in skipped["text"]):
        yield "the search for weak regions did not cover this data"
