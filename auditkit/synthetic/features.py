"""Eyes, brows, nose, mouth and glasses, and the keypoints that lie on them."""

import numpy as np

from auditkit.synthetic.population import Moments, People
from auditkit.synthetic.shapes import INK, WHITE, Shape, curve, join, mirror, mix, oval, stroke, symmetric

NOSE_LIFT = 0.2
_ACROSS = np.linspace(-1, 1, 9)[None]


def features(who: People, now: Moments) -> list[Shape]:
    """Everything on the face, in the order of painting."""
    return [*_mouth(who, now), *_nose(who), *_eye(who, now, 1), *_eye(who, now, -1)]


def keypoints(who: People, now: Moments) -> Shape:
    """Kaggle's 15 points, in its order, taken from the lines that are drawn. Left is at positive x."""
    upper, _ = _lids(who, now, _ACROSS)
    centre, corners = (upper[:, [0]] + upper[:, [-1]]) / 2, upper[:, [0, -1]]
    ends = _brow(who, now)[:, [0, -1]]
    top, _, _, bottom = _lips(who, now)
    points = join(
        *(centre, mirror(centre), corners, mirror(corners), ends, mirror(ends), 1j * who.nose_y),
        *(top[:, [-1, 0, top.shape[1] // 2]], bottom[:, [bottom.shape[1] // 2]]),
    )
    return Shape(points, INK, lift=NOSE_LIFT * (np.arange(15) == 10))


def glasses(who: People) -> list[Shape]:
    half = who.eye_x - 0.09
    lens = oval(who.eye_x + 0.02j, half, 0.2 + 0.07 * who.squareness, 20, who.squareness)
    glint = who.eye_x + join(0.1 - 0.18j, 0.2 - 0.16j, 0.02 + 0.2j, -0.08 + 0.2j)
    arm = stroke(join(who.eye_x + half - 0.04j, who.width - 0.1j), 0.045, taper=0)
    bridge = stroke(curve(-0.1 - 0.02j, -0.06j, 0.1 - 0.02j, steps=2), 0.04, taper=0)
    shapes = [Shape(bridge, who.rims, who.glasses, 0.08)]
    for side, shift in ((np.asarray, 0), (mirror, -2 * who.eye_x)):
        shapes += [
            Shape(side(lens), mix(WHITE, (120, 170, 220), 0.5), 0.14 * who.glasses, 0.08),
            Shape(glint + shift, WHITE, 0.16 * who.glasses, 0.08),
            Shape(side(arm), who.rims, who.glasses, np.array([0.08, 0, 0, 0.08])),
            Shape(side(stroke(lens, 0.04, taper=0)), who.rims, who.glasses, 0.08),
        ]
    return shapes


def _lids(who: People, now: Moments, across: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The left eye's upper and lower lid, from the inner corner (-1) to the outer (1)."""
    axis = who.eye_x + across * (who.eye_width - 1j * who.eye_slant)
    bulge = 1j * who.eye_height * (1 - across**2)
    lower = axis + 0.36 * bulge
    return lower - now.eye_opening * bulge * (1 - 0.18 * across), lower


def _brow(who: People, now: Moments) -> np.ndarray:
    middle = who.eye_x + 1j * (who.brow_y - 0.02 * now.eye_opening)
    return middle + curve(
        -0.22 + 0.03j, -0.05 - 0.5j * who.brow_arch, 0.13 - 0.7j * who.brow_arch, 0.29 + 0.05j, steps=3
    )


def _eye(who: People, now: Moments, side: int) -> list[Shape]:
    upper, lower = _lids(who, now, _ACROSS)
    is_open = now.eye_opening > 0.04

    def disc(shift: complex, radius: float) -> np.ndarray:
        """A circle on the eyeball, cut off by the lids."""
        circle = oval(who.eye_x + side * now.gaze + shift, radius, radius, 12)
        top, bottom = _lids(who, now, (circle.real - who.eye_x) / who.eye_width)
        return circle.real + 1j * circle.imag.clip(top.imag, bottom.imag)

    crease = upper.real + 1j * (
        lower.imag - (1 - _ACROSS**2) * who.eye_height * (0.95 + 0.3 * now.eye_opening)
    )
    parts: list[tuple[np.ndarray, np.ndarray, np.ndarray | float]] = [
        (stroke(crease[:, 1:] - 0.02j, 0.016), who.skin * (0.6, 0.5, 0.48), 0.4 * now.eye_opening),
        (join(upper, lower[:, ::-1]), mix(WHITE, who.skin, 0.14), is_open),
        (disc(-0.015j, 0.098), who.iris * 0.6, is_open),
        (disc(-0.005j, 0.076), who.iris * 1.1, is_open),
        (disc(-0.015j, 0.044), INK * 0.5, is_open),
        (disc(-0.05j - 0.035 * side, 0.018), WHITE, 0.9 * (now.eye_opening > 0.5)),
        (stroke(join(upper, upper[:, [-1]] + 0.03 - 0.01j) - 0.008j, 0.036), INK, 0.95),
        (stroke(_brow(who, now), who.brow_weight * np.linspace(1.15, 0.6, 10), 0.3), who.hair * 0.7, 0.92),
    ]
    return [Shape(outline if side > 0 else mirror(outline), tint, cover) for outline, tint, cover in parts]


def _nose(who: People) -> list[Shape]:
    tip, wide = 1j * who.nose_y, who.nose_width
    half = join(-wide - 0.02j, -0.9 * wide + 0.06j, -0.45 * wide + 0.075j, -0.15 * wide + 0.105j)
    base = tip + curve(symmetric(half), steps=2)
    lift = 0.14 * (1 - (base.real / wide) ** 2)
    nostril = oval(tip + 0.5 * wide + 0.066j, 0.24 * wide, 0.017, 8)
    shade = who.skin * (0.58, 0.45, 0.42)
    return [
        Shape(stroke(base, 0.024), shade, 0.6, join(lift, lift)),
        *(Shape(outline, shade * 0.7, 0.75, 0.1) for outline in (nostril, mirror(nostril))),
    ]


def _lips(who: People, now: Moments) -> list[np.ndarray]:
    """Four lines from the right corner to the left: the top and underside of each lip."""
    across = np.linspace(-1, 1, 13)[None]
    arch = 1 - across**2
    seam = across * who.mouth_width * (1 + 0.12 * now.smile) + 1j * (
        who.mouth_y + now.smile * (0.075 * arch - 0.06)
    )
    bow = arch * (1 - 0.3 * np.exp(-((across / 0.16) ** 2)))
    parted = seam + 0.11j * now.mouth_opening * arch**0.8
    return [seam - 0.85j * who.lips * bow, seam, parted, parted + 1j * who.lips * arch**0.7]


def _mouth(who: People, now: Moments) -> list[Shape]:
    top, seam, parted, bottom = _lips(who, now)
    colour = mix(who.skin * (0.92, 0.78, 0.78), who.skin * (0.85, 0.4, 0.55), who.lip_tint)
    teeth = join(seam[:, 1:-1], mix(seam, parted, 0.7)[:, -2:0:-1])
    return [
        Shape(join(top, bottom[:, ::-1]), colour),
        Shape(join(top, seam[:, ::-1]), colour * 0.84),
        Shape(join(seam, parted[:, ::-1]), colour * 0.38),
        Shape(teeth, mix(WHITE, who.skin, 0.12), now.mouth_opening > 0.25),
        Shape(stroke(mix(parted, bottom, 0.45)[:, 4:-4], 0.026), WHITE, 0.2),
    ]
