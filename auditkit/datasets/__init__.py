"""Datasets, and the readers that make them from folders, tables and videos."""

from auditkit.datasets.classes import drowsy_targets
from auditkit.datasets.dataset import BOX, Dataset
from auditkit.datasets.images import read_image
from auditkit.datasets.points import SCHEMES, PointScheme, point_scheme

__all__ = ["BOX", "SCHEMES", "Dataset", "PointScheme", "drowsy_targets", "point_scheme", "read_image"]
