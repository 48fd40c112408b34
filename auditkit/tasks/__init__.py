"""What an error is, for each kind of face model."""

from auditkit.tasks.declarations import Column, Distribution
from auditkit.tasks.drowsiness import Drowsiness, DrowsinessScorer
from auditkit.tasks.galleries import GalleryScorer, IdentityScorer, PairScorer, trial_rows
from auditkit.tasks.keypoints import Keypoints, KeypointsScorer
from auditkit.tasks.protocol import Clean, InputMap, Scorer, Scores, Task
from auditkit.tasks.recognition import Recognition
from auditkit.tasks.score_table import Metric, ScoreTable

TASKS: dict[str, type[Task]] = {task.name: task for task in (Drowsiness, Keypoints, Recognition)}

__all__ = [
    "TASKS",
    "Clean",
    "Column",
    "Distribution",
    "Drowsiness",
    "DrowsinessScorer",
    "GalleryScorer",
    "IdentityScorer",
    "InputMap",
    "Keypoints",
    "KeypointsScorer",
    "Metric",
    "PairScorer",
    "Recognition",
    "ScoreTable",
    "Scorer",
    "Scores",
    "Task",
    "trial_rows",
]
