"""Models and functions that a configuration names."""

import importlib
import os
import pkgutil
import re
import sys
from pathlib import Path
from typing import Any

from auditkit.errors import InputError
from auditkit.models.files import first_line, from_file

REFERENCE = re.compile(r"(?P<module>.+\.py|[\w.]{2,}|\w(?=:\w+$)):(?P<name>[\w.]+)")


def import_object(reference: str, folder: Path = Path()) -> Any:
    """What "package.module:name" or "some/file.py:name" stands for, looked up from `folder`."""
    if not (parts := REFERENCE.fullmatch(reference)):
        raise InputError(f"Found {reference!r}; name a Python object as module:name or file.py:name.")
    module = parts["module"]
    if module.endswith(".py"):
        folder, module = (folder / module).parent, Path(module).stem
    # It stays on the path, as the user's code may import its neighbours later.
    sys.path.insert(0, str(folder.resolve()))
    importlib.invalidate_caches()
    try:
        return pkgutil.resolve_name(f"{module}:{parts['name']}")
    except Exception as error:
        raise InputError(f"{reference} could not be imported ({first_line(error)}).") from error


def load_model(name: str | os.PathLike[str], folder: Path = Path()) -> Any:
    """A model file, or what the factory "module:function" returns; either can be given to `Auditor`."""
    if not REFERENCE.fullmatch(str(name)):
        return from_file(folder / name)
    factory = import_object(str(name), folder)
    try:
        return factory()
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{name} must take no arguments and return the model ({first_line(error)})."
        ) from error
