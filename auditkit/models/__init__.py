"""Any model as a function of pixels in [0, 1], and the preprocessing of its images."""

from auditkit.datasets.predictions import Predictions
from auditkit.models.aligners import Aligner, Eyes
from auditkit.models.crops import Box, Detector, LabelBox, Zoom
from auditkit.models.loading import import_object, load_model
from auditkit.models.model import Model, adapt
from auditkit.models.network import Network
from auditkit.models.preflight import preflight
from auditkit.models.preprocessing import Preprocessed, Preprocessing

__all__ = [
    "Aligner",
    "Box",
    "Detector",
    "Eyes",
    "LabelBox",
    "Model",
    "Network",
    "Predictions",
    "Preprocessed",
    "Preprocessing",
    "Zoom",
    "adapt",
    "import_object",
    "load_model",
    "preflight",
]
