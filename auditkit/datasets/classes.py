"""What class names mean."""

import re
import unicodedata

import numpy as np
from numpy.typing import ArrayLike

from auditkit.core.errors import InputError
from auditkit.datasets.logs import factorized

_DROWSY = "drowsy|drowsiness|sleepy|sleep|sleeping|asleep|microsleep|tired|fatigued?|closed?|shut"
_ALERT = "alert|awake|active|vigilant|normal|natural|open|opened"
_FILLER = "(?:left|right|eyes?|faces?|drivers?|subjects?|is)*"
# The whole name must match: "nonsleepy" holds "sleepy", and "half open" is neither class.
_NAME = re.compile(f"{_FILLER}(?P<negated>non|not|no)?(?:(?P<drowsy>{_DROWSY})|{_ALERT}){_FILLER}")
FLAGS = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0}


class UnclearClassesError(InputError):
    """The labels do not say which class is drowsy, so the user must give a mapping."""


def meaning(name: object) -> int | None:
    """1 for a name that means drowsy, 0 for one that means alert, else None."""
    match = _NAME.fullmatch(re.sub(r"\W", "", class_key(name)))
    return None if match is None else int(bool(match["drowsy"]) != bool(match["negated"]))


def read_class(name: object) -> int | None:
    """As `meaning`, but also for 1 and 0, true and false, and yes and no."""
    return FLAGS.get(class_key(name), meaning(name))


def class_key(name: object) -> str:
    """A class name without its case and spacing, and a whole number without its decimals."""
    text = unicodedata.normalize("NFKC", str(name)).lower()
    return re.sub(r"[\s_]+|(?<=\w)-|(?<=\d)([.,]0*)?(e\+0+)?$", "", text)


def drowsy_targets(targets: ArrayLike | None) -> np.ndarray:
    """Convert labels to N integers: 1 for drowsy and 0 for alert.

    Args:
        targets: N numbers, booleans or class names.

    Raises:
        UnclearClassesError: If a name means neither.

    >>> drowsy_targets(["Drowsy", "Non Drowsy", "closed_eyes"]).tolist()
    [1, 0, 1]
    """
    if targets is None:
        raise InputError("Found no targets; drowsiness needs class folders, or a table with a label column.")
    values = np.asarray(targets)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(
            f"Found targets of shape {values.shape}; a drowsiness audit needs one class an image."
        )
    codes, names = factorized(
        values if values.dtype.kind in "biufU" and (values == values).all() else values.astype(str)
    )
    found = [read_class(name) for name in names]
    if strange := [str(name) for name, value in zip(names, found, strict=True) if value is None]:
        listed = ", ".join(map(repr, strange[:5])) + (", ..." if len(strange) > 5 else "")
        raise UnclearClassesError(
            f"Cannot tell whether {listed} means drowsy or alert; give load_dataset classes=, "
            f"as in classes={{{strange[0]!r}: ...}}, with 1 for each drowsy class and 0 for each alert one."
        )
    return np.array(found, dtype=np.int64)[codes]
