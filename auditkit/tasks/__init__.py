"""What an error is, for each kind of face model."""

from auditkit.tasks.drowsiness import Drowsiness, DrowsinessJudge
from auditkit.tasks.galleries import GalleryJudge, IdentityJudge, PairJudge, trial_rows
from auditkit.tasks.keypoints import Keypoints, KeypointsJudge
from auditkit.tasks.protocol import Clean, Frame, Judge, Scores, Task
from auditkit.tasks.recognition import Recognition
from auditkit.tasks.trials import Metric, Trials

TASKS: dict[str, type[Task]] = {task.name: task for task in (Drowsiness, Keypoints, Recognition)}

__all__ = [
    "TASKS",
    "Clean",
    "Drowsiness",
    "DrowsinessJudge",
    "Frame",
    "GalleryJudge",
    "IdentityJudge",
    "Judge",
    "Keypoints",
    "KeypointsJudge",
    "Metric",
    "PairJudge",
    "Recognition",
    "Scores",
    "Task",
    "Trials",
    "trial_rows",
]
