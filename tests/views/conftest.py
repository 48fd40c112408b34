from tests.views.browsing import browser, tab

__all__ = ["browser", "tab"]
