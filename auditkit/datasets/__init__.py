"""Datasets, and the readers that make them from folders, tables and videos."""

from auditkit.datasets.classes import UnclearClassesError, drowsy_targets
from auditkit.datasets.dataset import BOX, Dataset
from auditkit.datasets.images import read_image
from auditkit.datasets.keys import match_keys
from auditkit.datasets.load import load_dataset
from auditkit.datasets.points import SCHEMES, PointScheme, point_scheme
from auditkit.datasets.predictions import Predictions
from auditkit.datasets.readers.registry import FORMATS, InferredFormat, Reader, detect_format, infer_format
from auditkit.datasets.tables.table import Table, read_table

__all__ = [
    "BOX",
    "FORMATS",
    "SCHEMES",
    "Dataset",
    "InferredFormat",
    "PointScheme",
    "Predictions",
    "Reader",
    "Table",
    "UnclearClassesError",
    "detect_format",
    "drowsy_targets",
    "infer_format",
    "load_dataset",
    "match_keys",
    "point_scheme",
    "read_image",
    "read_table",
]
