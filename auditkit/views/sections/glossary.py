"""The terms that a report uses, for a reader who is no specialist."""

from collections.abc import Iterator

from auditkit.core.conditions import CLEAN, NOT_ATTACKS
from auditkit.report import Report
from auditkit.report.blocks import SUCCESS
from auditkit.tasks import Metric
from auditkit.views import wording
from auditkit.views.panel import Panel
from auditkit.views.queries import ask
from auditkit.views.view import View

READING = {
    "95% interval": "The range in which the true value probably lies, for other people like those tested. Few "
    "people make it wide, however many images each has.",
    "Points (pts)": "A difference between two percentages: from 20% to 25% is 5 points.",
    "Check": "A limit that was set for this model. It passes only if the whole interval keeps to the limit, fails "
    "if the whole interval breaks it, and otherwise has too little evidence.",
    "Critical, warning, note": "How grave a finding is: act before the model is used, look into it, or know it.",
    "Provisional, unreliable": "Something may have distorted the value, often towards the optimistic. The reason "
    "stands beside it.",
    "Too little evidence, thin": "Too few people stand behind the value for its interval to be trusted.",
    "Worse, better": "A difference too large to be chance, even though an audit makes many comparisons. One whose "
    "interval only just leaves out zero may not earn the word.",
    "Trivial model": "What one scores without looking at the image. A useful model is well clear of it.",
    "Clean": "The images as they were given, with nothing done to them.",
    "Fingerprint": "A code that changes if the model or the data does, to tell what was audited.",
}
GROUPS = {
    "Attribute, group": "Something that the data records about a face, such as glasses, and the faces that share "
    "one value of it.",
    "Measured trait": "Something measured from the pixels, such as exposure. It says nothing of who a person is.",
    "Gap": "A group's result minus that of everyone else, or a dataset's minus that of the reference.",
    "Reference": "The dataset with which the others are compared.",
    "Class mix": "Groups can differ only because one has more of the harder cases. Such a gap is not counted.",
    "Weak region": "Faces that look alike and on which the model errs more. It is found on some people and "
    "confirmed on others.",
    "Max ÷ geomean, Gini": "How unevenly the groups fare. If all fare alike, the first is 1 and the second 0.",
    "No. 1, no. 2 …": "Stands for a person, or for text that may name one. A number means the same throughout.",
    "Leakage": "People or images that are in both the test and the training data, which makes results too good.",
    "Training coverage": "How many faces like these the training data holds.",
    "Saliency": "A map of the pixels that move the model's answer most.",
}
THRESHOLDS = {
    "Threshold": "The score at which the model's answer changes. Moving it trades one error for the other.",
    "DET curve": "Detection error trade-off: the two errors against each other, over every threshold.",
}
ODDS = {"Equalised odds": "The wider of the groups' gaps in misses and in false alarms."}
MATCHING = {
    "Gallery, probe": "The enrolled image of each person, and a new image that is compared with those.",
    "Mate, impostor": "The probe's own person in the gallery, and anyone else.",
}
ALARMS = {
    "Alarm rule": "What turns the model's answers on single frames into a warning, such as “drowsy for 1 s”.",
    "PERCLOS": "The share of a recent stretch of time in which the driver looked drowsy.",
    "Clip": "One unbroken recording of one driver.",
    "Episode": "A stretch that is labelled drowsy for long enough to need a warning. A blink is usually too short.",
    "Detected, missed": "Whether the alarm was on in an episode, or in the short grace after it.",
    "Alert time": "All the time outside the episodes and their grace.",
    "False alarm": "The alarm coming on in alert time. The false alarm rate is another thing: it counts frames.",
    "Random alarm": "One that does in episodes just what it does in alert time. A useful alarm misses far fewer.",
    "Sensitivity": "The share of a participant's episodes that are detected.",
    "Closure, deadline": "An episode of at least some length, and the time from its start by which to warn.",
    "Exploratory": "Tried after seeing the results, so likely to look better here than on new data.",
}
CORRUPTIONS = {
    "Condition, corruption": "A simulated fault of light or camera, such as darkness or blur.",
    "Severity": "How strong a corruption is, from 1, mild, to 5.",
}
ATTACKS = {
    "Attack": "A small change to an image, worked out to make the model err. FGSM, PGD, APGD and Square are ways "
    "to find one.",
    "Budget, L∞, L2": "How much an attack may change. At an L∞ budget of 4/255, no pixel moves by more than 4 of "
    "its 255 steps, which is hard to see. L2 limits the change's total size.",
    "Worst case": "An image counts as an error if any of the attacks broke it.",
    "Gradients": "How the model's answer moves with each pixel. An attack without them is much weaker.",
}
# By name, led by the task's where two tasks give one name different meanings.
METRICS = {
    "keypoints auc": "1 if every face is exact, falling to 0 as the errors near the limit of failure.",
    "accuracy": "The share of images that the model gets right.",
    "balanced_accuracy": "The mean of the accuracies on drowsy and on alert images, however many there are of each.",
    "miss_rate": "The share of drowsy images that the model calls alert, or in which it finds no face.",
    "false_alarm_rate": "The share of alert images that the model gets wrong.",
    "auc": "The chance that a drowsy image scores above an alert one: 0.5 is guessing, and 1 is perfect.",
    "precision": "The share of the images called drowsy that are.",
    "f1": "One number that is high only if precision is high and misses are few.",
    "calibration_error": "How far the model's stated probabilities lie from how often it is right.",
    "no_face_rate": "The share of images for which the model gives no answer.",
    "episode_miss_rate": "The share of episodes for which no alarm came.",
    "false_alarms_per_hour": "How often the alarm comes on in an hour of alert time.",
    "false_alarm_time": "It exposes an alarm that never stops, which counts as only one false alarm.",
    "delay": "The time from an episode's start to the alarm. Missed episodes have none, so read both.",
    "delay_p50": "The delay within which half of the detected episodes get their alarm.",
    "delay_p90": "The delay within which nine in ten detected episodes get their alarm.",
    "alarms_per_hour": "How often the alarm comes on, rightly or not.",
    "no_face_time": "The share of time in which the model gives no answer, and so cannot warn.",
    "nme": "NME: the mean distance from a predicted point to the true one, as a share of the face's size, such as "
    "the distance between the eyes.",
    "rmse": "RMSE: the typical distance from a predicted point to the true one, with large misses counting more.",
    "failure_rate": "The share of images on which the model's error is beyond the task's limit.",
    "rank1": "The share of probes whose best match is the right person.",
    "rank5": "The share of probes whose five best matches include the right person.",
    "fmr": "FMR: the share of comparisons between two different people that are accepted as a match.",
    "fnmr": "The share of enrolled people's attempts that are turned away, also where no face is found. Without "
    "those, it is the false non-match rate (FNMR).",
    "eer": "EER: the error at the threshold where false matches and false rejections are equally common.",
    "impersonation_rate": "The share of probes that match at least one other person in the gallery.",
    "pair_accuracy": "The share of listed pairs that are rightly called the same person or two people.",
    "success_rate": "Of the images that were right when clean, the share that an attack makes wrong.",
}


