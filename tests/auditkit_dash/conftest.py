from tests.views.browsing import browser, firefox, reader, tab

__all__ = ["browser", "firefox", "reader", "tab"]
