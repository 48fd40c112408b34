"""Why a figure whose interval meets its limit may still not pass."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from auditkit.checks.limits import Check
from auditkit.checks.places import Place
from auditkit.report import Report
from auditkit.report.blocks import CLEAN, NOT_ATTACKS, Block
from auditkit.tasks import Metric, ScoreTable


def weak_attack(place: Place, ran: pd.DataFrame, checked: Collection[str]) -> Iterator[str]:
    """An attack that lacks the model's gradients or ignores the truth can show a weakness, but not its absence.

    `checked` are the conditions of the same check, of which a strong attack speaks for a weak one.
    """
    if place.kind in NOT_ATTACKS:
        return
    alike = ran[(ran["norm"] == place.norm) & np.isclose(ran["level"], place.level, atol=0)]
    strong = alike[alike["white_box"] & ~alike["kind"].isin(["indirect", "worst"])]
    # A worst case also lists the budgets that only its weaker members tried.
    members = strong["kind"] == "gradient"
    if place.kind != "worst":
        members = (members & strong["condition"].isin(checked)) | (strong["condition"] == place.condition)
    if not members.any():
        indirect = place.kind in ("worst", "indirect") and (alike["kind"] == "indirect").any()
        weak = "that does not aim at errors" if indirect else "without the model's gradients"
        yield f"an attack {weak} can show a weakness, but not that there is none"


def no_skill(part: Block, metric: Metric, own_value: bool) -> Iterator[str]:
    """A model that ignores the image meets many limits: one that calls every face drowsy misses none.

    An attack may leave less than chance of a good model, so there the same samples are judged when clean.
    """
    trials = part.trials if part.kind in NOT_ATTACKS else part.clean
    if not part.task.shows_skill(trials):
        yield f"the model is not shown to do better here than {part.task.trivial}"
    elif own_value and metric.baseline and not metric.beats_baseline(trials):
        yield f"the {metric.label} is not shown to be better here than that of {part.task.trivial}"


def calibrated(clean: Block, part: Block, metric: Metric, reference: str) -> Iterator[str]:
    """The threshold is chosen to meet one metric on the reference data, where any model then meets it."""
    whole = part.kind == CLEAN and len(part.trials) == len(clean.trials)
    if whole and part.dataset == reference and metric.name == part.task.calibrated_metric():
        yield (
            f"the threshold was chosen on this data to give this {metric.label}; "
            "give threshold=, or check it on another dataset"
        )


def set_up(clean: Block) -> Iterator[str]:
    """A model that is read in the wrong way may still meet a limit, as by calling every face drowsy."""
    if clean.task.doubts(clean.trials):
        yield "a finding doubts that the model's outputs are read rightly on this dataset"


def one_class(trials: ScoreTable) -> Iterator[str]:
    """A model that always gives one answer looks perfect on one class."""
    if "target" in trials.columns and len(np.unique(trials["target"])) == 1:
        yield "all of these samples are of one class"


def faces_left_out(check: Check, metric: Metric, sides: Sequence[ScoreTable]) -> Iterator[str]:
    """`sides` are the trials behind the figure, and those with which it is compared."""
    if metric.skips_no_face and check.max_no_face is None and any(side["no_face"].any() for side in sides):
        yield f"the {metric.label} leaves out samples in which no face was found; limit them with max_no_face"


def unsearched(report: Report, model: str, dataset: str) -> Iterator[str]:
    notes = report.tables["notes"]
    skipped = notes[(notes["model"] == model) & (notes["dataset"] == dataset) & (notes["kind"] == "skipped")]
    if any("weak regions" in text for text in skipped["text"]):
        yield "the search for weak regions did not cover this data"
