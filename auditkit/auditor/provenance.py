"""When and with what an audit ran."""

import platform
import sys
from datetime import UTC, datetime

import auditkit


def versions() -> dict[str, str]:
    """Of Python, this package and the main libraries that are loaded."""
    loaded: list[str] = [name for name in ("numpy", "pandas", "torch") if name in sys.modules]
    libraries = {name: str(sys.modules[name].__version__) for name in loaded}
    return {"auditkit": auditkit.__version__, "python": platform.python_version(), **libraries}


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
