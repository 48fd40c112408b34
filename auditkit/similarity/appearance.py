"""What can be measured about a face's appearance, and which of it sets a region apart."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from auditkit.similarity.faces import FACE, flat, grey, in_chunks
from auditkit.similarity.features import detail

TRAITS = ("skin_lightness", "exposure", "contrast", "sharpness", "color_cast", "yaw", "roll")
"""The columns of `traits`. The last two need keypoints."""

_MIN_EFFECT = 0.5
_MAX_CODES = 10
_NOSE_DEPTH = 0.5  # How far the tip of the nose stands before the eyes, in distances between their centres.

_LEVELS = np.arange(256) / 255
_LINEAR = np.where(_LEVELS > 0.04045, ((_LEVELS + 0.055) / 1.055) ** 2.4, _LEVELS / 12.92).astype(np.float32)
# From linear sRGB to CIE XYZ, as shares of the white point.
_TO_XYZ = np.array([[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]], np.float32)


def traits(faces: np.ndarray, eyes: np.ndarray | None = None, nose: np.ndarray | None = None) -> pd.DataFrame:
    """One row of measurements for each face.

    - `skin_lightness`: the median CIELAB L* (0 to 100) where a centred face has its cheeks and nose. It is
      apparent lightness: the light changes it as much as the skin does.
    - `exposure` and `contrast`: the mean and the standard deviation of the luma, from 0 to 1.
    - `sharpness`: the mean size of the Laplacian, over the contrast.
    - `color_cast`: CIELAB b* of the mean colour; negative is blue and positive yellow.
    - `roll` and `yaw`: degrees away from level and from frontal, either way. `roll` needs `eyes` (N×2×2, in
      the source's pixels), and `yaw`, a rough estimate, also the tip of the `nose` (N×2).
    """
    table = pd.DataFrame(in_chunks(_appearance, faces).astype(np.float64), columns=list(TRAITS[:5]))
    if eyes is not None:
        line = eyes[:, 1] - eyes[:, 0]
        if nose is not None:
            aside = np.abs(((nose - eyes.mean(axis=1)) * line).sum(axis=1))
            table["yaw"] = np.degrees(np.arctan2(aside, _NOSE_DEPTH * (line**2).sum(axis=1)))
        table["roll"] = np.degrees(np.arctan2(np.abs(line[:, 1]), np.abs(line[:, 0])))
    return table.round(3) + 0.0  # Adding zero eigenvectors -0.0 into 0.0.


def distinguishing(table: pd.DataFrame, rows: np.ndarray, classes: np.ndarray | None = None) -> pd.DataFrame:
    """What sets `rows` apart from the other rows of `table`, class for class, strongest first.

    Gives `trait, value, inside, outside, effect`. For numbers, `value` is empty and `inside` and `outside`
    are means; for categories, they are the shares with `value`. `effect` is the difference in standard
    deviations, and is listed from a half. This describes a region, and does not show a cause.
    """
    inside = np.isin(np.arange(len(table)), rows)
    weights = matched_rest(inside, classes)
    found = []
    for name, value, numbers in _columns(table, inside):
        known = np.isfinite(numbers)
        if (known & inside).sum() < max(inside.sum() / 2, 1) or not weights[known].any():
            continue
        ours, theirs = numbers[known & inside].mean(), np.average(numbers[known], weights=weights[known])
        spread = np.average((numbers[known] - theirs) ** 2, weights=weights[known])
        spread = np.sqrt((spread + numbers[known & inside].var()) / 2) or numbers[known].std()
        if spread > 1e-9 * abs(theirs) and abs(ours - theirs) >= _MIN_EFFECT * spread:
            found.append((name, value, ours, theirs, (ours - theirs) / spread))
    # That a region lacks one category says nothing new once it is known to be full of another.
    named = {name for name, value, *_, effect in found if value and effect > 0}
    found = [row for row in found if row[4] > 0 or row[0] not in named]
    found.sort(key=lambda row: -abs(row[4]))
    return pd.DataFrame(found, columns=["trait", "value", "inside", "outside", "effect"])


def matched_rest(inside: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """Weights that give the samples outside a region the region's mix of classes; 0 inside it."""
    codes = np.unique(np.zeros(len(inside)) if classes is None else classes, return_inverse=True)[1]
    return (np.bincount(codes, inside) / np.maximum(np.bincount(codes, ~inside), 1))[codes] * ~inside


def _columns(table: pd.DataFrame, inside: np.ndarray) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each numeric column as it is, and each common category as ones and zeros."""
    for name, column in table.items():
        numeric = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
        if numeric:
            numbers = column.to_numpy(np.float64, na_value=np.nan)
            distinct = np.unique(numbers[np.isfinite(numbers)])
            if name in TRAITS or len(distinct) > _MAX_CODES or (distinct % 1).any():
                yield str(name), "", numbers
                continue
        codes, values = pd.factorize(column, use_na_sentinel=False)
        shares = np.maximum(
            np.bincount(codes, inside) / max(inside.sum(), 1), np.bincount(codes) / len(codes)
        )
        for code in np.flatnonzero(shares >= 0.2).tolist():
            value = values[code]
            label = "missing" if pd.isna(value) else str(int(value) if numeric else value)
            yield str(name), label, (codes == code).astype(np.float64)


def _appearance(faces: np.ndarray) -> np.ndarray:
    luma = grey(faces)
    cheeks = faces[:, FACE * 7 // 16 : FACE * 10 // 16, FACE * 5 // 16 : FACE * 11 // 16]
    lightness = 116 * _lab_curve(np.median(flat(_LINEAR[cheeks] @ _TO_XYZ[1]), axis=1)) - 16
    colour = _lab_curve(np.einsum("nhwc->nc", _LINEAR[faces[:, ::2, ::2]]) / (FACE // 2) ** 2 @ _TO_XYZ.T)
    contrast = luma.std(axis=(1, 2))
    sharpness = detail(luma).mean(axis=(1, 2)) / (contrast + 1)
    cast = 200 * (colour[:, 1] - colour[:, 2])
    return np.stack([lightness, luma.mean(axis=(1, 2)) / 255, contrast / 255, sharpness, cast], axis=1)


def _lab_curve(share: np.ndarray) -> np.ndarray:
    return np.where(share > (6 / 29) ** 3, np.cbrt(share), share / (3 * (6 / 29) ** 2) + 4 / 29)
