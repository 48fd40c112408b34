"""The one error that users are meant to read, and the wording that several places share."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """Something given to auditkit cannot be used. The message says what to change."""


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """An error for a name that is not among `known`, with the nearest right one."""
    names = [str(item) for item in known]
    nearest = difflib.get_close_matches(str(name), names, n=1)
    listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    advice = f"did you mean {nearest[0]!r}?" if nearest else f"choose from: {listed or 'none'}."
    return InputError(f"Unknown {kind} {name!r}; {advice}")


def first_line(error: Exception) -> str:
    """Another library's error, short enough to quote in ours."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:240]}"


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs {module}, which could not be imported ({error}); "
            f'run pip install ".[{extra}]" in your clone of auditkit.'
        ) from error
