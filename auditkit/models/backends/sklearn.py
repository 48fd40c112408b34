"""scikit-learn estimators, which take each image as one flat row."""

from collections.abc import Sequence
from typing import Any

from auditkit.models.network import Network

METHODS = ("predict_proba", "decision_function", "predict", "transform")


def find_method(estimator: Any, preferred: Sequence[str]) -> str | None:
    """The first of `preferred`, and then of `METHODS`, that is a prediction method of the estimator."""
    return next(
        (name for name in (*preferred, *METHODS) if name in METHODS and hasattr(estimator, name)), None
    )


def from_estimator(estimator: Any, name: str, method: str) -> Network:
    """The estimator's `method`, called on N×(H·W·C) float64 rows."""
    return Network(
        lambda rows: getattr(estimator, method)(rows.double().numpy()), name, layout="flat", method=method
    )
