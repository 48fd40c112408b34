"""Models that a configuration names."""

import os
from pathlib import Path
from typing import Any

from auditkit.core.errors import InputError, first_line
from auditkit.core.objects import REFERENCE, import_object
from auditkit.models.backends import from_file


def load_model(name: str | os.PathLike[str], folder: Path = Path()) -> Any:
    """Load a model that can be given to `Auditor`.

    Args:
        name: The path of a model file, or "module:function" for a factory that takes no arguments.
        folder: What `name` is relative to.
    """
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
