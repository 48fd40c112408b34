"""Plain Python functions of images."""

from collections.abc import Callable
from typing import Any

import numpy as np

from auditkit.models.network import Network


def from_function(function: Callable[[np.ndarray], Any], name: str) -> Network:
    """A function that takes a uint8 NumPy array, N×H×W×C, and does its own normalisation."""
    return Network(lambda images: function(images.numpy()), name, layout="nhwc", raw=True)
