"""The names of the analyses, and what each returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto

import numpy as np
import pandas as pd

from auditkit.core.caveats import Caveat, Note


class Analysis(StrEnum):
    """What `Auditor.run(analyses=...)` takes."""

    LEAKAGE = auto()
    TRAITS = auto()
    WEAK_REGIONS = auto()
    LAYOUTS = auto()
    COVERAGE = auto()
    SALIENCY = auto()
    THUMBNAILS = auto()
    EXAMPLES = auto()
    COLLECTION = auto()
    FRAMING = auto()


@dataclass(frozen=True, eq=False)
class AnalysisResult:
    """What one analysis adds to the report, for one dataset."""

    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # without `model` and `dataset`
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)  # of `Report.samples`
    notes: Sequence[Note] = ()
    caveats: Sequence[Caveat] = ()  # which make all of the dataset's results unreliable
