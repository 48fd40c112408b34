"""Face recognition: the task, its three protocols and its metrics."""

from auditkit.tasks.recognition.scorers import GalleryScorer, IdentityScorer, PairScorer, trial_rows
from auditkit.tasks.recognition.task import Recognition

__all__ = ["GalleryScorer", "IdentityScorer", "PairScorer", "Recognition", "trial_rows"]
