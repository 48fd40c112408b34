"""The dashboard: a report's sections, with one selection that drives them all."""

from auditkit_dash.application import app
from auditkit_dash.server import serve

__all__ = ["app", "serve"]