def _meaning(report: Report, metric: Metric) -> str:
    if any(metric.name == own.name for task in report.tasks.values() for own in task.user_metrics):
        meaning = "Defined for this audit: the mean of a score for each image."
    else:
        meaning = METRICS.get(f"{report.task.name} {metric.name}") or METRICS.get(metric.name, "")
    return f"{meaning} {wording.capital(wording.direction(metric))}.".strip()


def terms(report: Report, view: View) -> Iterator[Panel]:
    kinds = set(report.conditions["kind"])
    attacked = not kinds <= set(NOT_ATTACKS)
    names = [row["metric"] for row in ask(report, "metrics", condition=CLEAN)]
    names += [
        name for name in report.tables.get("checks", {}).get("metric", []) if name in report.definitions
    ]
    metrics = [
        report.definitions[name] for name in dict.fromkeys([*names, *([SUCCESS.name] if attacked else [])])
    ]
    measures = {wording.titled(metric): _meaning(report, metric) for metric in metrics}
    if report.task.trade_off_metrics:
        measures |= THRESHOLDS | (ODDS if "miss_rate" in names else {})
    parts = {
        "Reading a result": READING,
        "What is measured": measures | (MATCHING if "rank1" in names or "fmr" in names else {}),
        "Alarms": ALARMS if any(block.trials.alarms is not None for block in report.blocks) else {},
        "Who is compared": GROUPS,
        "What is done to the images": (CORRUPTIONS if "corruption" in kinds else {})
        | (ATTACKS if attacked else {}),
    }
    for title, facts in parts.items():
        if facts:
            yield Panel(title, body="facts", facts={"facts": facts}, style="half terms")
