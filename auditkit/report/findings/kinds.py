"""What every finding of one kind has in common: its stage, its evidence, and its words unless it has its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from auditkit.report.evidence import Quantity, group_text, locate
from auditkit.report.finding import Finding, Stage
from auditkit.report.results import Results


@dataclass(frozen=True)
class Kind:
    stage: Stage
    title: str
    next_step: str = ""
    quantity: Quantity = Quantity.NOTE


_AUDIT_AGAIN = "Correct the set-up and audit again, before you rely on any other figure."
KINDS = {
    "setup": Kind(Stage.SETUP, "The model's outputs seem to be misread", _AUDIT_AGAIN),
    "offset": Kind(Stage.SETUP, "Every point is shifted the same way", _AUDIT_AGAIN),
    "model": Kind(Stage.SETUP, "The model may be set up wrongly", _AUDIT_AGAIN),
    "unsteady model": Kind(
        Stage.SETUP,
        "The model's answers change from run to run",
        "Switch off dropout and other random steps, and audit again.",
    ),
    "aspect ratio": Kind(
        Stage.SETUP, "Images are stretched", "Resize the images as in training, and audit again."
    ),
    "leakage": Kind(
        Stage.SETUP,
        "The test data overlaps the training data",
        "Audit on people and images that the model was not trained on.",
        Quantity.LEAKAGE,
    ),
    "tainted group": Kind(
        Stage.SETUP,
        "Part of the test data is leaked or damaged",
        "Replace those images, and audit again.",
        Quantity.LEAKAGE,
    ),
    "headline": Kind(Stage.CLEAN, "Overall result", quantity=Quantity.VALUE),
    "baseline": Kind(
        Stage.CLEAN,
        "No better than a trivial model",
        "Check that the images are cropped and scaled as in training. If they are, do not use this model here.",
        Quantity.VALUE,
    ),
    "no face": Kind(
        Stage.CLEAN,
        "Faces are not found",
        "Look at those images, and improve the face detector or the camera's view.",
        Quantity.VALUE,
    ),
    "error rate": Kind(Stage.CLEAN, "Frequent errors", quantity=Quantity.VALUE),
    "rare class": Kind(Stage.CLEAN, "Frequent errors in a rare class", quantity=Quantity.VALUE),
    "model gap": Kind(Stage.CLEAN, "A change from the first model", quantity=Quantity.REGRESSION),
    "dataset gap": Kind(Stage.CLEAN, "A gap between datasets", quantity=Quantity.GAP),
    "group gap": Kind(Stage.CLEAN, "A gap between groups", quantity=Quantity.GAP),
    "weak region": Kind(Stage.CLEAN, "More errors on one kind of face", quantity=Quantity.REGION),
    "outlier": Kind(Stage.CLEAN, "A few images are far off", quantity=Quantity.VALUE),
    "corruption": Kind(Stage.CONDITION, "A condition does harm", quantity=Quantity.VALUE),
    "widened gap": Kind(Stage.CONDITION, "A condition widens a gap", quantity=Quantity.GAP),
    "attack": Kind(
        Stage.ATTACK,
        "Small deliberate changes fool the model",
        "If an attacker can reach the images, protect the camera's feed or train against this attack.",
        Quantity.VALUE,
    ),
    "unreliable attack": Kind(
        Stage.ATTACK, "Attack results are too optimistic", "Do not take these attacks as proof of robustness."
    ),
    "guessed mask": Kind(Stage.ATTACK, "The attack guessed where the eyes are", "Give the mask as a box."),
    "class mix": Kind(
        Stage.LIMITS, "A gap comes from the mix of classes", "Read the balanced accuracy.", Quantity.GAP
    ),
    "thin group": Kind(
        Stage.LIMITS, "Too few people to judge a group", "Add people of that group.", Quantity.VALUE
    ),
    "missing class": Kind(
        Stage.LIMITS, "A group lacks one class", "Add images of that class to the group.", Quantity.VALUE
    ),
    "coverage": Kind(
        Stage.LIMITS,
        "Some faces are unlike the training data",
        "Add such faces to the training data.",
        Quantity.COVERAGE,
    ),
    "no subjects": Kind(Stage.LIMITS, "The people are not identified", "Give each image's subject."),
    "damaged": Kind(Stage.LIMITS, "Some images are damaged", "Replace those files."),
    "unscored": Kind(Stage.LIMITS, "Some images could not be scored", "Complete their labels."),
    "skipped": Kind(Stage.LIMITS, "Not examined", "Do not read silence on this as a pass."),
    "hidden evidence": Kind(Stage.LIMITS, "Conditions that hide what the model needs"),
    "copies": Kind(Stage.LIMITS, "Some images are copies"),
    "reader": Kind(Stage.LIMITS, "A note on the files"),
    "renamed": Kind(Stage.LIMITS, "An attribute was renamed"),
    "collect": Kind(Stage.LIMITS, "What to label next"),
}
OTHER = Kind(Stage.SETUP, "The set-up is in doubt", _AUDIT_AGAIN)  # of a caveat whose kind is not listed


def completed(report: Results, finding: Finding) -> Finding:
    """The finding with its stage and evidence, which follow from its kind and keys, and any words that it lacks."""
    keys, default_title = finding.keys, finding.kind.capitalize()
    kind = KINDS.get(finding.kind, Kind(Stage.LIMITS, default_title) if finding.severity == "note" else OTHER)
    names = ("model", "dataset", "condition", "level", "metric", "region")
    view = {name: keys[name] for name in names if name in keys}
    if keys.get("by"):
        view |= {"by": (keys["by"],), "group": group_text([keys["group"]]) if "group" in keys else ""}
    if kind.quantity == Quantity.REGRESSION:
        view["baseline"] = report.models[0]
    title = kind.title if finding.title == default_title else finding.title
    next_step = finding.next_step or kind.next_step
    evidence = locate(report, kind.quantity, **view)
    perturbed = {"conditions": Stage.CONDITION, "attacks": Stage.ATTACK}
    under = (
        locate(report, Quantity.VALUE, **view).section if kind.stage in (Stage.CLEAN, Stage.CONDITION) else ""
    )
    return finding.but(
        title=title,
        anonymous_title=title,
        next_step=next_step,
        anonymous_next_step=next_step,
        evidence=evidence,
        stage=perturbed.get(under, kind.stage),
    )


def restored(report: Results, record: Mapping[str, Any]) -> Finding:
    """A stored finding. One of format 1 has no title, stage or evidence, and takes those of its kind."""
    finding = Finding.from_record(record)
    return finding if "evidence" in record else completed(report, finding)
