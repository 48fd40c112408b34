"""Fairness and robustness audits for face models.

Names load on first use, so that reading a report never imports torch and auditing never imports Plotly.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from auditkit import alarms as alarms
    from auditkit import attacks as attacks
    from auditkit import corruptions as corruptions
    from auditkit.auditor import Auditor as Auditor
    from auditkit.checks import Check as Check
    from auditkit.checks import assert_passes as assert_passes
    from auditkit.checks import check as check
    from auditkit.core.errors import InputError as InputError
    from auditkit.datasets import Dataset as Dataset
    from auditkit.datasets import Predictions as Predictions
    from auditkit.datasets import load_dataset as load_dataset
    from auditkit.models import Aligner as Aligner
    from auditkit.models import Box as Box
    from auditkit.models import Detector as Detector
    from auditkit.models import Eyes as Eyes
    from auditkit.models import LabelBox as LabelBox
    from auditkit.models import Zoom as Zoom
    from auditkit.report import Report as Report
    from auditkit.report import compare as compare
    from auditkit.report import load_report as load_report
    from auditkit.tasks import Drowsiness as Drowsiness
    from auditkit.tasks import Keypoints as Keypoints
    from auditkit.tasks import Recognition as Recognition
    from auditkit.tasks import Task as Task
    from auditkit.tasks.user_metric import Metric as Metric
    from auditkit.views import write_html as write_html

__version__ = "0.3.0"

_HOMES = {
    "Aligner": "models",
    "Auditor": "auditor",
    "Box": "models",
    "Check": "checks",
    "Dataset": "datasets",
    "Detector": "models",
    "Drowsiness": "tasks",
    "Eyes": "models",
    "InputError": "core.errors",
    "Keypoints": "tasks",
    "LabelBox": "models",
    "Metric": "tasks.user_metric",
    "Predictions": "datasets",
    "Recognition": "tasks",
    "Report": "report",
    "Task": "tasks",
    "Zoom": "models",
    "assert_passes": "checks",
    "check": "checks",
    "compare": "report",
    "load_dataset": "datasets",
    "load_report": "report",
    "write_html": "views",
}
_PACKAGES = ("alarms", "attacks", "corruptions")


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"auditkit.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"auditkit.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'auditkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_PACKAGES])
