"""Python objects that a configuration names."""

import hashlib
import importlib.util
import pkgutil
import re
import sys
from pathlib import Path
from typing import Any

from auditkit.core.errors import InputError, first_line

REFERENCE = re.compile(r"(?P<module>.+\.py|[\w.]{2,}|\w(?=:\w+$)):(?P<name>[\w.]+)")


def import_object(reference: str, folder: Path = Path()) -> Any:
    """What "package.module:name" or "some/file.py:name" stands for.

    Args:
        reference: The module or file, a colon, and the object's name.
        folder: Where the lookup starts. It is put on `sys.path`.
    """
    if not (parts := REFERENCE.fullmatch(reference)):
        raise InputError(f"Found {reference!r}; name a Python object as module:name or file.py:name.")
    module = parts["module"]
    if module.endswith(".py"):
        folder, module = (folder / module).parent, Path(module).stem
    folder = folder.resolve()
    # It stays on the path, as the user's code may import its neighbours later.
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    importlib.invalidate_caches()
    try:
        return pkgutil.resolve_name(f"{_unshadowed(module, folder / f'{module}.py')}:{parts['name']}")
    except Exception as error:
        raise InputError(f"{reference} could not be imported ({first_line(error)}).") from error


def _unshadowed(name: str, file: Path) -> str:
    """The name under which `file` is imported: its own, unless another module already has that."""
    if (
        name not in sys.modules
        or not file.is_file()
        or getattr(sys.modules[name], "__file__", "") == str(file)
    ):
        return name
    alias = f"{name}_{hashlib.sha256(bytes(file)).hexdigest()[:8]}"
    spec = importlib.util.spec_from_file_location(alias, file)
    assert spec is not None
    assert spec.loader is not None
    sys.modules[alias] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[alias])
    return alias
