"""Estimates, intervals and tests in which a person, not a frame, is the unit of evidence."""

from auditkit.stats.curves import area_under_roc, equal_error_rate, error_curves
from auditkit.stats.estimates import Estimate, combine, mean, rate, root_mean
from auditkit.stats.resampling import MetricFunction, estimate_function
from auditkit.stats.testing import MIN_PEOPLE, difference, holm, p_value

__all__ = [
    "MIN_PEOPLE",
    "Estimate",
    "MetricFunction",
    "area_under_roc",
    "combine",
    "difference",
    "equal_error_rate",
    "error_curves",
    "estimate_function",
    "holm",
    "mean",
    "p_value",
    "rate",
    "root_mean",
]
