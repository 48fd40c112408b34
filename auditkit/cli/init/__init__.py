"""`auditkit init`: look at a model and its data, and write down what was found and what is still to confirm."""

from auditkit.cli.init.draft import draft_config

__all__ = ["draft_config"]
