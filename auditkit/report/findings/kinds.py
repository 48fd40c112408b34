"""What every finding of one kind has in common: its stage, its evidence, and its words unless it has its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from auditkit.core.conditions import CLEAN
from auditkit.report.evidence import Evidence, Quantity, group_text, locate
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
    "framing": Kind(
        Stage.SETUP,
        "The model expects another framing",
        "Crop the images as in training and as your product does, and audit again. `auditkit init` compares crops.",
    ),
    "label boxes": Kind(
        Stage.SETUP,
        "The crop is made from the labels",
        "For the product's own error, audit with its face detector as the crop.",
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
    "missing time": Kind(
        Stage.ALARM,
        "Part of the recordings' time is missing",
        "Keep a row for every frame, with an empty output where no face was found, and audit again.",
    ),
    "absent group": Kind(
        Stage.ALARM, "A required group is missing", "Record drivers of that group, and audit again."
    ),
    "alarm": Kind(Stage.ALARM, "The alarm's result", quantity=Quantity.VALUE),
    "missed episodes": Kind(Stage.ALARM, "The alarm misses episodes", quantity=Quantity.VALUE),
    "false alarms": Kind(Stage.ALARM, "Frequent false alarms", quantity=Quantity.VALUE),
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
    "threshold": Kind(Stage.CLEAN, "A poor threshold", quantity=Quantity.VALUE),
    "rare class": Kind(Stage.CLEAN, "Frequent errors in a rare class", quantity=Quantity.VALUE),
    "model gap": Kind(Stage.CHANGE, "A change from the first model", quantity=Quantity.REGRESSION),
    "no change": Kind(Stage.CLEAN, "No change is shown", quantity=Quantity.REGRESSION),
    "dataset gap": Kind(Stage.CLEAN, "A gap between datasets", quantity=Quantity.GAP),
    "group gap": Kind(Stage.CLEAN, "A gap between groups", quantity=Quantity.GAP),
    "weak region": Kind(Stage.CLEAN, "More errors on one kind of face", quantity=Quantity.REGION),
    "outlier": Kind(
        Stage.CLEAN,
        "A few images are far off",
        "Check the labels of those images, and whether the right face was found in them.",
        Quantity.VALUE,
    ),
    "corruption": Kind(Stage.CONDITION, "A condition does harm", quantity=Quantity.DROP),
    "widened gap": Kind(Stage.CONDITION, "A condition widens a gap", quantity=Quantity.GAP),
    "attack": Kind(
        Stage.ATTACK,
        "Small deliberate changes fool the model",
        "If an attacker can reach the images, protect the camera's feed or train against this attack.",
        Quantity.DROP,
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
    "skipped": Kind(Stage.LIMITS, "Left out of the audit", "Do not read silence on this as a pass."),
    "hidden evidence": Kind(Stage.LIMITS, "Conditions that hide what the model needs"),
    "copies": Kind(Stage.LIMITS, "Some images are copies"),
    "reader": Kind(Stage.LIMITS, "A note on the files"),
    "renamed": Kind(Stage.LIMITS, "An attribute was renamed"),
    "collect": Kind(Stage.LIMITS, "What to label next"),
}
OTHER = Kind(Stage.SETUP, "The set-up is in doubt", _AUDIT_AGAIN)  # of a caveat whose kind is not listed


def completed(report: Results, finding: Finding) -> Finding:
    """The finding with the evidence that its kind and keys give, and its kind's stage and words if it has none."""
    untitled = finding.kind.capitalize()
    unlisted = Kind(Stage.LIMITS, untitled) if finding.severity == "note" else OTHER
    kind = KINDS.get(finding.kind, unlisted)
    title = kind.title if finding.title == untitled else finding.title
    next_step = finding.next_step or kind.next_step
    evidence = evidence_for(report, kind.quantity, finding.keys)
    stage = min(kind.stage, finding.stage)
    metric = report.definitions.get(evidence.metric)
    if stage == Stage.CLEAN and metric and metric.over_time:
        stage = Stage.ALARM
    if kind.stage in (Stage.CLEAN, Stage.CONDITION) and evidence.condition != CLEAN:
        ran = report.conditions_of(evidence.model, evidence.dataset)
        attacked = any(each.is_attack for each in ran if each.name == evidence.condition)
        stage = Stage.ATTACK if attacked else Stage.CONDITION
    return finding.but(
        title=title,
        anonymous_title=title,
        next_step=next_step,
        anonymous_next_step=next_step,
        evidence=evidence,
        stage=stage,
    )


def evidence_for(report: Results, quantity: Quantity, keys: Mapping[str, Any]) -> Evidence:
    names = ("model", "dataset", "condition", "level", "metric", "region")
    view = {name: keys[name] for name in names if name in keys}
    if keys.get("by"):
        view |= {"by": (keys["by"],), "group": group_text([keys["group"]]) if "group" in keys else ""}
    if quantity == Quantity.REGRESSION:
        view["baseline"] = keys.get("baseline", report.models[0])
    return locate(report, quantity, **view)


def restored(report: Results, record: Mapping[str, Any]) -> Finding:
    """A stored finding. One of format 1 has no title, stage or evidence, and takes those of its kind."""
    finding = Finding.from_record(record)
    return finding if "evidence" in record else completed(report, finding)
