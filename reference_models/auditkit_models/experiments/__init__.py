"""The three papers' experiments. Each ends in an ordinary report."""

from .folds import pooled
from .haq import haq
from .hollosi import hollosi, hollosi_tables
from .ngxande import ngxande
from .trials import Experiment, Trial

__all__ = ["Experiment", "Trial", "haq", "hollosi", "hollosi_tables", "ngxande", "pooled"]
