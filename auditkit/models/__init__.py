"""Any model as a function of pixels in [0, 1], and the preparation of its images."""

from auditkit.models.aligners import Aligner, Eyes
from auditkit.models.crops import Box, Detector
from auditkit.models.loading import import_object, load_model
from auditkit.models.model import Model, adapt
from auditkit.models.network import Network
from auditkit.models.predictions import Predictions
from auditkit.models.preparation import Preparation, Prepared
from auditkit.models.steadiness import preflight

__all__ = [
    "Aligner",
    "Box",
    "Detector",
    "Eyes",
    "Model",
    "Network",
    "Predictions",
    "Preparation",
    "Prepared",
    "adapt",
    "import_object",
    "load_model",
    "preflight",
]
