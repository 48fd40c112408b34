"""Figures and sections of a report, and the page that is made from them."""

from auditkit.views.page import write_html

__all__ = ["write_html"]
