"""Which part of an image a model expects. `auditkit init` searches for it, and an audit checks its own."""

from auditkit.analyses.framing.check import check_framing, check_label_boxes

__all__ = ["check_framing", "check_label_boxes"]
