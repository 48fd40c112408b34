"""What an error is, for each kind of face model."""

from auditkit.tasks.declarations import Column, Distribution
from auditkit.tasks.drowsiness import Drowsiness, DrowsinessScorer
from auditkit.tasks.keypoints import Keypoints, KeypointsScorer
from auditkit.tasks.protocol import Clean, InputMap, Scorer, Scores
from auditkit.tasks.recognition import GalleryScorer, IdentityScorer, PairScorer, Recognition, trial_rows
from auditkit.tasks.records import TASKS, task_of, task_record
from auditkit.tasks.score_table import Metric, ScoreTable
from auditkit.tasks.task import Task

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
    "task_of",
    "task_record",
    "trial_rows",
]
